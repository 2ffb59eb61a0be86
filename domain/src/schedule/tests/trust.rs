//! Where a pull request may run.

use super::*;
use crate::config::PullRequests;

fn admitting(name: &str, pull_requests: PullRequests) -> Host {
    let mut host = host(name, 1, &[]);
    host.entry.pull_requests = pull_requests;
    host.capabilities.insert(Capability(Capability::MERGE.into()));
    host
}

#[test]
fn a_pull_request_goes_only_where_its_trust_is_admitted() {
    use PullRequests::{All, Approved, None, Trusted};
    let hosts = [None, Trusted, Approved, All].map(|it| admitting(&it.to_string(), it));
    let builders = vec![builder(""); 4];
    let taken = |trust| {
        assign(
            &hosts,
            &Vec::from_iter(queue(&builders).into_iter().map(|it| Request { trust, ..it })),
        )
    };
    assert_eq!(taken(Trust::Untrusted), ["1:all"]);
    assert_eq!(taken(Trust::Approved), ["1:approved", "2:all"]);
    assert_eq!(taken(Trust::Trusted), ["1:trusted", "2:approved", "3:all"]);
    assert_eq!(taken(Trust::Landed).len(), 4);
}

#[test]
fn a_pull_request_is_warm_only_where_its_own_workspace_is() {
    let hosts = ["b", "b@pr", "b@untrusted"].map(|workspace| Host {
        warm: [workspace.parse().unwrap()].into(),
        ..admitting(&workspace.replace('@', "-"), PullRequests::All)
    });
    let builders = [builder("")];
    let place = |trust| assign(&hosts, &[Request { trust, ..queue(&builders)[0] }]).remove(0);
    let places = [Trust::Landed, Trust::Trusted, Trust::Approved].map(place);
    assert_eq!(places, ["1:b", "1:b-pr", "1:b-untrusted"]);
}

#[test]
fn a_pull_request_that_waits_gives_the_command_only_if_approval_would_help() {
    let (builder, commit) = (builder(""), "a".repeat(40).parse().unwrap());
    let request = Request {
        trust: Trust::Untrusted,
        commit: Some(&commit),
        ..Request::new(BuildId(1), &builder)
    };
    let sentence = |hosts: &[Host]| {
        let mut outlook = Outlook::new(fleet(hosts), &[request], &HashMap::new());
        outlook.waiting_for(&request).replace(commit.as_str(), "HASH")
    };
    let wary = admitting("wary", PullRequests::Trusted);
    let gpu = admitting("gpu", PullRequests::Approved);
    let away = Host { absence: Some(Absence::Offline), ..admitting("away", PullRequests::All) };
    let approval = "approval to run on gpu: somebody with write access can comment `/buildwright approve HASH`.";

    assert_eq!(sentence(&[wary.clone(), gpu.clone()]), format!("Waiting for {approval}"));
    assert_eq!(
        sentence(&[away, gpu]),
        format!("Waiting for away, now offline, to connect, or for {approval}")
    );
    assert_eq!(
        sentence(&[wary]),
        "Waiting for a worker that takes untrusted pull requests: `pull_requests` does not allow it on wary."
    );
}

#[test]
fn a_worker_that_a_builders_needs_rule_out_does_not_admit_its_pull_requests() {
    let [open, gpu, closed] = ["open", "gpu", "closed"].map(TokenHash::of);
    let config = config::from_text(&format!(
        "
workers:
  open: {{token_sha256: '{open}', pull_requests: all, labels: {{os: linux}}}}
  gpu: {{token_sha256: '{gpu}', pull_requests: approved, labels: {{os: linux, lab: a}}}}
  closed: {{token_sha256: '{closed}'}}
builders:
  any: {{needs: {{arch: ppc64le}}, steps: build}}
  by-name: {{needs: {{worker: gpu}}, steps: build}}
  by-label: {{needs: {{lab: a}}, steps: build}}
  windows: {{needs: {{os: windows}}, steps: build}}"
    ))
    .unwrap();
    let those = |is: fn(&config::Config, &Builder, Trust) -> bool| {
        let builders = config.builders.values().filter(|it| is(&config, it, Trust::Untrusted));
        Vec::from_iter(builders.map(|builder| builder.name.as_str()))
    };
    assert_eq!(those(takes_pull_requests), ["any"]);
    assert_eq!(those(awaits_approval), ["by-name", "by-label"]);
    assert_eq!(those(is_shut_out), ["windows"]);
}
