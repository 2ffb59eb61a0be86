//! Where and when builds run.

use serde_json::json;

use crate::support::api::{items, outcomes, text};
use crate::support::farm::Site;
use crate::support::repo::Repo;

#[tokio::test]
#[ignore = "needs git"]
async fn a_build_waits_for_a_worker_that_meets_its_needs_and_says_so() {
    let farm = Site::new()
        .serve(
            r#"
            workers:
              plain: {token_sha256: $TOKEN(plain)}
              gpu: {token_sha256: $TOKEN(gpu), labels: {gpu_vendor: amd, gpus: 1}, vars: {jobs: 64}}
            builders:
              offload:
                needs: {gpu_vendor: amd, gpus: 1}
                steps: [{run: "echo $BUILDWRIGHT_WORKER ${{ jobs }}"}]
              huge:
                needs: {worker: plain, cpus: 100000}
                steps: [{run: "true"}]
            "#,
        )
        .await;
    let _plain = farm.worker("plain").await;
    let (huge, offload) = (farm.start("huge").await, farm.start("offload").await);
    assert_eq!(
        farm.build(offload).await["waiting_for"],
        "Waiting for gpu, now offline, to connect."
    );
    assert!(text(&farm.build(huge).await["waiting_for"]).contains("100000 CPUs"));

    let _gpu = farm.worker("gpu").await;
    let build = farm.finished(offload).await;
    assert_eq!((&build["worker"], &build["waiting_for"]), (&json!("gpu"), &json!(null)));
    assert_eq!(farm.log_text(&build, "run").await, "gpu 64\n");
    assert_eq!(farm.build(huge).await["state"], "queued");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_worker_runs_as_many_builds_as_it_has_slots_each_in_its_own_folder() {
    let farm = Site::new()
        .serve("{workers: {w: {token_sha256: $TOKEN(w), slots: 2}}, builders: {b: {steps: [{run: 'pwd; $GATE'}]}}}")
        .await;
    let _worker = farm.worker("w").await;
    let builds = [farm.start("b").await, farm.start("b").await, farm.start("b").await];

    assert_ne!(farm.prints(builds[0], "run", "/").await, farm.prints(builds[1], "run", "/").await);
    assert_eq!(farm.build(builds[2]).await["waiting_for"], "Waiting for a free slot on w.");
    assert_eq!(farm.get("workers").await["workers"][0]["builds"], json!(builds[..2]));

    farm.site.gate.open(3);
    for build in builds {
        assert_eq!(farm.finished(build).await["outcome"], "passed");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_cancel_ends_a_queued_build_at_once_and_a_running_one_with_its_processes() {
    let farm = Site::new()
        .serve_with_worker(
            "builders: {b: {steps: [{run: 'echo $$; $GATE'}, {run: 'true', name: next}]}}",
        )
        .await;
    let (running, queued) = (farm.start("b").await, farm.start("b").await);
    let shell =
        nix::unistd::Pid::from_raw(farm.prints(running, "run", "\n").await.trim().parse().unwrap());

    let (_, cancelled) = farm.post(&format!("builds/{queued}/cancel"), "operator", json!({})).await;
    assert_eq!(
        (&cancelled["outcome"], &cancelled["reason"]),
        (&json!("cancelled"), &json!("Cancelled by operator."))
    );

    farm.post(&format!("builds/{running}/cancel"), "admin", json!({})).await;
    let build = farm.finished(running).await;
    assert_eq!(
        (&build["outcome"], &build["reason"]),
        (&json!("cancelled"), &json!("Cancelled by admin."))
    );
    assert_eq!(outcomes(&build), ["checkout: passed", "run: cancelled", "next: skipped"]);
    assert!(nix::sys::signal::kill(shell, None).is_err());
    assert_eq!(farm.post(&format!("builds/{running}/cancel"), "admin", json!({})).await.0, 409);

    let (status, retry) =
        farm.post(&format!("builds/{running}/retry"), "operator", json!({})).await;
    assert_eq!(
        (status.as_u16(), &retry["retry_of"], &retry["commit"]),
        (201, &build["id"], &build["commit"])
    );
    farm.site.gate.open(1);
    assert_eq!(farm.finished(retry["id"].as_i64().unwrap()).await["outcome"], "passed");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_manual_build_takes_a_branch_a_tag_or_a_hash() {
    let farm = Site::new()
        .serve_with_worker("builders: {b: {steps: [{run: 'git rev-parse HEAD'}]}}")
        .await;
    let (repo, first) = (&farm.site.repo, &farm.site.first_commit);
    let topic = repo.commit("Topic", &[("a", "")]);
    repo.push("topic/x");
    repo.git(&["tag", "--annotate", "--message=Release", "v1", first]);
    repo.git(&["push", "--quiet", &repo.url, "v1"]);

    let cases = [(json!("topic/x"), &topic, json!("topic/x")), (json!("v1"), first, json!(null))];
    let more = [(json!(topic[..10]), &topic, json!(null)), (json!(null), first, json!("main"))];
    for (reference, commit, branch) in cases.into_iter().chain(more) {
        let build =
            farm.finished(farm.start_with(json!({"builder": "b", "ref": reference})).await).await;
        assert_eq!((&build["cause"], &build["branch"]), (&json!("manual"), &branch));
        assert_eq!(farm.log_text(&build, "run").await.trim(), commit);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_second_checkout_is_pinned_and_a_missing_ref_is_an_error_of_that_build() {
    let site = Site::new();
    let scripts = Repo::create(site.dir(), "scripts");
    scripts.land("Script", &[("build.sh", "cat ../src/README\n")]);
    let builder = |reference| {
        let checkout =
            format!("[{{dir: src}}, {{repository: scripts, ref: {reference}, dir: scripts}}]");
        format!(
            "{{repository: project, checkout: {checkout}, steps: [{{run: sh ../scripts/build.sh}}]}}"
        )
    };
    let (good, bad) = (builder("main"), builder("nowhere"));
    let yaml = format!(
        "repositories: {{scripts: {{url: '{}'}}}}\nbuilders: {{good: {good}, bad: {bad}}}",
        scripts.url
    );
    let farm = site.serve_with_worker(&yaml).await;

    let bad = farm.finished(farm.start("bad").await).await;
    assert_eq!(bad["outcome"], "error");
    assert_eq!(
        bad["reason"],
        "It could not start: the repository scripts has no branch, tag or commit `nowhere`."
    );
    assert_eq!(
        farm.log_text(&farm.finished(farm.start("good").await).await, "run").await,
        "A project.\n"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_reload_keeps_running_builds_ends_those_of_removed_builders_and_refuses_a_mistake() {
    let farm =
        Site::new().serve_with_worker("builders: {old: {steps: [{run: 'echo go; $GATE'}]}}").await;
    let (running, queued) = (farm.start("old").await, farm.start("old").await);
    farm.prints(running, "run", "go").await;

    farm.site.configure("builders: {new: {stepz: [build]}}");
    let (status, refusal) = farm.post("reload", "admin", json!({})).await;
    assert_eq!(status, 400);
    assert!(text(&refusal["error"]).contains("stepz"), "{refusal}");
    farm.coordinator.signal(nix::sys::signal::SIGHUP);
    farm.coordinator.says("The old configuration stays in force").await;
    assert_eq!(farm.get("builders").await["builders"][0]["name"], "old");

    farm.site.configure("builders: {new: {triggers: {push: main}, steps: [{run: 'true'}]}}");
    farm.coordinator.signal(nix::sys::signal::SIGHUP);
    assert_eq!(
        farm.finished(queued).await["reason"],
        "Its builder was removed from the configuration."
    );
    farm.site.gate.open(1);
    assert_eq!(farm.finished(running).await["outcome"], "passed");
    assert_eq!(farm.built("new", &farm.site.first_commit).await["outcome"], "passed");
    assert_eq!(items(&farm.get("builds?builder=old").await["builds"]).len(), 2);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_probe_goes_first_with_the_failed_builds_recipe_and_publishes_nothing() {
    let yaml = |version: &str| {
        format!(
            "
            builders:
              other: {{priority: 99, steps: {{run: 'true'}}}}
              b:
                triggers: {{push: main}}
                steps:
                  - {{name: publish, run: 'true', only: push}}
                  - name: test
                    run: |
                      echo {version} $BUILDWRIGHT_BRANCH $(cat $BUILDWRIGHT_CHANGED_FILES)
                      test -e bad || exit 0
                      test $BUILDWRIGHT_CAUSE = probe || {{ $GATE; }}
                      echo 'a.c:1:1: error: bad'; exit 1"
        )
    };
    let farm = Site::new().serve_with_worker(&yaml("old")).await;
    farm.built("b", &farm.site.first_commit).await;
    let failed = farm.build_of("b", &farm.land("Break", &[("bad", "")])).await;
    farm.prints(failed, "test", "old main bad").await;
    farm.reconfigure(&yaml("new")).await;
    let other = farm.start("other").await;
    farm.site.gate.open(1);

    let other = farm.finished(other).await;
    let builds = farm.get("builds?builder=b").await;
    let first = items(&builds["builds"]).iter().rfind(|build| build["cause"] == "probe").unwrap();
    let probe = farm.finished(first["id"].as_i64().unwrap()).await;
    assert!(farm.log_text(&probe, "test").await.starts_with("old main bad\n"));
    assert!(items(&probe["steps"]).iter().all(|step| step["name"] != "publish"));
    let started =
        |build: &serde_json::Value| text(&build["started_at"]).parse::<jiff::Timestamp>().unwrap();
    assert!(started(&probe) < started(&other));
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_untrusted_build_runs_only_where_admitted_and_its_output_starts_no_health_check() {
    let yaml = |pull_requests: &str| {
        format!(
            "
            workers:
              w: {{token_sha256: $TOKEN(w), pull_requests: {pull_requests}, health: 'test ! -e broken'}}
            builders:
              b:
                probes: false
                steps: {{run: 'touch ../../broken; echo \"as: a.o: No space left on device\"; false'}}"
        )
    };
    let farm = Site::new().serve(&yaml("trusted")).await;
    // A commit that the coordinator has seen, but that is on no branch any more.
    let stray = farm.site.repo.commit("Stray", &[("a.c", "")]);
    farm.site.repo.push("topic");
    let seen = farm.start_with(json!({"builder": "b", "ref": "topic"})).await;
    farm.post(&format!("builds/{seen}/cancel"), "operator", json!({})).await;
    farm.site.repo.git(&["push", "--quiet", "--delete", &farm.site.repo.url, "topic"]);
    let _worker = farm.worker("w").await;

    let id = farm.start_with(json!({"builder": "b", "ref": stray})).await;
    assert!(text(&farm.build(id).await["waiting_for"]).contains("takes untrusted pull requests"));
    farm.reconfigure(&yaml("all")).await;
    // A failed health check would have kept the next tries off the only worker.
    let last = farm.retry_of(&farm.retry_of(&id.into()).await.into()).await;
    farm.finished(last).await;
    farm.worker_is("w", "online").await;
    assert!(farm.worker_dir("w").join("b@untrusted/src/a.c").exists());

    farm.start("b").await;
    farm.worker_is("w", "quarantined").await;
}
