//! What intake keeps in the store, and asks of it.

use protocol::Outcome;

use super::*;

on_both_engines![
    a_pipeline_finds_its_upstream_and_what_a_push_supersedes,
    intake_remembers_tags_and_schedules,
];

async fn a_pipeline_finds_its_upstream_and_what_a_push_supersedes(store: Store) {
    let mut tx = store.write().await.unwrap();
    let passed = queue(&mut tx, &push("compile", 1)).await;
    tx.finish(passed.id, Outcome::Passed, None, NOW).await.unwrap();
    assert_eq!(tx.due_for_pipeline().await.unwrap()[0].id, passed.id);
    tx.end_pipeline(&[passed.id]).await.unwrap();
    assert_eq!(tx.due_for_pipeline().await.unwrap(), []);

    let (compile, test) =
        (queue(&mut tx, &push("compile", 2)).await, queue(&mut tx, &push("test", 2)).await);
    assert_eq!(
        tx.recent_builds(&compile.builder, &llvm(), Some("main"), 1).await.unwrap(),
        std::slice::from_ref(&compile)
    );
    assert_eq!(tx.passes_unanswered(&compile, &test.builder).await.unwrap(), 0);
    assert_eq!(tx.passes_unanswered(&compile, &"new".parse().unwrap()).await.unwrap(), 1);
    assert_eq!(tx.newest_push(&push("compile", 3)).await.unwrap(), Some(hash(2)));
    assert_eq!(
        tx.superseded_by(&push("compile", 3), &test.builder).await.unwrap(),
        std::slice::from_ref(&test)
    );

    tx.set_blocked(test.id, Some(compile.builder.clone())).await.unwrap();
    assert_eq!(tx.blocked_builds(&test.builder).await.unwrap(), std::slice::from_ref(&test));
    assert!(tx.has_batch(&push("compile", 3)).await.unwrap());
    assert!(
        !tx.advance_batch(&push("compile", 3)).await.unwrap(),
        "a build waits for this very commit"
    );

    start(&mut tx, &compile).await;
    tx.unstart(compile.id, NOW).await.unwrap();
    assert_eq!(tx.builds_of(&llvm(), &hash(2)).await.unwrap(), [compile, test]);
}

async fn intake_remembers_tags_and_schedules(store: Store) {
    let mut tx = store.write().await.unwrap();
    assert_eq!(tx.tags(&llvm()).await.unwrap(), None);
    tx.watch_tags(&llvm()).await.unwrap();
    tx.move_tag(&llvm(), "v1", &hash(1)).await.unwrap();
    tx.move_tag(&llvm(), "v1", &hash(2)).await.unwrap();
    assert_eq!(tx.tags(&llvm()).await.unwrap(), Some([("v1".into(), hash(2))].into()));

    let yaml = "
        repositories: {r: {url: /r}}
        builders: {b: {triggers: {cron: {at: '0 3 * * *'}}, steps: [{run: x}]}}";
    let builder = &domain::config::from_text(yaml).unwrap().builders[0];
    let cron = &builder.triggers.cron[0];
    tx.set_cron_time(&builder.name, cron, Timestamp::UNIX_EPOCH).await.unwrap();
    tx.set_cron_time(&builder.name, cron, NOW).await.unwrap();
    assert_eq!(tx.cron_time(&builder.name, cron).await.unwrap(), Some(NOW));
}
