//! When build folders are removed.

use protocol::{Action, Clean, CleanWhen, Plan, Step};

use crate::support::plan::*;
use crate::support::{Host, Repository};

/// Says whether it finds the work of an earlier build, and what a script would be told.
fn build() -> Step {
    annotated(
        r#"[ -d build ] && printf warm || printf cold; printf "$BUILDBOT_CLOBBER"; mkdir -p build"#,
    )
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_tree_is_stale_when_a_matching_file_differs_from_what_it_last_built() {
    let (host, repository) = (Host::new(), Repository::new());
    let first = repository.commit(&[("CMakeLists.txt", "1"), ("a.c", "1")]);
    let code = repository.commit(&[("a.c", "2")]);
    repository.commit(&[("deep/down/x.cmake", "1")]);
    let after_cmake = repository.commit(&[("a.c", "3")]);
    let top = repository.commit(&[("CMakeLists.txt", "2")]);

    for (commit, expected) in [
        (&first, "cold"),
        (&first, "warm"),
        (&code, "warm"),
        (&after_cmake, "cold1"),
        (&top, "cold1"),
        (&top, "warm"),
        (&first, "cold1"),
    ] {
        let steps = [checkout(repository.url(), commit), clean(stale(), "build"), build()];
        let record = host.run(plan(steps)).await;

        assert_eq!(record.last_log(), expected);
        assert_eq!(record.summary().contains("clean passed"), expected == "cold1");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_matching_file_in_a_submodule_counts_too() {
    let (host, parent, child) = (Host::new(), Repository::new(), Repository::new());
    child.commit(&[]);
    parent.git(&["submodule", "add", child.url(), "a lib"]);

    for (file, expected) in [("a.c", "cold"), ("b.c", "warm"), ("CMakeLists.txt", "cold1")] {
        child.commit(&[(file, "")]);
        parent.git(&["-C", "a lib", "pull"]);
        let checkout = with_submodules(parent.url(), &parent.commit(&[]));

        let record = host.run(plan([checkout, clean(stale(), "build"), build()])).await;

        assert_eq!(record.last_log(), expected);
    }
}

#[tokio::test]
async fn another_recipe_or_a_cancel_makes_a_tree_stale_but_a_failure_does_not() {
    let host = Host::new();
    let steps = |last: &str| plan([clean(stale(), "build"), build(), sh(last)]);
    let other_recipe = || Plan { recipe: "second".into(), ..steps("true") };

    host.run(steps("false")).await;
    assert_eq!(host.run_and_cancel(steps("echo go; sleep 100"), Some("go")).await.log(1), "warm");
    assert_eq!(host.run(steps("true")).await.log(2), "cold1");
    assert_eq!(host.run(other_recipe()).await.log(2), "cold1");
    assert_eq!(host.run(other_recipe()).await.log(1), "warm");
}

#[tokio::test]
async fn a_later_stage_that_a_halt_left_stale_is_cleaned_by_the_next_build() {
    let host = Host::new();
    let two_stages = |recipe: &str, first: &str| Plan {
        recipe: recipe.into(),
        ..plan([clean(stale(), "one"), sh(first), clean(stale(), "two"), sh("ls; mkdir -p two")])
    };

    host.run(two_stages("old", "mkdir one")).await.assert_passed();
    let halted = host.run(two_stages("new", "mkdir one; false")).await;
    let next = host.run(two_stages("new", "true")).await;

    assert_eq!(halted.summary(), "clean passed, run failed, run skipped => failed");
    assert_eq!(next.summary(), "run passed, clean passed, run passed => passed");
    assert_eq!([next.log(2), next.log(3)], ["Removing two\n", "one\n"]);
}

#[tokio::test]
async fn a_clean_with_nothing_to_remove_shows_no_step() {
    let record = Host::new().run(plan([clean(CleanWhen::Always, "build"), build()])).await;

    assert_eq!(record.summary(), "script passed => passed");
    assert_eq!(record.log(1), "cold1");
}

#[tokio::test]
#[ignore = "needs git"]
async fn cleaning_removes_untracked_files_and_spares_every_checkout() {
    let (host, repository) = (Host::new(), Repository::new());
    let commit = repository.commit(&[("a", "1"), (".gitignore", "*.o")]);
    let steps = |last: &str| {
        let checkouts = [".", "src/inner", "build/tools"];
        let checkouts = checkouts.map(|dir| checkout_into(dir, git(repository.url(), &commit)));
        plan(checkouts.into_iter().chain([clean(CleanWhen::Always, "build"), sh(last)]))
    };

    host.run(steps("touch new a.o src/inner/a.o build/old")).await.assert_passed();
    let record = host.run(steps("find . -name '.git*' -prune -o -type f -print | sort")).await;

    assert_eq!(record.last_log(), "./a\n./build/tools/a\n./src/inner/a\n", "{}", record.log(4));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_rerun_cleans_nothing_while_its_tree_is_there() {
    let (host, repository) = (Host::new(), Repository::new());
    let (first, second) = (repository.commit(&[("a.c", "1")]), repository.commit(&[("a.c", "2")]));
    let two_stages = |commit: &str, rerun| {
        let first = [checkout(repository.url(), commit), clean(CleanWhen::Always, "one")];
        let second = [clean(CleanWhen::Always, "build"), build()];
        Plan { rerun, ..plan(first.into_iter().chain(second)) }
    };
    let says = async |plan| host.run(plan).await.last_log();

    assert_eq!(says(two_stages(&first, true)).await, "cold1");
    assert_eq!(says(two_stages(&first, true)).await, "warm");
    assert_eq!(says(two_stages(&first, false)).await, "cold1");
    assert_eq!(says(two_stages(&second, true)).await, "cold1");
    assert_eq!(says(Plan { recipe: "second".into(), ..two_stages(&second, true) }).await, "cold1");

    // The second stage's folder is still that of the other commit.
    let mut first_stage = two_stages(&first, false);
    first_stage.steps.truncate(2);
    host.run(first_stage).await;
    assert_eq!(says(two_stages(&first, true)).await, "cold");

    let mut interrupted = two_stages(&first, true);
    interrupted.steps.push(sh("echo started; sleep 100"));
    host.run_and_cancel(interrupted, Some("started")).await;
    assert_eq!(says(two_stages(&first, true)).await, "cold1");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_rerun_takes_the_copy_of_the_workspace_that_holds_its_tree() {
    let (host, repository) = (Host::new(), Repository::new());
    let commits = [repository.commit(&[("a.c", "1")]), repository.commit(&[("a.c", "2")])];
    let building = |commit: &str, script, rerun| Plan {
        rerun,
        ..plan([checkout(repository.url(), commit), sh(script)])
    };
    let meet = "touch here; until [ -e ../builder/here -a -e ../builder@2/here ]; do sleep 0.01; done; pwd";
    let [one, other] = commits.each_ref().map(|commit| host.run(building(commit, meet, false)));
    let (one, other) = tokio::join!(one, other);

    for (commit, first) in commits.iter().zip([one, other]) {
        assert_eq!(host.run(building(commit, "pwd", true)).await.last_log(), first.last_log());
    }
}

#[tokio::test]
async fn started_clean_is_reported_for_a_new_or_cleaned_workspace() {
    let host = Host::new();
    let stage_clean = Action::Clean(Clean {
        when: CleanWhen::Always,
        dirs: vec![place("stage2")],
        checkouts: false,
        nested_checkouts: Vec::new(),
    });
    let cases = [
        (plan([clean(stale(), "build"), build()]), true),
        (plan([clean(stale(), "build"), build()]), false),
        (plan([clean(CleanWhen::Always, "build"), build()]), true),
        (Plan { recipe: "second".into(), ..plan([clean(stale(), "build"), build()]) }, true),
        (plan([build(), step("clean", stage_clean)]), false),
        (plan([sh("false"), clean(CleanWhen::Always, "build")]), false),
    ];
    for (index, (plan, expected)) in cases.into_iter().enumerate() {
        assert_eq!(host.run(plan).await.started_clean, Some(expected), "case {index}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn cleaning_the_workspace_root_preserves_the_checkout() {
    let (host, repository) = (Host::new(), Repository::new());
    let commit = repository.commit(&[("a.c", "1")]);
    let script = "ls -d * src/*; touch CMakeCache.txt";
    let create_plan =
        || plan([checkout(repository.url(), &commit), clean(CleanWhen::Always, "."), sh(script)]);

    host.run(create_plan()).await.assert_passed();

    assert_eq!(host.run(create_plan()).await.last_log(), "src\nsrc/a.c\n");
}
