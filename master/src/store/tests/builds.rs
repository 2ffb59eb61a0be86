//! A build's way through the store, from the queue to its end.

use std::time::Duration;

use diagnose::Counts;
use domain::build::{BuildNumber, Commit, State, StepFailure};
use protocol::{BuildId, Facts, Link, Outcome};

use super::*;

on_both_engines![
    builds_are_numbered_for_each_builder_and_listed_by_filter,
    a_batch_moves_on_only_while_it_is_queued,
    a_build_ends_once_and_its_open_steps_with_it,
    steps_and_failures_come_back_as_they_were_stored,
    a_failed_build_keeps_its_slot_for_a_minute_and_every_build_earns_credit,
    a_build_keeps_the_facts_that_it_ran_with_and_sets_the_usual_time,
];

async fn builds_are_numbered_for_each_builder_and_listed_by_filter(store: Store) {
    let mut tx = store.write().await.unwrap();
    let subject = "'); DROP TABLE builds; --";
    let commit = Commit {
        hash: hash(0xab),
        author: "A".into(),
        author_email: "".into(),
        subject: subject.into(),
        committed_at: NOW,
    };
    tx.add_commit(&llvm(), &commit).await.unwrap();
    tx.add_commit(&llvm(), &commit).await.unwrap();
    for build in [push("a", 0xab), push("b", 0xab), push("a", 0xac)] {
        queue(&mut tx, &build).await;
    }
    tx.commit().await.unwrap();

    let list = async |filter: BuildFilter| {
        let listed =
            store.read().await.unwrap().builds(&BuildFilter { limit: 2, ..filter }).await.unwrap();
        listed
            .into_iter()
            .map(|it| (format!("{}#{}", it.build.builder, it.build.number), it.subject))
            .collect::<Vec<_>>()
    };
    let (a1, b1, a2) = (
        ("a#1".to_owned(), Some(subject.to_owned())),
        ("b#1".to_owned(), Some(subject.to_owned())),
        ("a#2".to_owned(), None),
    );
    assert_eq!(list(BuildFilter::default()).await, [a2.clone(), b1.clone()]);
    assert_eq!(
        list(BuildFilter { builder: "a".parse().ok(), ..Default::default() }).await,
        [a2, a1.clone()]
    );
    assert_eq!(
        list(BuildFilter { commit: Some("abab".into()), ..Default::default() }).await,
        [b1, a1.clone()]
    );
    assert_eq!(list(BuildFilter { before: Some(BuildId(2)), ..Default::default() }).await, [a1]);
    assert_eq!(store.read().await.unwrap().queue_length(&"a".parse().unwrap()).await.unwrap(), 2);
}

async fn a_batch_moves_on_only_while_it_is_queued(store: Store) {
    let mut tx = store.write().await.unwrap();
    queue(&mut tx, &NewBuild { cause: Cause::Manual, ..push("a", 1) }).await;
    assert!(!tx.advance_batch(&push("a", 2)).await.unwrap(), "a manual build is never batched");

    let planned = queue(&mut tx, &push("a", 2)).await;
    assert!(tx.advance_batch(&push("a", 3)).await.unwrap());
    assert!(!start(&mut tx, &planned).await, "its plan is for the commit before");

    let moved = tx.build(planned.id).await.unwrap().unwrap();
    assert!(start(&mut tx, &moved).await);
    assert!(!start(&mut tx, &moved).await);
    assert!(!tx.advance_batch(&push("a", 4)).await.unwrap());

    let unfinished = tx.unfinished_builds(10).await.unwrap();
    let unfinished: Vec<_> =
        unfinished.into_iter().map(|it| (it.build.state, it.build.commit.unwrap())).collect();
    assert_eq!(unfinished, [(State::Running, hash(3)), (State::Queued, hash(1))]);
    assert_eq!(tx.occupants(NOW).await.unwrap()[0].1.gpus, [protocol::Gpu::default()]);
}

async fn a_build_ends_once_and_its_open_steps_with_it(store: Store) {
    let mut tx = store.write_replayable().await.unwrap();
    let build = queue(&mut tx, &push("a", 1)).await;
    let later = queue(&mut tx, &push("a", 2)).await;
    start(&mut tx, &build).await;
    tx.put_step(build.id, &step("build", None)).await.unwrap();
    assert!(!tx.hold_events(build.id, &"other".parse().unwrap(), 2).await.unwrap());
    assert!(tx.hold_events(build.id, &WorkerName::local(), 2).await.unwrap());

    assert!(tx.finish(build.id, Outcome::Error, Some("Lost."), NOW).await.unwrap());
    assert!(!tx.finish(build.id, Outcome::Passed, None, NOW).await.unwrap());
    assert!(!tx.hold_events(build.id, &WorkerName::local(), 3).await.unwrap());
    assert_eq!(tx.steps(build.id).await.unwrap()[0].outcome, Some(StepOutcome::Error));
    let latest = tx.latest_results(None).await.unwrap().remove(0).build;
    assert_eq!((latest.outcome, latest.reason.as_deref()), (Some(Outcome::Error), Some("Lost.")));
    assert_eq!(tx.due_for_triage().await.unwrap(), [latest]);

    let retry = tx.enqueue_next_attempt(&build, Timestamp::MAX).await.unwrap();
    let queued = tx.queued().await.unwrap();
    assert_eq!((queued[0].id, queued[1].id), (later.id, retry));
    assert_eq!((queued[1].waiting_since, &queued[1].avoid[..]), (NOW, &[WorkerName::local()][..]));
    let queued_at = tx.build(retry).await.unwrap().unwrap().queued_at;
    let expected = Build {
        id: retry,
        number: BuildNumber(3),
        retry_of: Some(build.id),
        attempt: 2,
        queued_at,
        ..build
    };
    assert_eq!(tx.build(retry).await.unwrap(), Some(expected));
}

