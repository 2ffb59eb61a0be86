//! Plans of pull requests and of probes, and their secrets.

use super::*;

fn pull_request(trust: Trust) -> Job {
    let pull_request = Some(PullRequest { number: PullRequestNumber(12), base: hash("b") });
    Job { cause: Cause::PullRequest, trust, pull_request, ..job() }
}

#[test]
fn a_pull_request_is_merged_in_a_workspace_that_no_more_trusted_commit_uses() {
    let config = config("checkout: [{}, {repository: tools}]\nsteps: {run: make}");
    let plan = |trust| plan_on(&config, pull_request(trust), &worker());
    let workspaces = [Trust::Landed, Trust::Trusted, Trust::Approved, Trust::Untrusted]
        .map(|trust| plan(trust).workspace.to_string());
    assert_eq!(workspaces, ["b", "b@pr", "b@untrusted", "b@untrusted"]);

    let plan = plan(Trust::Trusted);
    assert_eq!(
        plan.capabilities,
        [Capability::MERGE, Capability::SHELL].map(|name| Capability(name.into())).into()
    );
    assert_eq!(plan.env["BUILDWRIGHT_PULL_REQUEST"], "12".into());
    assert_eq!(plan.env["BUILDWRIGHT_BASE_COMMIT"], hash("b").as_str().into());
    let checkouts = reproduce(&plan, 3, None).checkout.join("\n").replace(" && ", "\n");
    assert_snapshot!(checkouts.replace(hash("a").as_str(), "HEAD").replace(hash("b").as_str(), "BASE"), @r"
    git clone https://example.org/r.git src
    git -C src fetch origin HEAD
    git -C src checkout BASE
    git -C src -c user.name=ci -c user.email=ci@localhost -c merge.directoryRenames=false merge --no-ff --no-edit HEAD
    git clone /tools tools
    ");
}

#[test]
fn the_reproduction_of_a_merge_queues_entry_says_what_to_do_once_its_commit_is_gone() {
    let job = Job { cause: Cause::MergeQueue, ..pull_request(Trust::Trusted) };
    let plan = plan_on(&config("steps: {run: make}"), job, &worker());
    let [note, _] = &reproduce(&plan, 2, None).checkout[..] else { panic!() };
    assert!(note.contains("pull/12/head") && note.lines().all(|line| line.starts_with("# ")));
}

#[test]
fn the_reproduction_reverts_commits_after_the_merge() {
    let mut plan = plan_on(&config("steps: {run: make}"), pull_request(Trust::Trusted), &worker());
    let Action::Checkout(checkout) = &mut plan.steps[0].action else { panic!() };
    checkout.revert = vec![hash("d"), hash("c")];
    let commands = reproduce(&plan, 2, None).checkout.join("\n");
    let [.., merge, revert, amend] = Vec::from_iter(commands.split(" && "))[..] else { panic!() };
    assert!(merge.contains(" merge ") && amend.contains(" commit --amend "), "{commands}");
    let expected =
        format!("git -C src revert --no-commit -m 1 -X ours {} {}", hash("d"), hash("c"));
    assert_eq!(revert, expected);
}

#[test]
fn a_password_in_an_address_reaches_no_worker() {
    assert!(!serde_json::to_string(&planned("steps: build")).unwrap().contains("user:secret"));
}

#[test]
fn a_probe_repeats_a_pull_requests_steps_but_never_publishes() {
    let causes = ["push", "manual", "pull_request", "merge_queue", "probe"];
    let steps = causes.map(|cause| format!("{{name: {cause}, run: x, only: {cause}}}"));
    let config = config(&format!("steps: [{}]", steps.join(", ")));
    for (probed, expected) in [
        (Cause::Push, &["probe"][..]),
        (Cause::Manual, &["probe"]),
        (Cause::PullRequest, &["pull_request", "probe"]),
        (Cause::MergeQueue, &["merge_queue", "probe"]),
    ] {
        let job = Job { cause: Cause::Probe, probed: Some(probed), ..job() };
        let plan = plan_on(&config, job, &worker());
        assert_eq!(Vec::from_iter(runs(&plan).map(|(step, _)| &step.name)), expected);
    }
}

#[test]
fn a_plan_asks_only_for_the_secrets_of_its_own_steps() {
    let config = config(
        "steps: [{run: a, secrets: {CACHE: {file: /c}}}, {run: b, only: push, secrets: {KEY: {env: K}}}]",
    );
    let plan = plan_on(&config, pull_request(Trust::Trusted), &worker());
    assert_eq!(Vec::from_iter(plan.wanted_secrets().into_values()), ["CACHE"]);
    assert_eq!(Vec::from_iter(&plan.withheld), ["CACHE", "K", "KEY"]);
}

#[test]
fn a_stored_recipe_gives_the_same_plan_and_its_time_limits_do_not_clean() {
    let keys = "timeout: 1h\nsteps: [configure, {run: a, timeout: 1m, idle_timeout: 5s, results: r.xml, secrets: {S: {env: S}}}]";
    let (then, mut now) = (config(keys), config("steps: build"));
    let stored = serde_json::to_string(&Basis::new(&then.builders["b"].recipe, &job())).unwrap();
    now.builders["b"].recipe = serde_json::from_str::<Basis>(&stored).unwrap().recipe;
    assert_eq!(plan_on(&now, job(), &worker()), planned(keys));
    assert_eq!(planned(keys).recipe, planned("steps: [configure, {run: a}]").recipe);
}
