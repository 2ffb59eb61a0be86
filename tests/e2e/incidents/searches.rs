//! How searches end.

use nix::sys::signal::{SIGKILL, SIGTERM};
use serde_json::json;

use super::*;
use crate::support::project;
use crate::support::suite::{PASSES, fails};

#[tokio::test]
#[ignore = "needs git, cc, cmake, ninja and lit"]
async fn one_bad_commit_in_12_is_found_past_an_unbuildable_one_and_a_restart_for_two_builders() {
    let yaml = "builders:
        b: {triggers: {push: main}, steps: [configure, build, {check: check-all}]}
        slow: {triggers: {push: main}, priority: -1, steps: [configure, build, {check: check-all}]}";
    let mut farm = Site::with_files(project::FILES)
        .serve(&format!("workers: {{w: {{token_sha256: $TOKEN(w)}}}}\n{yaml}"))
        .await;
    let _worker = farm.worker("w").await;
    farm.built("slow", &farm.site.first_commit).await;
    farm.built("b", &farm.site.first_commit).await;

    let (source, wrong) = ("lib/adder.c", project::with_wrong_sum());
    let changes =
        [(5, (source, "int main(")), (6, (source, project::SOURCE)), (8, (source, &*wrong))];
    let commits = batch(&farm, 12, &changes);
    farm.until("incidents", |list| {
        (list["incidents"][0]["probe_count"].as_u64()? >= 2).then_some(())
    })
    .await;
    farm.crash_coordinator().await;

    incident(&farm, 1, "culprit", &commits[8]).await;
    let slow = farm.finished(farm.newest("slow", &commits[11]).await["id"].as_i64().unwrap()).await;
    let found = incident(&farm, 1, "state", "open").await;
    assert_eq!((&found["builders"], &found["suspect_count"]), (&json!(["b", "slow"]), &json!(12)));
    assert!(farm.probes_of(&slow).await.is_empty(), "a builder that joins does not search");
    let showing = |commit: &str| {
        let mut probes = items(&found["probes"]).iter();
        probes.find(|it| it["commit"] == commit).map(|it| it["showing"].clone())
    };
    assert_eq!(
        [showing(&commits[7]), showing(&commits[8])],
        [Some(json!("passed")), Some(json!("failed"))]
    );
    assert!(items(&found["probes"]).len() <= 12, "{found}");

    let [(target, body)] = &comments(&farm).await[..] else { panic!("one comment") };
    assert_eq!(*target, commits[8]);
    for wanted in ["`b`", "`slow`", "sum.test", "12 commits", "incidents/1"] {
        assert!(body.contains(wanted), "{wanted} in {body}");
    }
    assert_eq!(items(&farm.get("incidents").await["incidents"]).len(), 1);
    assert_eq!(farm.get("builders").await["builders"][0]["latest"]["cause"], "push");
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn two_culprits_in_one_range_and_a_later_break_on_the_red_builder_are_each_found() {
    let site = Site::with_suite(&[]);
    let yaml = one_builder(&site, LIT);
    let farm = green(site, &yaml).await;
    let (a, b, c) = (fails("a is off"), fails("b is off"), fails("c is off"));

    let commits = batch(&farm, 3, &[(0, ("test/a.test", &a)), (2, ("test/b.test", &b))]);
    let mut culprits = Vec::new();
    for id in [1, 2] {
        culprits.push(text(&incident(&farm, id, "outcome", "culprit").await["culprit"]).to_owned());
    }
    culprits.sort_by_key(|culprit| commits.iter().position(|it| it == culprit));
    assert_eq!(culprits, [&*commits[0], &commits[2]]);

    let later = farm.land("Break a new test", &[("test/c.test", &c)]);
    incident(&farm, 3, "culprit", &later).await;
    let expected = ["a.test: already_broken", "b.test: already_broken", "c.test: new"];
    assert_eq!(farm.verdicts(&farm.newest("b", &later).await).await, expected);
    for (target, body) in comments(&farm).await {
        let own = [&commits[0], &commits[2], &later].iter().position(|it| **it == target).unwrap();
        assert_eq!(
            ["a is off", "b is off", "c is off"].map(|it| body.contains(it)),
            [0, 1, 2].map(|it| it == own)
        );
    }

    farm.land("Fix one", &[("test/c.test", PASSES)]);
    incident(&farm, 3, "state", "closed").await;
    assert_eq!(items(&farm.get("incidents?open=true").await["incidents"]).len(), 2);
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_flake_and_a_changed_machine_blame_no_author() {
    let site = Site::with_suite(&[]);
    let yaml = one_builder(&site, LIT);
    let farm = green(site, &yaml).await;

    farm.site.load("dice", "F");
    let unlucky = batch(&farm, 3, &[]).remove(2);
    assert_eq!(incident(&farm, 1, "outcome", "flaky").await["state"], "closed");
    assert_eq!(farm.verdicts(&farm.newest("b", &unlucky).await).await, ["dice.test: flaky"]);

    farm.built("b", &farm.land("Pass again", &[])).await;
    farm.site.load("dice", &"F".repeat(100));
    let innocent = batch(&farm, 2, &[]).remove(1);
    let found = incident(&farm, 2, "outcome", "machine").await;
    assert!(text(&found["reason"]).contains("passed before"), "{found}");
    assert_eq!(farm.verdicts(&farm.newest("b", &innocent).await).await, ["dice.test: machine"]);

    let later = farm.built("b", &farm.land("Still innocent", &[])).await;
    assert_eq!(
        (&later["failures"][0]["verdict"], &later["failures"][0]["incident"]),
        (&json!("machine"), &json!(2))
    );
    farm.site.load("dice", "");
    farm.land("After the repair", &[]);
    incident(&farm, 2, "state", "closed").await;
    assert!(comments(&farm).await.is_empty());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_changed_machine_is_told_with_the_facts_that_changed() {
    let site = Site::with_files(&[(
        "build.sh",
        "[ \"$(ccache)\" != 'ccache version 5.0' ] || { echo 'error: stale cache'; exit 1; }",
    )]);
    let yaml =
        format!("workers: {{w: {{token_sha256: $TOKEN(w)}}}}\n{}", one_builder(&site, SCRIPT));
    let farm = site.serve(&yaml).await;
    let with_ccache = |version: &str| {
        let (tools, program) = (farm.site.dir().join("bin"), farm.site.dir().join("bin/ccache"));
        std::fs::create_dir_all(&tools).unwrap();
        std::fs::write(&program, format!("#!/bin/sh\necho ccache version {version}\n")).unwrap();
        std::fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        let mut command = farm.worker_command("w", &farm.url);
        command.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
        crate::support::program::Program::spawn(command)
    };
    let mut worker = with_ccache("4.8");
    assert_eq!(farm.built("b", &farm.site.first_commit).await["outcome"], "passed");
    worker.stop(SIGTERM).await;
    farm.worker_is("w", "offline").await;

    // The very commit that passed is built again.
    let _worker = with_ccache("5.0");
    farm.start("b").await;
    let reason = incident(&farm, 1, "outcome", "machine").await["reason"].take();
    assert!(text(&reason).contains("ccache from 4.8 to 5.0"), "{reason}");
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_a_filter_skipped_is_a_suspect_and_a_commit_that_cannot_be_tested_hides_its_neighbour()
{
    let site = Site::with_files(&[GOOD, ("test.sh", "true")]);
    let yaml = "builders: {b: {triggers: {push: main, paths: [build.sh, '*.c']},
                               steps: [{name: build, run: sh build.sh}, {name: test, run: sh test.sh}]}}";
    let farm = green(site, yaml).await;
    let failing = ("test.sh", "echo 'error: the sum is wrong'; exit 1");

    let skipped = farm.land("Break the test", &[failing]);
    farm.land("Innocent", &[("a.c", "")]);
    incident(&farm, 1, "culprit", &skipped).await;

    farm.land("Fix", &[("test.sh", "true"), ("a.c", "2")]);
    incident(&farm, 1, "state", "closed").await;
    let commits = batch(&farm, 4, &[(1, BAD), (2, GOOD), (2, failing), (3, ("a.c", "3"))]);
    let hidden = incident(&farm, 2, "outcome", "inconclusive").await;
    let remaining =
        items(&hidden["suspects"]).iter().filter(|it| it["probability"].as_f64() > Some(0.01));
    assert_eq!(Vec::from_iter(remaining.map(|it| text(&it["hash"]))), [&commits[1], &commits[2]]);
    assert_eq!(accused(&farm).await, [skipped]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn no_pass_a_new_recipe_and_a_spent_budget_are_inconclusive() {
    let site = Site::with_files(&[BAD]);
    let yaml = one_builder(&site, &format!("probes: {{max_runs: 3}}, {SCRIPT}"));
    let farm = site.serve_with_worker(&yaml).await;
    assert_eq!(incident(&farm, 1, "outcome", "inconclusive").await["probe_count"], 0);

    farm.built("b", &farm.land("Fix", &[GOOD])).await;
    batch(&farm, 40, &[(17, BAD)]);
    let spent = incident(&farm, 2, "outcome", "inconclusive").await;
    assert_eq!(spent["probe_count"], 3);

    farm.land("Fix", &[GOOD]);
    incident(&farm, 2, "state", "closed").await;
    let strict = "'sh build.sh; echo a.c:1:1: error: too strict; false'";
    farm.reconfigure(&yaml.replace("sh build.sh", strict).replace("max_runs: 3", "max_runs: 9"))
        .await;
    farm.land("Innocent", &[("a.c", "")]);
    let changed = incident(&farm, 3, "outcome", "inconclusive").await;
    assert!(text(&changed["reason"]).contains("recipe"), "{changed}");
    assert!(comments(&farm).await.is_empty());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_force_push_and_a_worker_that_leaves_end_the_search() {
    let site = Site::with_files(&[GOOD]);
    let held = "steps: [{run: '[ $BUILDWRIGHT_CAUSE != probe ] || $GATE; sh build.sh'}]";
    let yaml = format!(
        "server: {{worker_timeout: 2s}}\nworkers: {{w: {{token_sha256: $TOKEN(w)}}}}\n{}",
        one_builder(&site, held)
    );
    let farm = site.serve(&yaml).await;
    let mut worker = farm.worker("w").await;
    farm.built("b", &farm.site.first_commit).await;
    let probing = async |id| {
        incident(&farm, id, "state", "searching").await;
        let runs = |it: &Value| (it["probes"][0]["state"] == "running").then_some(());
        farm.until(&format!("incidents/{id}"), runs).await;
    };

    batch(&farm, 3, &[(1, BAD)]);
    probing(1).await;
    farm.site.repo.git(&["reset", "--quiet", "--hard", &farm.site.first_commit]);
    let rewritten = farm.land("Start over", &[("NEWS", "")]);
    let ended = incident(&farm, 1, "state", "closed").await;
    assert!(
        ended["outcome"] == "inconclusive" && text(&ended["reason"]).contains("rewritten"),
        "{ended}"
    );
    assert_eq!(farm.built("b", &rewritten).await["outcome"], "passed");

    batch(&farm, 3, &[(1, BAD)]);
    probing(2).await;
    worker.stop(SIGKILL).await;
    let left = incident(&farm, 2, "outcome", "inconclusive").await;
    assert!(left["state"] == "open" && text(&left["reason"]).contains("worker left"), "{left}");
    assert!(comments(&farm).await.is_empty());

    let _back = farm.worker("w").await;
    farm.site.gate.open(30);
    farm.land("The worker is back", &[]);
    incident(&farm, 2, "outcome", "culprit").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_failure_that_overtakes_its_parents_build_waits_for_it() {
    let yaml = "
        workers: {w: {token_sha256: $TOKEN(w), slots: 2}}
        builders: {b: {triggers: {push: main}, batch: false, steps: [{run: 'sh build.sh; $GATE'}]}}";
    let farm = Site::with_files(&[GOOD, ("a.c", "")]).serve(yaml).await;
    let _worker = farm.worker("w").await;
    let first = farm.build_of("b", &farm.site.first_commit).await;
    farm.until(&format!("builds/{first}"), |build| (build["state"] == "running").then_some(()))
        .await;
    let bad = farm.land("Break", &[BAD, ("a.c", "{")]);
    incident(&farm, 1, "state", "searching").await;
    assert!(comments(&farm).await.is_empty());

    farm.site.gate.open(1);
    assert_eq!(incident(&farm, 1, "culprit", &bad).await["probe_count"], 0);
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn a_failure_beyond_a_probes_sample_is_not_put_on_the_wrong_commit() {
    let site = Site::with_suite(&[]);
    let yaml = one_builder(&site, LIT);
    let farm = green(site, &yaml).await;
    let names = Vec::from_iter((10..62).map(|number| format!("test/m{number}.test")));
    let many = Vec::from_iter(names.iter().map(|name| (0, (name.as_str(), "RUN: false\n"))));
    let commits = batch(&farm, 2, &[&many[..], &[(1, ("test/z.test", "RUN: false\n"))]].concat());

    let mut culprits = Vec::new();
    for id in [1, 2] {
        let found = incident(&farm, id, "outcome", "culprit").await;
        culprits
            .push((found["failure_count"].as_u64().unwrap(), text(&found["culprit"]).to_owned()));
    }
    culprits.sort();
    assert_eq!(culprits, [(1, commits[1].clone()), (52, commits[0].clone())]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_builder_that_joined_a_flake_is_not_excused_by_it() {
    let site = Site::with_suite(&[("flaky.sh", "sh test/roll.sh luck"), ("real.sh", "true")]);
    let yaml = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w), slots: 2}}}}
builders:
  a: {{triggers: {{push: main}}, env: {}, steps: [{{run: '[ $BUILDWRIGHT_CAUSE != probe ] || $GATE; sh flaky.sh'}}]}}
  b: {{steps: [{{run: sh real.sh}}]}}",
        site.dice()
    );
    let farm = site.serve(&yaml).await;
    let _worker = farm.worker("w").await;
    farm.built("a", &farm.site.first_commit).await;
    farm.finished(farm.start("b").await).await;

    farm.site.load("luck", "F");
    let bad = farm.land("Break", &[("real.sh", "echo 'error: luck is out of luck'; exit 1")]);
    incident(&farm, 1, "state", "searching").await;
    farm.start("b").await;
    farm.until("incidents/1", |it| (it["builders"] == json!(["a", "b"])).then_some(())).await;
    farm.site.gate.open(5);

    assert_eq!(incident(&farm, 1, "outcome", "flaky").await["builders"], json!(["a"]));
    assert_eq!(incident(&farm, 2, "culprit", &bad).await["builders"], json!(["b"]));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_message_that_changes_on_each_run_is_one_incident_and_a_renamed_step_closes_it() {
    let site = Site::with_files(&[GOOD]);
    let yaml = one_builder(&site, SCRIPT);
    let farm = green(site, &yaml).await;
    let seeded = ("build.sh", "echo \"error: wrong sum with seed $BUILDWRIGHT_BUILD_ID\"; exit 1");

    let commits = batch(&farm, 3, &[(1, seeded)]);
    incident(&farm, 1, "culprit", &commits[1]).await;
    assert_eq!(farm.built("b", &farm.land("Innocent", &[])).await["failures"][0]["incident"], 1);

    farm.reconfigure(&yaml.replace("{run:", "{name: renamed, run:")).await;
    farm.land("Fix", &[GOOD]);
    incident(&farm, 1, "state", "closed").await;
    assert_eq!(items(&farm.get("incidents").await["incidents"]).len(), 1);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_reland_in_the_batch_of_its_revert_is_a_new_culprit_and_a_force_push_accuses_nobody_twice()
 {
    let site = Site::with_files(&[GOOD]);
    let yaml = one_builder(&site, SCRIPT);
    let farm = green(site, &yaml).await;
    let repo = &farm.site.repo;

    let first = batch(&farm, 2, &[(0, BAD)]).remove(0);
    incident(&farm, 1, "culprit", &first).await;
    repo.git(&["commit", "--quiet", "--amend", "--allow-empty", "--message", "Reworded"]);
    let amended = farm.built("b", &farm.land("After the force push", &[])).await;
    assert_eq!(amended["failures"][0]["incident"], 1);

    repo.git(&["revert", "--no-edit", &first]);
    let reland = batch(&farm, 2, &[(0, BAD)]).remove(0);
    incident(&farm, 2, "culprit", &reland).await;
    incident(&farm, 1, "state", "closed").await;
    assert_eq!(accused(&farm).await, [first, reland]);
}
