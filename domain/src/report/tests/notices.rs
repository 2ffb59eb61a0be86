//! The text of mails and chat messages.

use std::time::Duration;

use jiff::Timestamp;

use super::*;
use crate::episode::{Episode, News, Trouble};
use crate::incident::{Ending, Incident, IncidentState};

fn shown(notices: &[Notice]) -> String {
    let threads = Vec::from_iter(notices.iter().map(|one| (&one.thread, &one.subject)));
    assert!(threads.iter().all(|thread| *thread == threads[0]), "{threads:?}");
    let bodies = notices.iter().map(|one| format!("\n======== {}\n{}", one.occasion, one.body));
    format!("{}\n{}", notices[0].subject, String::from_iter(bodies))
}

fn broken() -> Accusation {
    accusation(vec![Breakage { tryable: true, ..breakage("ppc64le", 41, vec![compile_error()]) }])
}

fn incident(outcome: Ending, reason: &str) -> Incident {
    Incident {
        id: IncidentId(7),
        repository: head().repository,
        branch: "main".to_owned(),
        state: IncidentState::Open,
        outcome: Some(outcome),
        culprit: (outcome == Ending::Culprit).then(culprit),
        provisional: false,
        proof: None,
        reason: Some(reason.to_owned()),
        first_build: BuildId(41),
        last_pass: None,
        fixed_at: None,
        reverted_by: None,
        bug: None,
        corrected_by: None,
        opened_at: Timestamp::UNIX_EPOCH,
        closed_at: None,
    }
}

fn fixed(incident: Incident) -> Incident {
    Incident { state: IncidentState::Closed, fixed_at: Some(hash(0xf1)), ..incident }
}

fn for_author(accusation: &Accusation) -> Notice {
    with_links(|links| culprit_notice(links, &commit(culprit(), "Split modules"), accusation))
}

fn for_owners(incident: &Incident) -> Notice {
    let suspects = [commit(hash(0xa1), "Add a pass"), commit(hash(0xa2), "Mend the pass")];
    let culprit = incident.culprit.clone().map(|hash| commit(hash, "Split modules"));
    with_links(|links| {
        incident_notice(links, incident, &broken().breakages, &suspects, culprit.as_ref())
    })
}

#[test]
fn an_author_hears_the_cause_and_then_what_became_of_it() {
    let mut joined = broken();
    joined.breakages.push(breakage("gpu", 52, vec![compile_error()]));
    let why = "It failed at the parent too.".to_owned();
    assert_snapshot!(shown(&[
        for_author(&broken()),
        for_author(&Accusation { fate: Fate::Fixed { at: hash(0xf1) }, ..joined }),
        for_author(&Accusation { fate: Fate::Retracted { why }, ..broken() }),
    ]));
}

#[test]
fn owners_hear_how_a_search_ended_and_how_the_incident_closed() {
    let machine = incident(Ending::Machine, "On power-9, gpu_driver changed from 550 to 555.");
    assert_snapshot!(shown(&[
        for_owners(&incident(Ending::Inconclusive, "The probes' budget is spent.")),
        for_owners(&machine),
        for_owners(&fixed(machine)),
    ]));
}

#[test]
fn the_same_news_is_the_same_occasion_whoever_it_is_written_for() {
    let key = |notice: Notice| (notice.thread, notice.subject, notice.occasion);
    let open = incident(Ending::Culprit, "");
    let reverted = Incident { reverted_by: Some(hash(0xee)), ..fixed(open.clone()) };
    for (incident, fate) in [
        (open.clone(), Fate::Broken),
        (fixed(open), Fate::Fixed { at: hash(0xf1) }),
        (reverted, Fate::Reverted { by: hash(0xee) }),
    ] {
        assert_eq!(key(for_owners(&incident)), key(for_author(&Accusation { fate, ..broken() })));
    }
    let flaky = incident(Ending::Flaky, "It passed on a rerun.");
    assert_eq!(key(for_owners(&flaky)), key(for_owners(&fixed(flaky))));
}

#[test]
fn a_workers_episode_is_one_thread() {
    let episode = Episode { since: Timestamp::UNIX_EPOCH, first: Trouble::Offline, both: false };
    let (worker, timeout) = ("gpu-1".parse().unwrap(), Duration::from_secs(300));
    let news = [
        News::Offline,
        News::Quarantined("\x1b[31mNo devices were found\n".to_owned()),
        News::Back,
    ];
    let notices = news
        .map(|news| with_links(|links| worker_notice(links, &worker, &episode, &news, timeout)));
    assert_snapshot!(shown(&notices));
}

#[test]
fn only_the_owners_that_are_addresses_get_mail() {
    let owners = ["@login", " a@example.org ", "The GPU team"].map(str::to_owned);
    assert_eq!(Vec::from_iter(addresses(&owners)), ["a@example.org"]);
}
