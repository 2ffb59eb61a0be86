//! A transaction is whole or absent, however it ends.

use super::*;

on_both_engines![
    a_dropped_transaction_changes_nothing,
    a_write_that_is_given_up_at_any_point_is_whole_or_absent,
];

async fn a_dropped_transaction_changes_nothing(store: Store) {
    let mut tx = store.write().await.unwrap();
    tx.move_branch(&llvm(), "main", &hash(1)).await.unwrap();
    tx.move_branch(&llvm(), "main", &hash(2)).await.unwrap();
    tx.commit().await.unwrap();

    let mut tx = store.write_replayable().await.unwrap();
    tx.forget_branch(&llvm(), "main").await.unwrap();
    drop(tx);

    assert_eq!(
        store.write().await.unwrap().branches(&llvm()).await.unwrap(),
        [("main".into(), hash(2))].into()
    );
}

/// As when an HTTP client hangs up.
async fn a_write_that_is_given_up_at_any_point_is_whole_or_absent(store: Store) {
    let add_two = async |fail: bool| {
        let mut tx = store.write().await.unwrap();
        for _ in 0..2 {
            queue(&mut tx, &push("a", 1)).await;
        }
        if fail {
            tx.execute("INSERT INTO tags (name) VALUES (NULL)", &[]).await.unwrap_err();
        } else {
            tx.commit().await.unwrap();
        }
    };
    let queued = async || store.read().await.unwrap().queued().await.unwrap().len();
    for fail in [false, true] {
        for polls in 0.. {
            let (mut write, mut left) = (Box::pin(add_two(fail)), polls);
            let ended = std::future::poll_fn(move |context| {
                let poll = write.as_mut().poll(context).map(|()| true);
                left -= 1;
                if left < 0 && poll.is_pending() { false.into() } else { poll }
            });
            let has_ended = ended.await;
            let before = queued().await;
            add_two(false).await;
            let after = queued().await;
            assert!(after % 2 == 0 && after >= before + 2, "{before}, then {after}");
            if has_ended {
                break;
            }
        }
    }
}
