//! A database has one coordinator, goes with its data folder, and may be away for a while.

use std::fs;
use std::time::{Duration, Instant};

use nix::sys::signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use serde_json::Value;
use url::Url;

use crate::support::api::{Api, eventually, items, outcomes};
use crate::support::farm::{Farm, Site};
use crate::support::github::GitHub;
use crate::support::postgres::{Database, PASSWORD, Server};
use crate::support::program::Program;
use crate::support::proxy::Proxy;

const QUICK: &str = "
    workers: {w: {token_sha256: $TOKEN(w)}}
    builders: {b: {steps: [{run: echo before; $GATE; echo after}]}}";
const AWAY: &str = "The coordinator cannot reach its database.";

fn serve(site: &Site, data: &str, listen: &str, flags: &[&str]) -> Program {
    Program::start(site.dir(), &[&["serve", "--data", data, "--listen", listen], flags].concat())
}

/// Gives all that it said.
async fn refusal(mut coordinator: Program, words: &str) -> String {
    coordinator.says(words).await;
    assert_eq!(coordinator.exit().await.code(), Some(1));
    coordinator.said()
}

async fn health_is(api: &Api, status: u16) {
    eventually("/healthz", async || match api.page("healthz").await {
        (seen, _) if seen == status => Ok(()),
        (_, text) => Err(text),
    })
    .await;
}

/// A link to the database's server, and its URL by that way.
async fn link_to(database: &Url) -> (Proxy, Url) {
    let proxy = Proxy::start(&format!("127.0.0.1:{}", database.port().unwrap())).await;
    let mut url = database.clone();
    url.set_port(Url::parse(&proxy.url).unwrap().port()).unwrap();
    (proxy, url)
}

