//! A backup that meets change tells the truth, and one that fails never looks whole.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Stdio;

use nix::sys::signal::SIGTERM;
use nix::sys::stat::Mode;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::contents::Database;
use super::{DATA, fails, run, succeeds};
use crate::support::farm::Site;
use crate::support::program::Program;

/// Stopped, with builds 1 to 5 finished, each with a log of 10 bytes, and build 6 running.
async fn installation() -> Site {
    let mut farm = Site::new().on_sqlite().serve("builders: {b: {steps: [{run: x}]}}").await;
    farm.stop_coordinator(SIGTERM).await;
    let fill = "
        INSERT INTO builders (name, last_number) VALUES ('b', 6);
        INSERT INTO builds (builder, number, trust, cause, clean, state, worker, queued_at, waiting_since)
            SELECT 'b', value, 'landed', 'manual', FALSE, IIF(value < 6, 'finished', 'running'), 'w', 0, 0
            FROM json_each('[1, 2, 3, 4, 5, 6]');
        INSERT INTO files (build, kind, size, tallied) SELECT id, 'log', 10, 10 FROM builds WHERE id < 6;
        INSERT INTO file_totals (kind, size) VALUES ('log', 50);
        INSERT INTO artifacts (build, size, sha256) VALUES (6, 1, '')";
    farm.site.execute(fill).await;
    let logs = farm.site.dir().join(DATA).join("logs/0");
    fs::create_dir_all(&logs).unwrap();
    for name in (1..=6).flat_map(|build| [format!("{build}.zst"), format!("{build}.idx")]) {
        fs::write(logs.join(&name), &name).unwrap();
    }
    farm.site
}

/// Starts a backup, and holds it after its snapshot until the file is dropped: the first thing that it copies is a pipe.
async fn held_backup(site: &Site) -> (Child, File) {
    let pipe = site.dir().join(DATA).join("logs/0/6.idx");
    fs::remove_file(&pipe).unwrap();
    nix::unistd::mkfifo(&pipe, Mode::S_IRWXU).unwrap();
    let mut command = Program::command(site.dir(), &["backup", "backup"]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut backup = command.spawn().unwrap();
    let (opened, open) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || opened.send(File::options().write(true).open(pipe).unwrap()));
    tokio::select! {
        hold = open => (backup, hold.unwrap()),
        _ = backup.wait() => panic!("{:?}", backup.wait_with_output().await),
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn files_that_go_away_during_a_backup_are_recorded_where_they_went() {
    let site = installation().await;
    let (backup, hold) = held_backup(&site).await;
    let meanwhile = "
        UPDATE files SET place = 'remote', bucket = 's3://logs/ci' WHERE build = 2;
        UPDATE files SET place = 'pruned' WHERE build = 3;
        DELETE FROM files WHERE build = 4;
        DELETE FROM builds WHERE id = 4";
    site.execute(meanwhile).await;
    for name in ["2.zst", "3.zst", "3.idx", "4.zst", "4.idx", "5.idx"] {
        fs::remove_file(site.dir().join(DATA).join("logs/0").join(name)).unwrap();
    }
    drop(hold);

    let output = backup.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(said.contains("the logs and artifacts in s3://logs/ci: 1, of 10 B\n"), "{said}");
    assert!(said.contains("lacks them too: 1, the first of build 5\n"), "{said}");

    let rows = Database::of_folder(&site.dir().join("backup")).rows().await;
    let places = json!({"1": "local", "2": "remote", "3": "pruned", "4": "pruned", "5": "local"});
    let place = |row: &String| {
        let row: Value = serde_json::from_str(row).unwrap();
        (row["build"].to_string(), row["place"].clone())
    };
    assert_eq!(Value::from_iter(rows["files"].iter().map(place)), places);
    assert_eq!(rows["file_totals"], [json!({"kind": "log", "size": 30}).to_string()]);
    assert_eq!((rows["builds"].len(), rows["artifacts"].len()), (6, 0));
    let logs = fs::read_dir(site.dir().join("backup/logs/0")).unwrap();
    let mut logs = Vec::from_iter(logs.map(|entry| entry.unwrap().file_name()));
    logs.sort();
    assert_eq!(logs, ["1.idx", "1.zst", "6.idx", "6.zst"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_backup_that_is_refused_fails_or_is_killed_leaves_nothing_that_looks_whole() {
    let site = &installation().await;
    let path = |name: &str| site.dir().join(name);

    fails(site, &["backup", "new", "--data", "typo"], "there is no installation in typo").await;
    for args in [&["backup", "s3://bucket/x"][..], &["serve", "--data", "s3://bucket/x"]] {
        let output = run(site, args).await;
        assert!(String::from_utf8_lossy(&output.stderr).contains("not a URL"), "{output:?}");
        assert!(output.status.code() == Some(2) && !path("s3:").exists());
    }
    fails(site, &["backup", "project"], "project is not empty").await;
    fails(site, &["backup", "builders.yaml"], "Not a directory").await;
    symlink(DATA, path("alias")).unwrap();
    fails(site, &["backup", "alias/new/deeper"], "is inside the data folder").await;
    site.execute("UPDATE _sqlx_migrations SET version = version + 1000").await;
    fails(site, &["backup", "new"], "from a newer version").await;
    site.execute("UPDATE _sqlx_migrations SET version = version - 1000").await;

    // As on a full disk: first the database does not fit, and then a log.
    fs::write(path("alias/logs/0/3.zst"), vec![0; 8 << 20]).unwrap();
    for (blocks, why) in [(128, "cannot copy the database"), (4096, "3.zst: File too large")] {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" backup new");
        let mut sh = Command::new("sh");
        sh.args(["-c", &script, env!("CARGO_BIN_EXE_buildwright")]).current_dir(site.dir());
        let output = sh.output().await.unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(why), "{output:?}");
        assert!(!output.status.success() && !path("new").exists());
    }
    assert!(!path("typo").exists() && !path("alias/new").exists());

    fs::create_dir(path("empty")).unwrap();
    fs::write(path("alias/logs/0/3.zst"), "3").unwrap();
    let said = succeeds(site, &["backup", "alias/../empty"]).await;
    assert!(said.contains("lacks them too: 1, the first of build 3\n"), "{said}");
    assert!(!path("empty/logs/0/3.zst").exists() && path("empty/logs/0/4.zst").exists());
    let mut again = Program::command(site.dir(), &["backup", "again", "--data", "empty"]);
    assert!(again.env("BUILDWRIGHT_DATABASE", "").output().await.unwrap().status.success());
    fs::write(path("again/buildwright.sqlite"), "Some notes.\n".repeat(100)).unwrap();
    let once = "again/buildwright.sqlite: file is not a database\n";
    fails(site, &["backup", "new", "--data", "again"], once).await;

    let (mut backup, _hold) = held_backup(site).await;
    backup.kill().await.unwrap();
    let unfinished = "backup holds an unfinished backup";
    fails(site, &["serve", "--listen", "127.0.0.1:0", "--data", "backup"], unfinished).await;
    fails(site, &["backup", "new", "--data", "backup"], unfinished).await;
    fails(site, &["backup", "backup"], unfinished).await;
}
