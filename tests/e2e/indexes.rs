//! No statement reads a table that grows with history from end to end.
//!
//! A scenario goes through the loops and the pages while the coordinator logs its SQL, and SQLite then explains each
//! statement. It keeps no statistics, so it plans the same for ten builds as for a million. A search
//! of an index passes however many rows it finds, so that and PostgreSQL's plans are left to the load benchmark.

use std::collections::BTreeSet;

use sqlx::{AssertSqlSafe, Row, SqliteConnection};

use crate::support::api::items;
use crate::support::farm::Site;
use crate::support::pulls::Review;

/// These have a row for each thing in the configuration, or for each piece of work under way.
const SMALL_TABLES: &[&str] = &[
    "buildbot_builders",
    "buildbot_workers",
    "builders",
    "due_commits",
    "installation",
    "json_each",
    "launches",
    "sqlite_sequence",
    "workers",
];
/// So have these partial indexes.
const SMALL_INDEXES: &[&str] = &[
    "builds_for_pipeline",
    "builds_for_triage",
    "builds_queued",
    "builds_running",
    "files_leftover",
    "files_untallied",
    "heads_due",
    "incidents_due",
    "incidents_unclosed",
    "reports_due",
];
/// These go along a table from one end, with no condition that could make them pass many rows before their `LIMIT`.
const FROM_ONE_END: &[&str] = &[
    "FROM failures ORDER BY id DESC LIMIT",
    "FROM incidents WHERE id < $1 AND $3 IS NULL ORDER BY id DESC LIMIT",
    "FROM reports WHERE id < $1 ORDER BY id DESC LIMIT",
    "WHERE TRUE AND builds.id < $2 ORDER BY builds.id DESC LIMIT",
];

const CONFIG: &str = "
    server: {keep: {logs: 30d, artifacts: {size: 1GB}, builds: 300d}}
    workers: {w: {token_sha256: $TOKEN(w), pull_requests: all}}
    builders:
      first:
        triggers: {push: main, pull_request: main}
        artifacts: build.sh
        steps: [{run: sh build.sh}]
      second: {after: first, checkout: false, steps: [{run: 'true'}]}";

#[tokio::test]
#[ignore = "needs git"]
async fn the_loops_and_the_pages_read_history_only_through_indexes() {
    let mut site = Site::with_files(&[("build.sh", "true")]).on_sqlite();
    site.env.push(("RUST_LOG", "info,buildwright_master::store::sqlite=trace"));
    let review = Review::start(site, CONFIG).await;
    let culprit = break_and_mend(&review).await;
    read_everything(&review, &culprit).await;

    let (statements, mut sqlite) =
        (statements(&review.coordinator.said()), review.site.sqlite().await);
    assert!(statements.len() > 100, "only {} statements were logged", statements.len());
    let mut offences = Vec::new();
    for sql in statements.iter().filter(|sql| !FROM_ONE_END.iter().any(|it| sql.contains(it))) {
        let scans = scans(&mut sqlite, sql).await;
        offences.extend((!scans.is_empty()).then(|| format!("{sql}\n    {scans:?}")));
    }
    assert!(offences.is_empty(), "{}", offences.join("\n"));

    let unindexed = "SELECT id FROM builds WHERE reason = $1";
    assert_eq!(scans(&mut sqlite, unindexed).await, ["SCAN builds"]);
}

/// A pull request fails, and then one commit of two breaks the branch until another mends it. Gives that commit.
async fn break_and_mend(review: &Review) -> String {
    let bad = [("build.sh", "echo 'FAIL: Suite :: a.test (1 of 1)'; exit 1")];
    let (_worker, repo) = (review.worker("w").await, &review.site.repo);
    review.built("second", &review.site.first_commit).await;
    review.summary_is(&review.open(7, "maintainer", &bad), "failure").await;

    let culprit = repo.commit("Break it", &bad);
    review.land("Go on", &[("README", "")]);
    let incident_has = async |field: &str, value: &str| {
        let has = |list: &serde_json::Value| {
            items(&list["incidents"]).iter().any(|it| it[field] == value)
        };
        review.until("incidents", |list| has(list).then_some(())).await;
    };
    incident_has("culprit", &culprit).await;
    review.land("Mend it", &[("build.sh", "true")]);
    incident_has("state", "closed").await;
    culprit
}

/// Also leaves a build in the queue, which pages have more to say about.
async fn read_everything(review: &Review, culprit: &str) {
    review.worker_is("w", "offline").await;
    let (queued, failed) =
        (review.start("first").await, &review.get("incidents/1").await["first_build"]);
    let pages = format!(
        "/ /builders /builders/first /builds/{queued} /builds/{failed} /builds/{failed}/steps/1 /badges/first.svg
         /badges/first.svg?branch=main /commits/project/{culprit} /console /incidents /incidents/1 /metrics
         /pulls/project/7 /queue /search?q=nothing /search?q=a.test /tests /tests/history?name=Suite+::+a.test /workers
         /workers/w /api/v1/builds?cursor=9 /api/v1/builds?builder=first /api/v1/builds?commit={culprit}
         /api/v1/builds?builder=first&commit={culprit} /api/v1/incidents?builder=first /api/v1/reports
         /api/v1/reports?state=refused /api/v1/reports?kind=comment&state=sent
         /api/v1/incidents?builder=first&open=true /api/v2/builders /api/v2/workers /api/v2/builds/1/steps
         /api/v2/builders/first/builds?number__gt=1&order=number&limit=9 /api/v2/builds?buildid__gt=1&limit=9
         /api/v2/buildrequests?complete=0 /api/v2/workers/1/builds?order=-buildid&limit=9 /api/v2/changes/1/builds"
    );
    for page in pages.split_whitespace() {
        let (status, body) = review.page(&page[1..]).await;
        assert!(status.is_success(), "{page}: {body}");
    }
    assert!(
        review.post(&format!("builds/{queued}/cancel"), "operator", ().into()).await.0.is_success()
    );
}

/// Those that read or change rows.
fn statements(log: &str) -> BTreeSet<String> {
    let logged = log.lines().filter_map(|line| line.split_once(" statement="));
    let sql = logged.map(|(_, quoted)| serde_json::from_str::<String>(quoted).unwrap());
    let tidy = sql.map(|sql| Vec::from_iter(sql.split_whitespace()).join(" "));
    tidy.filter(|sql| !sql.starts_with("PRAGMA")).collect()
}

/// The steps of its plan that may read all of a large table.
async fn scans(sqlite: &mut SqliteConnection, sql: &str) -> Vec<String> {
    let explain = sqlx::query(AssertSqlSafe(format!("EXPLAIN QUERY PLAN {sql}")));
    let rows = explain.fetch_all(sqlite).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    let plan = Vec::from_iter(rows.iter().map(|row| row.get::<String, _>("detail")));
    let is_subquery = |name: &str| {
        name.starts_with('(')
            || ["CO-ROUTINE", "MATERIALIZE"]
                .iter()
                .any(|how| plan.contains(&format!("{how} {name}")))
    };
    let is_scan = |step: &&String| {
        let words = Vec::from_iter(step.split_whitespace());
        let is_open_ended = step.ends_with("(rowid<?)") || step.ends_with("(rowid>?)");
        (words[0] == "SCAN" || is_open_ended || step.contains("AUTOMATIC"))
            && *step != "SCAN CONSTANT ROW"
            && !is_subquery(words[1])
            && !SMALL_TABLES.contains(&words[1])
            && !SMALL_INDEXES.iter().any(|index| words.contains(index))
    };
    plan.iter().filter(is_scan).cloned().collect()
}