#[tokio::test]
#[ignore = "needs PostgreSQL and openssl"]
async fn tls_to_postgres_is_checked_and_no_error_shows_the_password() {
    let (server, site) = (Server::start().await, Site::new());
    site.configure(QUICK);
    let start = |url: String| serve(&site, "data", "127.0.0.1:0", &["--database", &url]);
    let refused = async |url: String, words: &str| {
        let said = refusal(start(url), words).await;
        assert!(!said.contains(PASSWORD), "{said}");
    };
    let with = |query: &str| format!("{}?{query}", server.url);
    let trusting = |mode: &str, file: &str| {
        with(&format!("sslmode={mode}&sslrootcert={}", server.file(file).display()))
    };
    refused(with("sslmode=require"), "server does not support TLS").await;

    server.certify();
    let by_name = |url: String| url.replace("127.0.0.1", "localhost");
    let password = |new: &str| server.url.replace(PASSWORD, &new.replace('*', PASSWORD));
    for (url, words) in [
        (trusting("verify-full", "other.pem"), "UnknownIssuer"),
        (trusting("require", "other.pem"), "UnknownIssuer"),
        (by_name(trusting("verify-full", "ca.pem")), "not valid for name"),
        (trusting("verify-full", "absent.pem"), "cannot open sslrootcert"),
        (with("sslmode=verify_full"), "the sslmode `verify_full` is none of"),
        (with("sslmod=verify-full"), "the parameter `sslmod` is not one of"),
        (with(&format!("sslpassword={PASSWORD}")), "the parameter `sslpassword`"),
        (password("*3"), "password authentication failed"),
        (password("1/*"), "stray @"),
        (password("*#"), "# as %23"),
    ] {
        refused(url, words).await;
    }
    for url in [trusting("verify-full", "ca.pem"), by_name(trusting("require", "ca.pem"))] {
        let mut coordinator = start(url);
        let api = Api::new(coordinator.says("serving on ").await);
        assert!(items(&api.get("builds").await["builds"]).is_empty());
        assert!(coordinator.stop(SIGTERM).await.success());
        assert!(!coordinator.said().contains(PASSWORD));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_admits_one_coordinator_and_one_that_was_replaced_stops() {
    let database = Database::create().await;
    let (link, by_link) = link_to(&database.url).await;
    let (direct, by_link) =
        (["--database", database.url.as_str()], ["--database", by_link.as_str()]);
    let mut farm = Site::new().on_database(direct[1]).serve(QUICK).await;
    let _worker = farm.worker("w").await;
    let id = farm.start("b").await;
    farm.prints(id, "run", "before").await;

    let holder = format!("process {} on ", farm.coordinator.id());
    for (data, what) in [("buildwright-data", "the data folder"), ("second", "it")] {
        let second = serve(&farm.site, data, "127.0.0.1:0", &direct);
        let said = refusal(second, &format!("another coordinator is using {what}")).await;
        assert!(said.contains(&holder), "{said}");
        assert!(said.contains(&format!("serving {}, since 20", farm.url)), "{said}");
    }

    // It has none of the first one's files, and the worker sends it the whole log.
    farm.stop_coordinator(SIGKILL).await;
    let second = serve(&farm.site, "second", farm.address(), &by_link);
    second.says("serving on ").await;
    farm.site.gate.open(1);
    let build = farm.finished(id).await;
    assert_eq!(build["outcome"], "passed");
    assert_eq!(farm.log_text(&build, "run").await, "before\nafter\n");

    // A third comes and goes while the second is cut off.
    link.cut();
    health_is(&farm, 503).await;
    let mut third = serve(&farm.site, "third", "127.0.0.1:0", &direct);
    third.says("serving on ").await;
    let successor = format!("process {} on ", third.id());
    third.stop(SIGTERM).await;
    link.mend();
    let said = refusal(second, "stopping, because another coordinator has taken over").await;
    assert!(said.contains(&successor), "{said}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_build_goes_on_while_postgres_crashes_and_while_it_is_stopped() {
    let yaml = r#"
        server: {worker_timeout: 6s}
        workers: {w: {token_sha256: $TOKEN(w)}}
        builders:
          b:
            triggers: {push: main}
            steps:
              - {name: first, run: echo waiting; $GATE}
              - {name: second, run: echo once >> ../runs}
              - run: |
                  echo 'a.c:3:1: error: expected expression'; $GATE
                  seq 1 20000; cat ../runs; exit 1"#;
    let (server, github) = (Server::start().await, GitHub::start().await);
    let farm = Site::new().on_github(&github).on_database(&server.url).serve(yaml).await;
    let _worker = farm.worker("w").await;
    let commit = &farm.site.first_commit;
    let id = farm.build_of("b", commit).await;
    farm.prints(id, "first", "waiting").await;
    farm.until("reports?state=due", |list| items(&list["reports"]).is_empty().then_some(())).await;

    // These steps are committed without waiting for the disk, and the crash undoes that unless the server has
    // just flushed. The coordinator sleeps through it, with its worker connected.
    farm.site.gate.open(1);
    farm.prints(id, "run", "error").await;
    farm.coordinator.signal(SIGSTOP);
    server.pg_ctl("restart -m immediate");
    println!(
        "{} of 4 steps outlived the crash",
        farm.site.number("SELECT COUNT(*) FROM steps").await
    );
    farm.coordinator.signal(SIGCONT);
    farm.coordinator.says("the database is back").await;
    farm.worker_is("w", "online").await;
    farm.prints(id, "run", "error").await;

    server.pg_ctl("stop -m fast");
    health_is(&farm, 503).await;
    for path in ["healthz", "", "api/v1/builds", &format!("builds/{id}")] {
        let (status, text) = farm.page(path).await;
        assert!(status == 503 && text.contains(AWAY), "{path}: {status} {text}");
    }
    // The build ends meanwhile, and the outage outlasts `worker_timeout`.
    farm.site.gate.open(1);
    tokio::time::sleep(Duration::from_secs(6)).await;
    server.pg_ctl("start");
    health_is(&farm, 200).await;

    // Triage may want to run it again.
    farm.site.gate.open(20);
    let build = farm.finished(id).await;
    assert_eq!(
        outcomes(&build),
        ["checkout: passed", "first: passed", "second: passed", "run: failed"]
    );
    let numbers: String = (1..=20_000).map(|number| format!("{number}\n")).collect();
    let log = format!("a.c:3:1: error: expected expression\n{numbers}once\n");
    assert!(farm.log_text(&build, "run").await == log);
    let [failure] = items(&build["failures"]) else { panic!("{build}") };
    assert_eq!(failure["line"], 3);
    assert_eq!(farm.build_of("b", commit).await, id, "it was not retried");
    github.status(commit, "buildwright/branch", "failure").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_build_runs_once_over_a_link_to_postgres_that_breaks_and_hangs() {
    const BUILDS: usize = 8;
    let database = Database::create().await;
    let (link, url) = link_to(&database.url).await;
    let farm = Site::new().on_database(url.as_str()).serve(QUICK).await;
    for _ in 0..BUILDS {
        farm.start("b").await;
    }

    // The server still keeps the lock for the session that we give up on.
    link.stall();
    health_is(&farm, 503).await;
    link.mend();
    health_is(&farm, 200).await;
    let _worker = farm.worker("w").await;
    farm.site.gate.open(BUILDS);

    // A cut falls just after something has passed, such as a commit whose answer is then lost.
    for (cuts, bytes) in [(1, 30_000), (2, 45_000), (3, 60_000)] {
        link.cut_after(bytes);
        eventually("a cut", async || (link.cuts() == cuts).then_some(()).ok_or_else(String::new))
            .await;
    }
    let builds = eventually("the builds to end", async || {
        let (_, text) = farm.page("api/v1/builds").await;
        let list: Value = serde_json::from_str(&text).unwrap();
        let is_done = |builds: &&Vec<Value>| builds.iter().all(|it| it["state"] == "finished");
        list["builds"].as_array().filter(is_done).cloned().ok_or(text)
    })
    .await;
    assert_eq!(builds.len(), BUILDS);
    for listed in builds {
        let build = farm.build(listed["id"].as_i64().unwrap()).await;
        assert_eq!(outcomes(&build), ["checkout: passed", "run: passed"]);
        assert_eq!(farm.log_text(&build, "run").await, "before\nafter\n");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_outage_of_postgres_does_not_count_towards_a_launchs_timeout() {
    let yaml = |timeout| {
        format!(
            "workers: {{p: {{launch: {{start: touch started, timeout: {timeout}}}}}}}
builders: {{b: {{steps: [run: 'true']}}}}"
        )
    };
    let database = Database::create().await;
    let (link, url) = link_to(&database.url).await;
    let farm = Site::new().on_database(url.as_str()).serve(&yaml("1h")).await;
    farm.start("b").await;
    let started = farm.site.dir().join("started");
    eventually("`start`", async || started.exists().then_some(()).ok_or_else(String::new)).await;

    link.cut();
    health_is(&farm, 503).await;
    // It tries twice a second.
    for _ in 0..3 {
        link.next_connection().await;
    }
    let back = Instant::now();
    link.mend();
    farm.coordinator.says("the database is back").await;
    farm.reconfigure(&yaml("1s")).await;
    farm.coordinator.says("did not connect within 1s").await;
    assert!(back.elapsed() >= Duration::from_secs(1));
}

/// Leaves the folder as if builds 2 and 1003 had run, while the database has 2 as queued and as its last.
async fn outrun(site: Site) -> (Farm, Program) {
    let mut farm = site.serve(QUICK).await;
    farm.site.gate.open(3);
    let mut worker = farm.worker("w").await;
    farm.finished(farm.start("b").await).await;
    worker.stop(SIGTERM).await;
    farm.worker_is("w", "offline").await;
    let queued = farm.start("b").await;
    farm.stop_coordinator(SIGTERM).await;
    let data = |path: &str| farm.site.data(path);
    for folder in ["logs/1", "logs/7", "artifacts/0"] {
        fs::create_dir_all(data(folder)).unwrap();
    }
    for (build, ending) in [("0/2", "zst"), ("0/2", "idx"), ("1/1003", "zst"), ("1/1003", "idx")] {
        fs::copy(data(&format!("logs/0/1.{ending}")), data(&format!("logs/{build}.{ending}")))
            .unwrap();
    }
    fs::write(data("artifacts/0/2.tar.zst"), "old").unwrap();

    farm.resume_coordinator().await;
    farm.coordinator.says("the database is older than the data folder").await;
    let worker = farm.worker("w").await;
    let next = farm.start("b").await;
    assert_eq!([queued, next], [2, 1004]);
    for id in [queued, next] {
        let build = farm.finished(id).await;
        assert_eq!(build["outcome"], "passed");
        assert_eq!(farm.log_text(&build, "run").await, "before\nafter\n");
    }
    for kept in ["logs/1/1003.zst", "set-aside/2.zst", "set-aside/2.tar.zst"] {
        assert!(farm.site.data(kept).exists(), "{kept}");
    }
    farm.crash_coordinator().await;
    assert!(!farm.coordinator.said().contains("is older"));
    (farm, worker)
}

#[tokio::test]
#[ignore = "needs git"]
async fn no_build_meets_the_files_of_one_that_the_database_has_forgotten() {
    outrun(Site::new()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nor_does_it_on_postgres_even_if_that_forgets_during_an_outage() {
    let database = Database::create().await;
    let (link, url) = link_to(&database.url).await;
    let (farm, _worker) = outrun(Site::new().on_database(url.as_str())).await;

    link.cut();
    health_is(&farm, 503).await;
    fs::write(farm.site.data("logs/1/1010.zst"), "").unwrap();
    link.mend();
    farm.coordinator.says("the database is back").await;
    assert_eq!(farm.start("b").await, 1011);
}

async fn stopped(site: Site) -> Farm {
    let mut farm = site.serve(QUICK).await;
    farm.stop_coordinator(SIGTERM).await;
    farm
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_database_that_is_not_ours_to_run_is_refused_untouched() {
    let farm = stopped(Site::new().on_sqlite()).await;
    let file = farm.site.data("buildwright.sqlite");
    let refused_untouched = async |words: &str| {
        let before = fs::read(&file).unwrap();
        refusal(farm.site.start_coordinator("127.0.0.1:0"), words).await;
        assert!(fs::read(&file).unwrap() == before, "{words}");
    };
    // As in a backup. Merely opening it as we usually do would change that.
    farm.site.execute("PRAGMA journal_mode = DELETE").await;
    farm.site.execute("UPDATE _sqlx_migrations SET checksum = x'00'").await;
    refused_untouched("its migration 1 differs from this program's").await;
    farm.site.execute("INSERT INTO _sqlx_migrations VALUES (900, 'later', 0, 1, x'00', 0)").await;
    refused_untouched("it is from a newer version of Buildwright: its schema is number 900").await;
    fs::write(&file, "Some notes.\n".repeat(100)).unwrap();
    refused_untouched("buildwright.sqlite: file is not a database").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_is_refused_with_anothers_folder_or_from_a_newer_version() {
    let (ours, other) = (Database::create().await, Database::create().await);
    let farm = stopped(Site::new().on_database(ours.url.as_str())).await;
    let start = |data, flags: &[&str]| serve(&farm.site, data, "127.0.0.1:0", flags);
    let (ours, other) = (["--database", ours.url.as_str()], ["--database", other.url.as_str()]);
    refusal(start("buildwright-data", &[]), "has no SQLite database").await;
    refusal(start("buildwright-data", &other), "the logs of another database").await;

    let mut on_sqlite = start("sqlite", &[]);
    on_sqlite.says("serving on ").await;
    on_sqlite.stop(SIGTERM).await;
    refusal(start("sqlite", &other), "keeps its history in SQLite").await;
    refusal(start("sqlite", &ours), "the logs of another database").await;

    let newer = "INSERT INTO _sqlx_migrations VALUES (900, 'later', now(), TRUE, '', 0);
                 UPDATE installation SET owner = 'the newer one'";
    farm.site.execute(newer).await;
    refusal(start("buildwright-data", &ours), "it is from a newer version of Buildwright").await;
    let untouched = "SELECT COUNT(*) FROM installation WHERE owner = 'the newer one'";
    assert_eq!(farm.site.number(untouched).await, 1);
}