async fn steps_and_failures_come_back_as_they_were_stored(store: Store) {
    let mut tx = store.write().await.unwrap();
    let build = queue(&mut tx, &push("a", 1)).await.id;
    let finished = Step {
        exit_code: Some(-1),
        counts: Some(Counts { passed: 60_000, failed: 1, skipped: 2 }),
        coverage: diagnose::Coverage { unfinished: true, runs: 2, ..Default::default() },
        flaky: vec!["a :: b".into()],
        notes: vec!["nul \0".into()],
        links: vec![Link { label: "l".into(), url: "u".into() }],
        finished_at: Some(NOW),
        ..step("check", Some(StepOutcome::Failed))
    };
    let failure = failure();
    tx.put_step(build, &step("check", None)).await.unwrap();
    tx.put_step(build, &finished).await.unwrap();
    let found = StepFailure::pending(StepNumber(1), failure.clone());
    tx.add_failure(build, &found).await.unwrap();

    assert_eq!(tx.steps(build).await.unwrap(), [finished]);
    let failure = Failure { excerpt: "nul \u{fffd}".into(), ..failure };
    assert_eq!(tx.failures(build).await.unwrap(), [StepFailure { failure, ..found }]);
}

async fn a_failed_build_keeps_its_slot_for_a_minute_and_every_build_earns_credit(store: Store) {
    let (mut tx, worker) = (store.write().await.unwrap(), WorkerName::local());
    let after = |seconds| NOW + Duration::from_secs(seconds);
    tx.put_worker(&worker, "1", &Facts::default()).await.unwrap();
    let endings =
        [("passes", Some(Outcome::Passed)), ("fails", Some(Outcome::Failed)), ("runs", None)];
    for (builder, outcome) in endings {
        let build = queue(&mut tx, &push(builder, 1)).await;
        start(&mut tx, &build).await;
        if let Some(outcome) = outcome {
            tx.finish(build.id, outcome, None, after(30)).await.unwrap();
        }
    }

    for (seconds, expected) in [(89, &["runs false", "fails true"][..]), (91, &["runs false"])] {
        let occupants = tx.occupants(after(seconds)).await.unwrap();
        let held = occupants.iter().map(|(_, it)| format!("{} {}", it.builder, it.finished));
        assert_eq!(Vec::from_iter(held), expected);
    }
    assert_eq!(tx.credits().await.unwrap()[&worker].0, 20_000);
}

async fn a_build_keeps_the_facts_that_it_ran_with_and_sets_the_usual_time(store: Store) {
    let (name, kernel) = (WorkerName::local(), |kernel: &str, disk| Facts {
        kernel: kernel.into(),
        disk,
        ..Facts::default()
    });
    let mut tx = store.write().await.unwrap();
    let pause = Some(Pause { by: "token admin".into(), reason: Some("New fan".into()) });
    tx.pause(&name, pause.as_ref()).await.unwrap();
    let mut builds = Vec::new();
    for (facts, minutes) in [(kernel("6.1", 9), 8), (kernel("6.1", 8), 8), (kernel("6.2", 7), 12)] {
        tx.put_worker(&name, "1", &facts).await.unwrap();
        let build = queue(&mut tx, &push("a", 1)).await;
        start(&mut tx, &build).await;
        tx.finish(build.id, Outcome::Passed, None, NOW + Duration::from_secs(minutes * 60))
            .await
            .unwrap();
        builds.push(build);
    }
    tx.request_clean(&name, true).await.unwrap();

    assert_eq!(tx.facts_of(builds[1].id).await.unwrap(), Some(kernel("6.1", 0)));
    assert_eq!(tx.facts_of(builds[2].id).await.unwrap(), Some(kernel("6.2", 0)));
    assert_eq!(tx.last_pass(&builds[2]).await.unwrap().unwrap().id, builds[1].id);
    assert_eq!(tx.usual_durations().await.unwrap()["a"], Duration::from_secs(9 * 60));
    let (version, facts) = (Some("1".into()), Some(kernel("6.2", 7)));
    assert_eq!(
        tx.workers().await.unwrap(),
        [StoredWorker { name, version, facts, pause, clean_requested: true }]
    );
}
