//! Pruning a store that has rows of every kind.

use std::time::Duration;

use domain::audit::{Action, Deed, Via};
use domain::build::{BuildNumber, Commit, StepFailure, Verdict};
use domain::incident::{IncidentId, Mark, Point, Proof, Symptom};
use domain::probe::Probe;
use domain::pull::{Head, PullRequest, PullRequestNumber};
use domain::report::{Message, Notice};
use domain::trigger::Change;
use domain::verdict::Evidence;
use protocol::{BuildId, Facts, Outcome};

use super::*;
use crate::keep::{Round, Walks};

const YEAR: Duration = Duration::from_hours(24 * 365);
/// More than one batch.
const PASSES: u8 = 120;
const LOG_SIZE: u64 = 100;

/// Tables, and their rows once nothing is left but four builds of two commits.
const PRUNED: [(&str, i64); 6] = [
    ("builds steps flaky_passes artifacts facts", 4),
    ("files", 8),
    ("commits", 2),
    ("plans changes", 1),
    ("failures citations incidents symptoms suspects suspected accusations events", 0),
    ("heads pull_requests reports audit", 0),
];
/// These have a row for each thing in the configuration or a repository, or for each piece of work under way.
const BOUNDED: &str =
    "branches buildbot_builders buildbot_workers builders comments counters crons due_commits
    file_totals installation launches sessions tagged_repositories tags watches workers";

on_both_engines![pruning_spares_what_is_in_use_and_leaves_nothing_else_behind];

fn commit(number: u8) -> Commit {
    let [author, email, subject] = ["A", "a@example.org", "A change"].map(String::from);
    Commit { hash: hash(number), author, author_email: email, subject, committed_at: NOW }
}

fn failure() -> StepFailure {
    let (excerpt, signature) = ("e".repeat(100_000), Signature { key: "k".into(), weak: false });
    let failure =
        Failure { subject: Some("a :: b".into()), excerpt, signature, ..super::failure() };
    StepFailure::pending(StepNumber(1), failure)
}

/// A finished build that triage and the pipeline have seen, on a worker whose facts are its own.
async fn run(tx: &mut Tx, new: &NewBuild, outcome: Outcome) -> Build {
    let on_record = Commit { hash: new.commit.clone().unwrap(), ..commit(0) };
    tx.add_commit(&llvm(), &on_record).await.unwrap();
    let build = queue(tx, new).await;
    let facts = Facts { cpus: build.id.0.try_into().unwrap(), ..Facts::default() };
    tx.put_worker(&WorkerName::local(), "1", &facts).await.unwrap();
    assert!(start(tx, &build).await);
    let flaky = vec!["a :: c".to_owned()];
    let check = Step { flaky, ..step("check", Some(StepOutcome::Passed)) };
    tx.put_step(build.id, &check).await.unwrap();
    if outcome == Outcome::Failed {
        tx.add_failure(build.id, &failure()).await.unwrap();
    }
    tx.put_archive(build.id, &protocol::Archive { size: 7, sha256: "0".into() }).await.unwrap();
    tx.finish(build.id, outcome, None, NOW + Duration::from_secs(build.id.0 as u64)).await.unwrap();
    tx.add_files(build.id, LOG_SIZE, 0).await.unwrap();
    tx.end_triage(build.id).await.unwrap();
    tx.end_pipeline(&[build.id]).await.unwrap();
    build
}

