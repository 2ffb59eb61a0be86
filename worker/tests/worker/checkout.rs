//! Getting the source, and getting over damage to it.

use std::fs;
use std::path::{Path, PathBuf};

use protocol::{Action, CleanWhen, Origin, Plan, Run};

use crate::support::plan::*;
use crate::support::{Host, Repository, write};

fn mirror(host: &Host) -> PathBuf {
    let entries = fs::read_dir(host.dir.join(".buildwright/mirrors")).unwrap();
    let mirrors: Vec<_> = entries.map(|it| it.unwrap().path()).filter(|it| it.is_dir()).collect();
    assert_eq!(mirrors.len(), 1);
    mirrors[0].clone()
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_checkout_changes_only_the_tracked_files_that_differ() {
    let (host, repository) = (Host::new(), Repository::new());
    let first =
        repository.commit(&[("same", "1"), ("changed", "1"), ("edited", "1"), ("gone", "1")]);
    repository.git(&["rm", "gone"]);
    let second = repository.commit(&[("changed", "2")]);
    let modified = || host.path("src/same").metadata().unwrap().modified().unwrap();

    host.run(plan([checkout(repository.url(), &first)])).await.assert_passed();
    let before = modified();
    host.write("src/edited", "by a step");
    host.write("src/untracked", "stays");
    let head = sh("cd src; git rev-parse HEAD; git branch --show-current; git status --short");
    let build = host.run(plan([checkout(repository.url(), &second), head])).await;

    assert_eq!(build.log(2), format!("{second}\n?? untracked\n"));
    assert_eq!(modified(), before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_commit_in_the_mirror_serves_every_workspace_without_the_remote() {
    let (host, repository) = (Host::new(), Repository::new());
    let (url, commit) = (repository.url().to_owned(), repository.commit(&[("a", "1")]));
    let builds = ["one", "two", "three"]
        .map(|name| host.run(Plan { workspace: place(name), ..plan([checkout(&url, &commit)]) }));
    futures_util::future::join_all(builds).await.iter().for_each(|build| build.assert_passed());

    drop(repository);
    let unreachable = host.run(plan([checkout(&url, "main"), sh("true")])).await;
    host.run(plan([checkout(&url, &commit)])).await.assert_passed();

    assert_eq!(unreachable.summary(), "checkout error, run skipped => error");
    assert_eq!(
        unreachable.reason(1),
        format!("cannot check out main of {url}: '{url}' does not appear to be a git repository")
    );
    assert_eq!(host.read("src/a"), "1");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_ref_is_looked_up_afresh_even_after_a_force_push() {
    let (host, repository) = (Host::new(), Repository::new());
    let first = repository.commit(&[("a", "1")]);
    repository.git(&["tag", "--annotate", "--message=v1", "v1"]);
    for (revision, pushed, expected) in [("main", "2", "2"), ("main", "3", "3"), ("v1", "4", "1")] {
        repository.git(&["reset", "--hard", &first]);
        repository.commit(&[("a", pushed)]);

        host.run(plan([checkout(repository.url(), revision)])).await.assert_passed();

        assert_eq!(host.read("src/a"), expected);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_remote_with_a_shallow_history_works() {
    let (host, repository) = (Host::new(), Repository::new());
    repository.commit(&[("a", "1")]);
    let commit = repository.commit(&[("a", "2")]);
    repository.git(&["clone", "--depth=1", "--no-local", ".", "shallow"]);
    let url = format!("file://{}/shallow", repository.url());

    let build = host.run(plan([checkout(&url, &commit), sh("git -C src log --format=%H")])).await;

    assert_eq!(build.log(2), format!("{commit}\n"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn stale_locks_and_broken_repositories_heal() {
    fn spoil_objects(mirror: &Path, spoil: fn(&Path)) {
        let folders = fs::read_dir(mirror.join("objects")).unwrap().map(|it| it.unwrap().path());
        folders.flat_map(|it| fs::read_dir(it).unwrap()).for_each(|it| spoil(&it.unwrap().path()));
    }
    let damages: [fn(&Path, &Path); 8] = [
        |checkout, _| write(&checkout.join(".git/index.lock"), ""),
        |checkout, _| write(&checkout.join(".git/index"), "garbage"),
        |checkout, _| write(&checkout.join(".git/HEAD"), "garbage"),
        |checkout, _| fs::remove_dir_all(checkout.join(".git")).unwrap(),
        |_, mirror| {
            let reference = fs::read_dir(mirror.join("refs/checkouts")).unwrap().next().unwrap();
            write(&reference.unwrap().path().with_extension("lock"), "");
        },
        |_, mirror| write(&mirror.join("config"), "[garbage"),
        |_, mirror| spoil_objects(mirror, |object| fs::remove_file(object).unwrap()),
        |_, mirror| {
            spoil_objects(mirror, |object| {
                fs::remove_file(object).unwrap();
                write(object, "garbage");
            });
        },
    ];
    let repository = Repository::new();
    let first = repository.commit(&[("a", "1"), ("same", "1"), ("gone", "1")]);
    repository.git(&["rm", "gone"]);
    let second = repository.commit(&[("a", "2")]);

    let heal = async |damage: fn(&Path, &Path)| {
        let host = Host::new();
        host.run(plan([checkout(repository.url(), &first)])).await.assert_passed();
        damage(&host.path("src"), &mirror(&host));

        let check = sh("cd src; git status --short; git diff HEAD; cat a same");
        let build = host.run(plan([checkout(repository.url(), &second), check])).await;

        build.assert_passed();
        assert_eq!(build.log(2), "21", "{}", build.log(1));
    };
    futures_util::future::join_all(damages.map(heal)).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_mirror_that_lost_a_file_of_a_commit_it_has_is_fetched_anew() {
    let (host, repository) = (Host::new(), Repository::new());
    let commit = repository.commit(&[("a", "1")]);
    let blob = repository.git(&["rev-parse", "HEAD:a"]);
    host.run(plan([checkout(repository.url(), &commit), sh("rm src/a")])).await.assert_passed();
    fs::remove_file(mirror(&host).join("objects").join(&blob[..2]).join(&blob[2..])).unwrap();

    host.run(plan([checkout(repository.url(), &commit)])).await.assert_passed();

    assert_eq!(host.read("src/a"), "1");
}

#[tokio::test]
#[ignore = "needs git"]
async fn submodules_follow_their_parent_and_heal() {
    let (host, parent, child, grandchild) =
        (Host::new(), Repository::new(), Repository::new(), Repository::new());
    grandchild.commit(&[("deep", "1")]);
    child.git(&["submodule", "add", grandchild.url(), "inner"]);
    child.commit(&[("a", "1")]);
    let sibling = format!("../{}", child.path().file_name().unwrap().display());
    parent.git(&["submodule", "add", "--", &sibling, "lib"]);
    let first = parent.commit(&[]);
    child.commit(&[("a", "2")]);
    parent.git(&["-C", "lib", "pull"]);
    let second = parent.commit(&[]);

    host.run(plan([with_submodules(parent.url(), &first)])).await.assert_passed();
    assert_eq!([host.read("src/lib/a"), host.read("src/lib/inner/deep")], ["1", "1"]);

    host.write("src/lib/inner/litter", "");
    host.write("src/.git/modules/lib/index.lock", "");
    let steps = [with_submodules(parent.url(), &second), clean(CleanWhen::Always, "build")];
    host.run(plan(steps)).await.assert_passed();
    assert_eq!(host.read("src/lib/a"), "2");
    assert!(!host.path("src/lib/inner/litter").exists());

    host.write("src/.git/modules/lib/HEAD", "garbage");
    host.run(plan([with_submodules(parent.url(), &first)])).await.assert_passed();
    assert_eq!(host.read("src/lib/a"), "1");
}

#[tokio::test]
#[ignore = "needs git"]
async fn neither_an_address_nor_a_revision_is_taken_as_an_option() {
    let (host, repository) = (Host::new(), Repository::new());
    repository.commit(&[]);

    let by_revision = host.run(plan([checkout(repository.url(), "--all")])).await;
    let by_address = host.run(plan([checkout("--all", "main")])).await;

    assert!(by_revision.reason(1).ends_with("neither a commit nor the name of a ref"));
    assert!(by_address.reason(1).ends_with("/--all' does not appear to be a git repository"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_remote_that_wants_a_password_is_an_error_that_shows_no_credentials() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let answer = b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm=\"x\"\r\n\r\n";
            let _ = (stream.read(&mut [0; 4096]).await, stream.write_all(answer).await);
        }
    });

    let url = format!("http://s3cret@{address}/a.git");
    let build = Host::new().run(plan([checkout(&url, "main")])).await;

    let told = build.reason(1) + &build.log(1);
    assert!(told.contains("could not read Password") && !told.contains("s3cret"), "{told}");
}

#[tokio::test]
#[ignore = "needs git"]
async fn somebodys_own_tree_is_linked_and_never_changed() {
    let (host, own) = (Host::new(), Repository::new());
    let commit = own.commit(&[("a", "committed")]);
    write(&own.path().join("a"), "edited");
    write(&own.path().join("build/mine"), "");
    let link = || checkout_into("src", Origin::Folder(own.path().into()));
    let status = own.git(&["status", "--short", "--branch"]);

    let cleans = [".", "src", "src/build"].map(|dir| clean(CleanWhen::Always, dir));
    let read = host.run(plan([link()].into_iter().chain(cleans).chain([sh("cat src/a")]))).await;
    assert_eq!(read.last_log(), "edited");

    for intruder in [
        vec![link(), step("run", Action::Run(Run { dir: place("src/new"), ..shell("true") }))],
        vec![link(), checkout_into("src/new", git(own.url(), &commit))],
        vec![checkout_into("src/new", git(own.url(), &commit))],
        vec![clean(CleanWhen::Always, "src/build")],
    ] {
        assert!(host.run(plan(intruder)).await.summary().ends_with("error => error"));
    }
    host.run(plan([checkout(own.url(), &commit)])).await.assert_passed();

    assert_eq!(host.read("src/a"), "committed");
    assert_eq!(own.git(&["status", "--short", "--branch"]), status);
    assert!(!own.path().join("new").exists());
}
