//! Reverting commits in a checkout.

use protocol::{Action, Checkout, Ending, Merge, Plan};

use crate::support::plan::*;
use crate::support::{Host, Repository};

/// The last step prints the commit and its parents, then any uncommitted changes.
fn create_plan(url: &str, revision: &str, base: Option<&str>, reverted: &[&str]) -> Plan {
    let checkout = Checkout {
        dir: place("src"),
        origin: git(url, revision),
        repository: None,
        merge: base.map(|base| Merge { base: base.parse().unwrap(), head_ref: None }),
        revert: reverted.iter().map(|commit| commit.parse().unwrap()).collect(),
    };
    let inspect = sh("git -C src log -1 --format='%H %P'; git -C src status --porcelain");
    plan([step("checkout", Action::Checkout(checkout)), inspect])
}

#[tokio::test]
#[ignore = "needs git"]
async fn reverts_apply_in_order_and_give_the_same_commit_on_every_host() {
    let (host, repository) = (Host::new(), Repository::new());
    repository.commit(&[("a", "1\n")]);
    let first = repository.commit(&[("a", "2\n")]);
    let second = repository.commit(&[("a", "3\n")]);
    let tip = repository.commit(&[("b", "1\n")]);
    let plan = create_plan(repository.url(), &tip, None, &[&second, &first]);
    let get_mtime = || host.path("src/a").metadata().unwrap().modified().unwrap();

    let output = host.run(plan.clone()).await.log(2);

    assert_eq!([host.read("src/a"), host.read("src/b")], ["1\n", "1\n"]);
    assert_eq!(output[40..], format!(" {second}\n"));
    let mtime = get_mtime();
    assert_eq!(host.run(plan.clone()).await.log(2), output);
    assert_eq!(get_mtime(), mtime);
    assert_eq!(Host::new().run(plan).await.log(2), output);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_conflicting_hunk_keeps_the_checked_out_text_and_other_hunks_are_reverted() {
    let (host, repository) = (Host::new(), Repository::new());
    repository.commit(&[("a", "1\n2\n3\n4\n5\n6\n7\n")]);
    let reverted = repository.commit(&[("a", "one\n2\n3\n4\n5\n6\nseven\n")]);
    let tip = repository.commit(&[("a", "ONE\n2\n3\n4\n5\n6\nseven\n")]);

    // The second revert changes nothing.
    let plan = create_plan(repository.url(), &tip, None, &[&reverted, &reverted]);
    host.run(plan).await.assert_passed();

    assert_eq!(host.read("src/a"), "ONE\n2\n3\n4\n5\n6\n7\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_merge_commit_is_reverted_to_its_first_parent_after_the_pull_request_is_merged() {
    let (host, repository) = (Host::new(), Repository::new());
    let root = repository.commit(&[("a", "1"), ("b", "1"), ("c", "1")]);
    repository.git(&["checkout", "-b", "pull"]);
    let head = repository.commit(&[("c", "2")]);
    repository.git(&["checkout", "-b", "side", &root]);
    repository.commit(&[("b", "2")]);
    repository.git(&["checkout", "main"]);
    repository.commit(&[("a", "2")]);
    repository.git(&["merge", "--no-edit", "side"]);
    let base = repository.git(&["rev-parse", "HEAD"]);

    let build = host.run(create_plan(repository.url(), &head, Some(&base), &[&base])).await;

    assert_eq!(["src/a", "src/b", "src/c"].map(|path| host.read(path)), ["2", "1", "2"]);
    assert_eq!(build.log(2)[40..], format!(" {base} {head}\n"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_inapplicable_revert_is_a_worker_error_and_leaves_the_checkout_unchanged() {
    let (host, repository) = (Host::new(), Repository::new());
    repository.commit(&[("a", "1\n")]);
    let reverted = repository.commit(&[("added", "1\n")]);
    let tip = repository.commit(&[("added", "2\n")]);
    let original = host.run(create_plan(repository.url(), &tip, None, &[])).await.log(2);

    let build = host.run(create_plan(repository.url(), &tip, None, &[&reverted])).await;

    let expected = Ending::Unable(format!("cannot revert {reverted}: conflicts in added"));
    assert_eq!(build.ending(1), expected);
    assert!(!host.path("src/.git/REVERT_HEAD").exists());
    let inspect = sh("git -C src log -1 --format='%H %P'; git -C src status --porcelain");
    assert_eq!(host.run(plan([inspect])).await.log(1), original);
}
