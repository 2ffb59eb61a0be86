//! Backups of running installations, and moves to PostgreSQL, lose nothing.

mod contents;
mod trouble;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Output;

use nix::sys::signal::{SIGKILL, SIGTERM};
use serde_json::json;

use crate::support::api::{eventually, items};
use crate::support::farm::{Farm, Site};
use crate::support::postgres;
use crate::support::program::Program;
use contents::{Database, Rows, served};

const DATA: &str = "buildwright-data";
const BUILDERS: &str = "
    workers: {w: {token_sha256: $TOKEN(w)}}
    builders:
      make: {triggers: {push: main}, artifacts: [out], steps: [{run: sh build.sh}]}
      slow: {steps: [{run: 'echo before; $GATE; echo after'}]}";
const GOOD: &str = r"mkdir -p ../out; date > ../out/stamp; printf 'made \377\000\n'";
const BAD: &str = r#"echo 'build.sh:1:1: error: "naïve" \\ 🔥 {[,]}'; exit 1"#;

/// A farm with a history, and a build that waits at the gate.
struct Busy {
    farm: Farm,
    running: i64,
    _worker: Program,
}

impl Busy {
    /// A pass with artifacts, and a failure with its incident, its clean probe and its report.
    async fn new(on: impl AsyncFnOnce(Site) -> Site) -> Self {
        let farm = on(Site::with_files(&[("build.sh", GOOD)])).await.serve(BUILDERS).await;
        let worker = farm.worker("w").await;
        assert_eq!(farm.built("make", &farm.site.first_commit).await["outcome"], "passed");
        let bad = farm.land("Quote \"it\",\tand \\ null", &[("build.sh", BAD)]);
        assert_eq!(farm.built("make", &bad).await["outcome"], "failed");
        farm.until("reports?kind=comment", |list| items(&list["reports"]).first().map(drop)).await;
        let is_idle = |list: &serde_json::Value| {
            items(&list["builds"]).iter().all(|build| build["state"] == "finished").then_some(())
        };
        farm.until("builds", is_idle).await;
        let running = farm.start("slow").await;
        farm.prints(running, "run", "before").await;
        Self { farm, running, _worker: worker }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.farm.site.dir().join(name)
    }

    /// Into `backup`, at a time when no row changes. Gives the rows.
    async fn back_up(&self, original: &Database) -> Rows {
        let site = &self.farm.site;
        let rows = eventually("a quiet moment", async || {
            let _ = fs::remove_dir_all(self.path("backup"));
            let before = original.rows().await;
            let flag = site.database().map(|url| format!("--database={url}"));
            let args = Vec::from_iter(["backup", "backup"].into_iter().chain(flag.as_deref()));
            let said = succeeds(site, &args).await;
            assert!(said.contains("(1 running)") && said.contains("logs       3\n"), "{said}");
            if original.rows().await == before { Ok(before) } else { Err("changes".to_owned()) }
        })
        .await;
        for table in ["failures", "incidents", "reports", "artifacts", "files", "plans"] {
            assert!(!rows[table].is_empty(), "{table}");
        }
        assert_private(&self.path("backup"));
        assert_eq!(Database::of_folder(&self.path("backup")).rows().await, rows);
        rows
    }

    /// The coordinator and its folder are lost, and the backup takes their place.
    async fn lose_the_original(&mut self) {
        self.farm.stop_coordinator(SIGKILL).await;
        fs::remove_dir_all(self.path(DATA)).unwrap();
        fs::rename(self.path("backup"), self.path(DATA)).unwrap();
    }

    async fn assert_it_goes_on(&self, next_id: i64) {
        let farm = &self.farm;
        farm.site.gate.open(2);
        let resumed = farm.finished(self.running).await;
        assert_eq!(resumed["outcome"], "passed");
        assert_eq!(farm.log_text(&resumed, "run").await, "before\nafter\n");
        let next = farm.finished(farm.start("slow").await).await;
        assert_eq!(
            [&next["id"], &next["number"], &next["outcome"]],
            [&json!(next_id), &json!(2), &json!("passed")]
        );
    }
}

async fn run(site: &Site, args: &[&str]) -> Output {
    Program::command(site.dir(), args).output().await.unwrap()
}