/// The builder passes at `from`, fails at the next four commits and has the first of them accused. Gives the builds
/// that the incident rests on.
async fn break_builder(tx: &mut Tx, builder: &str, from: u8) -> (IncidentId, Vec<BuildId>) {
    let mut builds = vec![run(tx, &push(builder, from), Outcome::Passed).await];
    for number in from + 2..from + 6 {
        builds.push(run(tx, &push(builder, number), Outcome::Failed).await);
    }
    let [pass, first, witness, _repeat, last] = &builds[..] else { unreachable!() };
    let (id, mark) = (tx.open_incident(first.id, NOW).await.unwrap(), Mark("m".into()));
    let probe = NewBuild {
        branch: None,
        cause: Cause::Probe,
        probe: Some(Probe { of: first.id, focus: None, rerun: true }),
        incident: Some(id),
        ..push(builder, from + 2)
    };
    let probe = run(tx, &probe, Outcome::Failed).await;
    for build in builds[1..].iter().chain([&probe]) {
        tx.attach((build.id, &failure()), id, &mark).await.unwrap();
    }
    let point = |build: &Build| Point { build: build.id, commit: build.commit.clone().unwrap() };
    let symptom = Symptom {
        incident: id,
        builder: first.builder.clone(),
        mark,
        worker: WorkerName::local(),
        last_pass: Some(point(pass)),
        first: point(first),
        last: point(last),
        cleared: None,
    };
    tx.put_symptom(&symptom).await.unwrap();
    let (incident, culprit) = (tx.known_incident(id).await.unwrap(), commit(from + 1));
    tx.add_suspect(&incident, &culprit).await.unwrap();
    tx.put_suspects(id, &[]).await.unwrap();
    tx.cite(first.id, &[witness.id]).await.unwrap();
    tx.accuse(id, &culprit.hash, &Proof::OnlySuspect, None).await.unwrap();
    tx.add_event(id, "It failed.", Some(first.id)).await.unwrap();

    let notice = Notice {
        thread: format!("incident-{id}"),
        occasion: "culprit".into(),
        subject: String::new(),
        body: String::new(),
        url: "http://localhost/".parse().unwrap(),
    };
    let (branch, body) = ("main".to_owned(), String::new());
    let comment = Message::Postmerge { repository: llvm(), branch, commit: culprit.hash, body };
    for message in [comment, Message::Chat(notice)] {
        tx.put_report(&message, Some("no forge"), NOW).await.unwrap();
    }
    (id, [pass, first, witness, last, &probe].map(|build| build.id).to_vec())
}

async fn close(tx: &mut Tx, id: IncidentId) {
    let sql = "UPDATE incidents SET state = 'closed', closed_at = $2, due = 0 WHERE id = $1";
    tx.execute(sql, &[&id, &NOW]).await.unwrap();
}

/// Its build fails on the base 5, with a verdict that names `cited`.
async fn propose(tx: &mut Tx, number: u8, cited: BuildId) -> (Head, BuildId) {
    let (pull_request, commit, base) = (PullRequestNumber(number.into()), hash(number), hash(5));
    let pull = PullRequest {
        number: pull_request,
        title: "t".into(),
        author: "a".into(),
        open: true,
        draft: false,
        base_branch: "main".into(),
        commit: commit.clone(),
        updated_at: NOW,
    };
    tx.set_pull_request(&llvm(), &pull, false).await.unwrap();
    let new = NewHead {
        repository: &llvm(),
        pull_request,
        cause: Cause::PullRequest,
        commit: &commit,
        base_branch: "main",
        base_commit: &base,
    };
    let head = tx.add_head(&new).await.unwrap();
    let merged = NewBuild {
        branch: None,
        base_commit: Some(base),
        head: Some(head.id),
        landed: false,
        cause: Cause::PullRequest,
        ..push("a", number)
    };
    let build = run(tx, &merged, Outcome::Failed).await.id;
    let (verdict, evidence) = (Verdict::Flaky, Evidence::new("Seen.", &[cited]));
    tx.set_verdict(build, &failure(), verdict, Some(&evidence)).await.unwrap();
    let comment = Message::Premerge {
        repository: llvm(),
        pull_request,
        commit,
        body: String::new(),
        is_news: true,
    };
    tx.put_report(&comment, Some("no forge"), NOW).await.unwrap();
    (head, build)
}

async fn abandon(tx: &mut Tx, head: &Head) {
    tx.end_head(head.id, "Closed.").await.unwrap();
    tx.execute("UPDATE heads SET due = 0 WHERE id = $1", &[&head.id]).await.unwrap();
    let sql = "UPDATE pull_requests SET is_open = FALSE WHERE number = $1";
    tx.execute(sql, &[&head.pull_request]).await.unwrap();
}

