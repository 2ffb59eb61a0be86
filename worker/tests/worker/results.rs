//! The result files that steps write.

use protocol::{Action, OnFailure, Origin, Part, Results, Run, Step, Text, limits};

use crate::support::coordinator::{Coordinator, Store};
use crate::support::plan::*;
use crate::support::{Host, Record};

fn collecting(globs: &[&str], script: &str) -> Run {
    Run { results: globs.iter().copied().map(Text::from).collect(), ..shell(script) }
}

fn test(run: Run) -> Step {
    Step { on_failure: OnFailure::Continue, ..step("test", Action::Run(run)) }
}

fn results(record: &Record, number: usize) -> Results {
    record.steps[number - 1].end.clone().unwrap().results
}

#[tokio::test]
async fn a_failed_step_sends_each_file_once_from_its_folder_and_from_the_workspace() {
    let script =
        "mkdir -p x/y; printf 1 > a.xml; printf 2 > x/y/b.xml; printf 3 > ../c.xml; exit 1";
    let mut run = Run { dir: place("build"), ..collecting(&["*.xml", "build/a.xml"], script) };
    run.results
        .push(Text(vec![Part::Path(place("build")), Part::Literal("/**/*.{xml,json}".into())]));

    let record = Host::new().run(plan([test(run)])).await;

    let files = ["build/a.xml", "c.xml", "build/x/y/b.xml"].map(String::from).into();
    assert_eq!(results(&record, 1), Results { files, notes: Vec::new() });
    assert_eq!(record.steps[0].files, [b"1", b"3", b"2"]);
}

#[tokio::test]
async fn a_file_is_stale_unless_the_step_wrote_it_even_with_the_same_bytes_and_time() {
    let first = sh("echo same | tee old.xml again.xml copied.xml");
    let second = collecting(&["*.xml"], "echo same > again.xml; cp -p old.xml copied.xml");

    let results = results(&Host::new().run(plan([first, test(second)])).await, 2);

    assert_eq!(results.files, ["again.xml", "copied.xml"]);
    assert_eq!(results.notes, ["`old.xml` is left out: it was not written by this step"]);
}

#[tokio::test]
async fn what_cannot_be_collected_is_a_note_and_the_step_still_passes() {
    let script = "mkfifo pipe.xml; touch empty.xml; truncate -s 2G huge.xml; ln -s . loop
        echo private > ../out.txt; ln -s ../out.txt out.txt; ln -s .. up";
    let globs = ["**/*.xml", "none/*", "out.txt", "up/*.txt", "[a"];

    let record = Host::new().run(plan([test(collecting(&globs, script))])).await;

    record.assert_passed();
    let notes = [
        "no file matches `none/*`",
        "`out.txt` leads out of the workspace, where nothing is read",
        "`up/*.txt` leads out of the workspace, where nothing is read",
        "`[a` is not a glob: unclosed character class; missing ']'",
        "cannot collect `empty.xml`: it is empty",
        "cannot collect `huge.xml`: a step's result files may have 1.0 GiB in all",
        "cannot collect `pipe.xml`: it is not a regular file",
    ];
    assert_eq!(results(&record, 1), Results { files: vec![], notes: notes.map(Into::into).into() });
}

#[tokio::test]
async fn files_and_notes_past_their_limits_are_counted() {
    let script = "for n in $(seq 1000 2002); do echo $n > $n.xml; done";
    let nothing = collecting(&["nothing"; 30], "true");

    let record = Host::new().run(plan([test(collecting(&["*.xml"], script)), test(nothing)])).await;

    let Results { files, notes } = results(&record, 1);
    assert_eq!(files.len(), limits::RESULT_FILES);
    assert!(notes[0].starts_with("`2000.xml` and 2 more are left out"), "{notes:?}");
    assert_eq!(results(&record, 2).notes[limits::RESULT_NOTES - 1..], ["and 11 more notes"]);
}

#[tokio::test]
async fn a_linked_working_tree_counts_as_inside() {
    let tree = tempfile::tempdir().unwrap();
    let link = checkout_into("src", Origin::Folder(tree.path().into()));

    let steps = [link, test(collecting(&["**/*.xml"], "echo 1 > src/a.xml"))];

    assert_eq!(results(&Host::new().run(plan(steps)).await, 2).files, ["src/a.xml"]);
}

#[tokio::test]
async fn a_step_that_timed_out_has_results_and_a_cancelled_one_has_none() {
    let (host, script) = (Host::new(), "echo 1 > a.xml; echo ready; sleep 100");
    let step = test(collecting(&["a.xml"], script));
    let impatient = Step { idle_timeout: std::time::Duration::from_secs(1), ..step.clone() };

    assert_eq!(results(&host.run(plan([impatient])).await, 1).files, ["a.xml"]);
    let cancelled = host.run_and_cancel(plan([step]), Some("ready")).await;
    assert_eq!(results(&cancelled, 1), Results::default());
}

#[tokio::test]
async fn a_script_s_large_file_reaches_the_coordinator_after_its_sub_steps() {
    let (host, coordinator, mut store) = (Host::new(), Coordinator::new().await, Store::default());
    let _worker = coordinator.worker(&host).spawn().unwrap();
    let mut link = coordinator.accept().await;
    let script = "echo @@@BUILD_STEP a@@@; head -c 2500000 /dev/urandom > a.xml; echo b > b.xml";

    link.start(1, plan([test(Run { annotated: true, ..collecting(&["*.xml"], script) })])).await;
    link.serve_until(&mut store, |store| store.has_finished(1)).await;

    let written = ["a.xml", "b.xml"].map(|name| std::fs::read(host.path(name)).unwrap());
    assert!(store.record(1).steps[0].files == written);
}

#[tokio::test]
#[ignore = "needs lit"]
async fn lit_is_asked_for_results_and_keeps_the_user_s_options() {
    let host = Host::new();
    let config = "import lit.formats
config.name = 'Suite'
config.suffixes = ['.txt']
config.test_format = lit.formats.ShTest()
";
    host.write("suite/lit.cfg", config);
    host.write("suite/wanted.txt", "RUN: false\n");
    host.write("suite/other.txt", "RUN: true\n");
    let lit = |command: &str, options: &str| {
        let env = [("LIT_OPTS".into(), options.into())].into();
        test(Run { lit_results: true, env, ..shell(command) })
    };
    let steps = [lit("lit suite", "--filter wanted"), lit("true", ""), lit("lit suite", "-o mine")];

    let record = host.run(plan(steps)).await;

    assert_eq!(results(&record, 1).files, ["lit.json"], "{}", record.log(1));
    let json = String::from_utf8_lossy(&record.steps[0].files[0]);
    assert!(json.contains("Suite :: wanted.txt") && !json.contains("other.txt"), "{json}");
    assert_eq!(results(&record, 2), Results::default());
    assert!(host.read("mine").contains("other.txt"));
}
