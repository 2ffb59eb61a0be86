//! Incidents and reports, which triage writes.

use domain::build::{StepFailure, Verdict};
use domain::incident::{Mark, Point, Symptom};
use domain::pull::PullRequestNumber;
use domain::report::{Destination, Message, ReportState};

use super::*;
use crate::forge::CommentId;

on_both_engines![
    a_symptom_moves_with_the_failures_of_its_own_builder,
    sending_an_old_body_leaves_a_report_due,
];

async fn a_symptom_moves_with_the_failures_of_its_own_builder(store: Store) {
    let mut tx = store.write().await.unwrap();
    let (a, b) = (queue(&mut tx, &push("a", 1)).await, queue(&mut tx, &push("b", 1)).await);
    let (from, mark) = (tx.open_incident(a.id, NOW).await.unwrap(), Mark("k".into()));
    let found = StepFailure::pending(StepNumber(1), failure());
    let mut symptoms = Vec::new();
    for build in [&a, &b] {
        start(&mut tx, build).await;
        tx.put_step(build.id, &step("check", Some(StepOutcome::Failed))).await.unwrap();
        tx.add_failure(build.id, &found).await.unwrap();
        tx.attach((build.id, &found), from, &mark).await.unwrap();
        let point = Point { build: build.id, commit: hash(1) };
        let symptom = Symptom {
            incident: from,
            builder: build.builder.clone(),
            mark: mark.clone(),
            worker: WorkerName::local(),
            last_pass: None,
            first: point.clone(),
            last: point,
            cleared: None,
        };
        tx.put_symptom(&symptom).await.unwrap();
        symptoms.push(symptom);
    }
    tx.execute("UPDATE failures SET verdict = 'new'", &[]).await.unwrap();

    let to = tx.open_incident(b.id, NOW).await.unwrap();
    tx.move_symptom(&symptoms[1], to).await.unwrap();
    assert_eq!(tx.symptoms(from).await.unwrap(), symptoms[..1]);
    assert_eq!(tx.symptoms(to).await.unwrap(), [Symptom { incident: to, ..symptoms[1].clone() }]);
    for (build, incident, verdict) in [(a, from, Verdict::New), (b, to, Verdict::Pending)] {
        let stored = tx.failures(build.id).await.unwrap().remove(0);
        assert_eq!((stored.incident, stored.verdict), (Some(incident), verdict));
    }
}

async fn sending_an_old_body_leaves_a_report_due(store: Store) {
    let (repository, commit, forge) = (&llvm(), &hash(1), &Destination::Forge(llvm()));
    let comment = |body: &str| Message::Postmerge {
        repository: llvm(),
        branch: "main".to_owned(),
        commit: hash(1),
        body: body.to_owned(),
    };
    let next =
        async |tx: &mut Tx| tx.next_due_report(forge, Precedence::ByRank, NOW).await.unwrap();
    let (number, id) = (PullRequestNumber(7), Some(CommentId(1 << 40)));
    let mut tx = store.write().await.unwrap();
    tx.put_report(&comment("one builder"), None, NOW).await.unwrap();
    let old = next(&mut tx).await.unwrap();
    tx.record_lookup(old.id, None).await.unwrap();
    tx.record_lookup(old.id, Some(number)).await.unwrap();
    tx.hold_report(old.id, NOW + std::time::Duration::from_secs(1)).await.unwrap();
    tx.put_report(&comment("two builders"), None, NOW).await.unwrap();
    tx.hasten_reports(forge, NOW).await.unwrap();
    assert!(next(&mut tx).await.is_none() && tx.next_try(forge).await.unwrap() > Some(NOW));
    tx.record_delivery(&old, &Delivery::Sent(id)).await.unwrap();

    let new = next(&mut tx).await.unwrap();
    assert_eq!(new.comment, id);
    assert_eq!(tx.postmerge_bodies(forge, number).await.unwrap(), ["two builders"]);

    let later = Delivery::Later { at: Timestamp::MAX, reason: "down".into() };
    tx.record_delivery(&new, &later).await.unwrap();
    tx.hasten_reports(forge, NOW).await.unwrap();
    let again = next(&mut tx).await.unwrap();
    assert_eq!((again.attempts, again.misses, again.comment), (1, 1, id));

    tx.record_delivery(&again, &Delivery::Sent(id)).await.unwrap();
    tx.put_report(&comment("two builders"), None, NOW).await.unwrap();
    assert_eq!(tx.postmerge_state(repository, commit).await.unwrap(), Some(ReportState::Sent));
    assert_eq!(tx.next_try(forge).await.unwrap(), None);
    let filter = ReportFilter { state: Some(ReportState::Sent), ..ReportFilter::COMMENTS };
    assert_eq!(
        tx.reports(filter, None, 10).await.unwrap(),
        tx.reports_on(repository, commit).await.unwrap()
    );
}