/// Goes on until there is nothing to do. With `removes` false, no file can be removed.
async fn prune(store: &Store, keep: &str, removes: bool) {
    let yaml = format!("server: {{keep: {keep}}}\nbuilders: {{}}");
    let config = domain::config::from_text(&yaml).unwrap();
    let now = Timestamp::now().max(NOW) + YEAR * 3;
    let (round, mut walks) = (Round { store, config: &config, now }, Walks::default());
    loop {
        let (_, has_files) = walks.files(round).await.unwrap();
        let mut tx = store.write_replayable().await.unwrap();
        for (build, kind) in tx.doomed(BuildId(0), if removes { 1000 } else { 0 }).await.unwrap() {
            tx.mark_removed(build, kind).await.unwrap();
        }
        tx.commit().await.unwrap();
        if !has_files && !walks.rows(round).await.unwrap() {
            return;
        }
    }
}

async fn ids(store: &Store, from: &str) -> Vec<BuildId> {
    let sql = format!("SELECT {from} ORDER BY 1");
    store.read().await.unwrap().all(&sql, &[], |row| row.get("id")).await.unwrap()
}

async fn count(store: &Store, table: &str) -> i64 {
    ids(store, &format!("COUNT(*) AS id FROM {table}")).await[0].0
}

async fn pruning_spares_what_is_in_use_and_leaves_nothing_else_behind(store: Store) {
    const BUILDS: &str = "id FROM builds WHERE state = 'finished'";
    const LOGS: &str = "build AS id FROM files WHERE kind = 'log' AND place <> 'pruned'";
    let mut tx = store.write().await.unwrap();
    tx.move_branch(&llvm(), "release", &hash(1)).await.unwrap();
    let mut passes = vec![BuildId(0)];
    for number in 1..=PASSES {
        let branch = match number {
            1 => "release",
            2 => "deleted",
            _ => "main",
        };
        let build = NewBuild { branch: Some(branch.into()), ..push("a", number) };
        passes.push(run(&mut tx, &build, Outcome::Passed).await.id);
    }
    let (fixed, _) = break_builder(&mut tx, "a", 130).await;
    close(&mut tx, fixed).await;
    let (open, evidence) = break_builder(&mut tx, "b", 140).await;
    let (abandoned, _) = propose(&mut tx, 200, passes[8]).await;
    abandon(&mut tx, &abandoned).await;
    let (current, proposed) = propose(&mut tx, 201, passes[6]).await;
    let retry = queue(&mut tx, &NewBuild { retry_of: Some(passes[7]), ..push("a", 7) }).await;
    let (unseen, due) = (passes[9], "UPDATE builds SET triage_due = TRUE WHERE id = $1");
    tx.execute(due, &[&unseen]).await.unwrap();
    let mut landmarks = vec![passes[1]];
    for (builder, outcome) in
        [("a", Outcome::Passed), ("a", Outcome::Error), ("b", Outcome::Passed)]
    {
        landmarks.push(run(&mut tx, &push(builder, 150), outcome).await.id);
    }
    let changes = [3, 150].map(|number| Change { commit: commit(number), since: None });
    let message = domain::buildbot::Message { committer: "A".into(), text: "A change".into() };
    tx.add_changes(&llvm(), "main", &changes, &vec![message; 2]).await.unwrap();
    let (actor, via, action) = ("ann".to_owned(), Via::Api, Action::Start);
    let deed = Deed { actor, via, action, target: None, detail: None, refusal: None };
    tx.audit(deed).await.unwrap();
    tx.commit().await.unwrap();
    let all = ids(&store, BUILDS).await;

    prune(&store, "{logs: 5y, builds: 5y}", true).await;
    assert_eq!(ids(&store, LOGS).await, all);
    let size = (all.len() as u64 - 3) * LOG_SIZE;
    prune(&store, &format!("{{logs: {{size: {size}B}}}}"), false).await;
    assert_eq!(ids(&store, LOGS).await, [&all[..1], &all[4..]].concat(), "the oldest go");
    assert_eq!(store.read().await.unwrap().stored_size(FileKind::Log).await.unwrap(), size);

    let mut spared = [&evidence, &landmarks, &passes[5..8], &[proposed, unseen][..]].concat();
    spared.sort();
    prune(&store, "{builds: 2y}", false).await;
    assert_eq!(ids(&store, LOGS).await, spared);
    assert_eq!(ids(&store, BUILDS).await, all, "a build outlasts the removal of its files");
    prune(&store, "{builds: 2y}", true).await;
    assert_eq!(ids(&store, BUILDS).await, spared);
    for (table, rows) in [("incidents", 1), ("pull_requests", 1), ("reports", 3), ("audit", 1)] {
        assert_eq!(count(&store, table).await, rows, "{table}");
    }
    store.read().await.unwrap().commit_on_record(&llvm(), &hash(141)).await.unwrap();

    let mut tx = store.write().await.unwrap();
    close(&mut tx, open).await;
    abandon(&mut tx, &current).await;
    tx.finish(retry.id, Outcome::Cancelled, None, NOW).await.unwrap();
    tx.execute("UPDATE builds SET triage_due = FALSE, pipeline_due = FALSE", &[]).await.unwrap();
    tx.commit().await.unwrap();
    prune(&store, "{builds: 2y, audit: 2y}", true).await;
    assert_eq!(ids(&store, BUILDS).await, landmarks);
    for (tables, rows) in PRUNED {
        for table in tables.split(' ') {
            assert_eq!(count(&store, table).await, rows, "{table}");
        }
    }
    assert!(!store.shrink().await.unwrap());

    let next = queue(&mut store.write().await.unwrap(), &push("a", 1)).await;
    assert_eq!(next.number, BuildNumber(i64::from(PASSES) + 12));
    assert!(all.iter().all(|id| *id < next.id));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_table_is_pruned_or_does_not_grow_with_history() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::sqlite(&dir.path().join("db")).await.unwrap();
    let sql = "SELECT name FROM sqlite_schema
               WHERE type = 'table' AND name NOT IN ('sqlite_sequence', '_sqlx_migrations') ORDER BY name";
    let tables = store.read().await.unwrap().all(sql, &[], |row| row.get::<String>("name")).await;
    let lists = PRUNED.map(|(tables, _)| tables).into_iter().chain([BOUNDED]);
    let mut known = Vec::from_iter(lists.flat_map(str::split_whitespace));
    known.sort_unstable();
    assert_eq!(tables.unwrap(), known);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_reference_to_what_is_pruned_has_an_index() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::sqlite(&dir.path().join("db")).await.unwrap();
    let sql = r#"
        SELECT tables.name || '.' || keys."from" AS reference
        FROM sqlite_master AS tables, pragma_foreign_key_list(tables.name) AS keys
        WHERE tables.type = 'table' AND keys.seq = 0 AND keys."table" NOT IN ('builders', 'tagged_repositories')
          AND NOT EXISTS (SELECT 1 FROM pragma_index_list(tables.name) AS indexes, pragma_index_info(indexes.name) AS info
                          WHERE info.seqno = 0 AND info.name = keys."from")"#;
    let bare =
        store.read().await.unwrap().all(sql, &[], |row| row.get::<String>("reference")).await;
    assert_eq!(bare.unwrap(), [] as [String; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sqlite_file_gives_back_what_was_pruned() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::sqlite(&dir.path().join("db")).await.unwrap();
    let mut tx = store.write().await.unwrap();
    for number in 0..50 {
        run(&mut tx, &push("a", number), Outcome::Failed).await;
    }
    tx.commit().await.unwrap();
    let pages = async || ids(&store, "page_count AS id FROM pragma_page_count").await[0].0;
    let before = pages().await;
    prune(&store, "{builds: 1y}", true).await;
    assert!(pages().await < before / 2, "{} of {before}", pages().await);
}