/// Gives all that it printed.
async fn succeeds(site: &Site, args: &[&str]) -> String {
    let output = run(site, args).await;
    assert!(output.status.success(), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

async fn fails(site: &Site, args: &[&str], why: &str) {
    let output = run(site, args).await;
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.contains(why), "{args:?}: {output:?}");
}

fn assert_private(path: &Path) {
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    for entry in fs::read_dir(path).into_iter().flatten() {
        assert_private(&entry.unwrap().path());
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_restored_backup_has_everything_and_its_running_build_resumes() {
    let mut busy = Busy::new(async |site| site.on_sqlite()).await;
    busy.back_up(&Database::of_folder(&busy.path(DATA))).await;
    let before = served(&busy.farm).await;
    assert_eq!(busy.farm.start("slow").await, busy.running + 1);

    busy.lose_the_original().await;
    let (repo, mirror) = (&busy.farm.site.repo, busy.path(DATA).join("mirrors/project.git"));
    let in_mirror = |args: &[&str]| repo.git(&[&["-C", mirror.to_str().unwrap()], args].concat());
    in_mirror(&["fsck", "--strict"]);
    assert_eq!(in_mirror(&["rev-parse", "main@{1}"]), busy.farm.site.first_commit);
    busy.farm.resume_coordinator().await;

    assert_eq!(served(&busy.farm).await, before);
    busy.assert_it_goes_on(busy.running + 1).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_backup_of_postgres_is_served_from_sqlite_and_moves_back_whole() {
    let mut busy = Busy::new(Site::on_postgres).await;
    let first = busy.farm.site.database().unwrap().to_owned();
    // Many batches of rows, and ids of builds that were since pruned.
    let more = "INSERT INTO commits SELECT 'other', n::text, repeat('é\"', 500), '', '', -n * 4503599627370
                FROM generate_series(1, 2000) AS n;
                SELECT setval('builds_id_seq', 5000000000)";
    busy.farm.site.execute(more).await;
    busy.back_up(&Database::Postgres(first.clone())).await;
    let before = served(&busy.farm).await;

    let (empty, site) = (postgres::Database::create().await, &busy.farm.site);
    let url = empty.url.as_str();
    fails(site, &["backup", "other"], "name that with --database").await;
    fails(site, &["backup", "other", "--database", url], "holds no installation").await;
    fails(site, &["move", "--database", url], "another coordinator is using the data folder").await;
    let onto_first = ["move", "--data", "backup", "--database", &first];
    fails(site, &onto_first, "another coordinator is using it").await;

    busy.lose_the_original().await;
    fails(&busy.farm.site, &["move", "--database", &first], "it already has data").await;
    let with_first = ["serve", "--listen", "127.0.0.1:0", "--database", &first];
    fails(&busy.farm.site, &with_first, "has a SQLite database of its own").await;
    busy.farm.site = busy.farm.site.on_sqlite();
    busy.farm.resume_coordinator().await;
    assert_eq!(served(&busy.farm).await, before);
    busy.farm.stop_coordinator(SIGTERM).await;

    // It fails after the last table, and leaves both as they were.
    let (sqlite, site) = (Database::of_folder(&busy.path(DATA)), &busy.farm.site);
    site.execute("PRAGMA foreign_keys = OFF; INSERT INTO flaky_passes VALUES (999, 'stray')").await;
    fails(site, &["move", "--database", url], "flaky_passes").await;
    site.execute("DELETE FROM flaky_passes WHERE build = 999").await;

    let rows = sqlite.rows().await;
    succeeds(site, &["move", "--database", url]).await;
    assert_eq!(Database::Postgres(url.to_owned()).rows().await, rows);
    fails(site, &["serve", "--listen", "127.0.0.1:0"], "has no SQLite database").await;
    fails(site, &["move", "--database", url], "is on PostgreSQL already").await;
    let old = busy.path(DATA).join("buildwright.sqlite.moved");
    assert_eq!(Database::Sqlite(format!("sqlite://{}", old.display())).rows().await, rows);

    let keys = "SELECT COUNT(*) FROM pg_constraint WHERE contype = 'f'";
    busy.farm.site = busy.farm.site.on_database(&first);
    let all_keys = busy.farm.site.number(keys).await;
    busy.farm.site = busy.farm.site.on_database(url);
    assert_eq!(busy.farm.site.number(keys).await, all_keys);
    busy.farm.resume_coordinator().await;
    assert_eq!(served(&busy.farm).await, before);
    busy.assert_it_goes_on(5_000_000_001).await;
}
