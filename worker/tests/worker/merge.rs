//! Merging a pull request into its base.

use protocol::{Action, Checkout, Merge, Plan};

use crate::support::coordinator::{Coordinator, Store};
use crate::support::plan::*;
use crate::support::{Host, Repository};

/// Its last step prints the commit and its parents.
fn merging(repository: &Repository, base: &str, head: &str) -> Plan {
    let merge = Merge { base: base.parse().unwrap(), head_ref: Some("refs/pull/7/head".into()) };
    let origin = git(repository.url(), head);
    let checkout = Checkout {
        dir: place("src"),
        origin,
        repository: None,
        merge: Some(merge),
        revert: Vec::new(),
    };
    plan([step("checkout", Action::Checkout(checkout)), sh("git -C src log -1 --format='%H %P'")])
}

/// The base, and the head of a pull request that forked before it. No branch has the head.
fn diverge(repository: &Repository, ours: &[(&str, &str)], theirs: &[(&str, &str)]) -> [String; 2] {
    repository.commit(&[("a", "1\n2\n3\n4\n5\n"), ("b", "1\n")]);
    repository.git(&["checkout", "--detach"]);
    let head = repository.commit(theirs);
    repository.git(&["update-ref", "refs/pull/7/head", &head]);
    repository.git(&["checkout", "main"]);
    [repository.commit(ours), head]
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_same_pair_gives_the_same_merge_everywhere_and_a_rerun_touches_no_file() {
    let (host, repository) = (Host::new(), Repository::new());
    let [base, head] =
        diverge(&repository, &[("a", "one\n2\n3\n4\n5\n")], &[("a", "1\n2\n3\n4\nfive\n")]);
    let modified = || host.path("src/a").metadata().unwrap().modified().unwrap();

    let merge = host.run(merging(&repository, &base, &head)).await.log(2);
    assert!(merge.ends_with(&format!(" {base} {head}\n")), "{merge}");
    assert_eq!(host.read("src/a"), "one\n2\n3\n4\nfive\n");
    let dates = repository.git(&["log", "-1", "--format=%ct", &base]);
    let dated = host.run(plan([sh("git -C src log -1 --format=%ct%n%at")])).await.log(1);
    assert_eq!(dated, format!("{dates}\n{dates}\n"));

    let before = modified();
    repository.commit(&[("a", "main has moved on")]);
    assert_eq!(host.run(merging(&repository, &base, &head)).await.log(2), merge);
    assert_eq!(modified(), before);
    assert_eq!(Host::new().run(merging(&repository, &base, &head)).await.log(2), merge);
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_first_parent_is_the_base_even_if_one_commit_contains_the_other() {
    let (host, repository) = (Host::new(), Repository::new());
    let (older, newer) = (repository.commit(&[("a", "1")]), repository.commit(&[("a", "2")]));
    for (base, head, expected_parents) in [
        (&older, &newer, format!(" {older} {newer}\n")),
        (&newer, &older, format!(" {newer} {older}\n")),
        (&newer, &newer, format!(" {newer}\n")),
    ] {
        let build = host.run(merging(&repository, base, head)).await;
        assert_eq!(build.log(2)[40..], expected_parents);
        assert_eq!(host.read("src/a"), "2");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_conflict_is_a_failure_that_names_the_files_and_harms_no_later_build() {
    let (host, repository) = (Host::new(), Repository::new());
    let [base, head] = diverge(&repository, &[("a", "x"), ("é", "x")], &[("a", "y"), ("é", "y")]);

    let build = host.run(merging(&repository, &base, &head)).await;

    assert_eq!(build.summary(), "checkout failed, run skipped => failed");
    assert!(build.log(1).ends_with("error: the pull request conflicts with its base in a, é\n"));
    host.run(plan([checkout(repository.url(), &base)])).await.assert_passed();
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_old_server_is_asked_for_the_pull_requests_ref_and_the_users_settings_change_nothing() {
    let (host, repository, coordinator) =
        (Host::new(), Repository::new(), Coordinator::new().await);
    let [base, head] = diverge(&repository, &[("a", "x")], &[("b", "y")]);
    let usual = Host::new().run(merging(&repository, &base, &head)).await.log(2);
    // No ref names the pinned head any more, and this protocol hands out nothing else.
    repository.git(&["checkout", &head]);
    let newer = repository.commit(&[("b", "z")]);
    repository.git(&["update-ref", "refs/pull/7/head", &newer]);
    let settings = repository.path().join(".git/settings");
    crate::support::write(&settings, "[protocol]\nversion=0\n[i18n]\ncommitEncoding=latin1\n");
    let env = [("GIT_CONFIG_GLOBAL", settings.into()), ("PATH", std::env::var_os("PATH").unwrap())];
    let _worker = coordinator.worker(&host).envs(env).spawn().unwrap();
    let (mut link, mut store) = (coordinator.accept().await, Store::default());

    link.start(1, merging(&repository, &base, &head)).await;
    link.serve_until(&mut store, |store| store.has_finished(1)).await;

    assert!(store.record(1).log(1).contains("refs/pull/7/head"));
    assert_eq!(store.record(1).log(2), usual);
}
