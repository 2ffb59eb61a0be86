//! When workers are launched, passed on and stopped.

use super::*;
use crate::schedule::{Coming, Move, Pool, Setback};

/// An entry that has launched nothing yet.
fn on_demand(max: u32) -> Host {
    let yaml = format!("workers: {{pool: {{launch: {{start: go, max: {max}}}}}}}\nbuilders: {{}}");
    let entry = config::from_text(&yaml).unwrap().workers["pool"].clone();
    Host { entry, facts: None, absence: Some(Absence::OnDemand), ..host("pool", 1, &[]) }
}

/// The pool is the last of the hosts. Each of `coming` is meant for the build of its number.
fn deal(
    hosts: &[Host],
    coming: &[(i64, Host)],
    next_try: Option<Duration>,
    queue: &[Request<'_>],
) -> Vec<String> {
    let mut all = fleet(hosts);
    let entry = all.workers.last().unwrap().clone();
    let coming = coming.iter().map(|(build, host)| {
        let worker = fleet(std::slice::from_ref(host)).workers.remove(0);
        Coming {
            name: &host.name,
            worker: Candidate { name: entry.name, entry: entry.entry, ..worker },
            build: BuildId(*build),
            age: MINUTE,
            failure: None,
        }
    });
    let pool = Pool {
        launch: entry.entry.launch.as_ref().unwrap(),
        in_use: coming.len() as u32,
        coming: coming.collect(),
        setback: next_try.map(|next_try| Setback { what: "it failed", next_try }),
        entry,
    };
    let round = all.deal(&[pool], queue);
    let started = round.assignments.iter();
    let started = started.map(|(it, own)| format!("{}:{}", it.build, own.unwrap_or(it.worker)));
    let moves = round.moves.iter().map(|next| match next {
        Move::Launch { build, .. } => format!("launch for {build}"),
        Move::PassOn { worker, build } => format!("{worker} for {build}"),
        Move::Stop { worker } => format!("stop {worker}"),
        Move::GiveUp { worker, why } => format!("{worker}: {why}"),
    });
    started.chain(moves).collect()
}

fn booting(name: &str) -> Host {
    Host { facts: None, absence: Some(Absence::Offline), ..host(name, 1, &[]) }
}

#[test]
fn workers_are_launched_for_what_no_standing_worker_takes_up_to_max() {
    let builders = needing(&["", "site: lab", "gpus: 1, arch: aarch64", "", ""]);
    let hosts = [host("w", 1, &[]), on_demand(2)];
    assert_eq!(deal(&hosts, &[], None, &queue(&builders)), ["1:w", "launch for 3", "launch for 4"]);

    let known = [Host { facts: host("last", 1, &[]).facts, ..on_demand(2) }];
    assert_eq!(deal(&known, &[], None, &queue(&builders)), ["launch for 1", "launch for 4"]);
}

#[test]
fn after_a_failure_a_pool_waits_and_then_tries_one_at_a_time() {
    let (builders, hosts) = (needing(&["", ""]), [on_demand(2)]);
    let (queue, now) = (queue(&builders), Some(Duration::ZERO));
    assert!(deal(&hosts, &[], Some(MINUTE), &queue).is_empty());
    assert_eq!(deal(&hosts, &[], now, &queue), ["launch for 1"]);
    assert!(deal(&hosts, &[(1, booting("a"))], now, &queue).is_empty());
}

#[test]
fn a_worker_whose_build_went_elsewhere_keeps_its_place_for_the_next() {
    let (builders, hosts) = (needing(&["", ""]), [host("w", 1, &[]), on_demand(2)]);
    let (queue, coming) = (queue(&builders), [(1, booting("a"))]);
    assert_eq!(deal(&hosts, &coming, None, &queue), ["1:w", "a for 2"]);
    assert_eq!(deal(&hosts, &coming, None, &queue[..1]), ["1:w", "stop a"]);
    assert_eq!(deal(&hosts, &[(1, host("a", 1, &[]))], None, &queue), ["1:a", "2:w"]);
}

#[test]
fn a_worker_that_lacks_a_need_takes_another_build_or_is_given_up() {
    let (builders, hosts) = (needing(&["gpus: 1", ""]), [on_demand(1)]);
    let (queue, coming) = (queue(&builders), [(1, host("a", 1, &[]))]);
    assert_eq!(deal(&hosts, &coming, None, &queue), ["a for 2"]);
    assert_eq!(deal(&hosts, &coming, None, &queue[..1]), ["a: its worker did not have a GPU"]);
}

#[test]
fn a_strangers_commit_launches_nothing_where_it_may_not_run() {
    let builders = needing(&[""]);
    let stranger = Request { trust: Trust::Untrusted, ..queue(&builders)[0] };
    assert!(deal(&[on_demand(1)], &[], None, &[stranger]).is_empty());
}

#[test]
fn a_retry_is_launched_for_rather_than_go_back_unless_launches_fail() {
    let (builders, avoid) = (needing(&[""]), ["w".parse().unwrap()]);
    let retry = [Request { avoid: &avoid, ..queue(&builders)[0] }];
    assert_eq!(deal(&[host("w", 1, &[]), on_demand(1)], &[], None, &retry), ["launch for 1"]);
    let failing = Host { absence: Some(Absence::NotLaunching), ..on_demand(1) };
    assert_eq!(deal(&[host("w", 1, &[]), failing], &[], Some(MINUTE), &retry), ["1:w"]);
}
