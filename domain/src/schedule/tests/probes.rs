//! Probes' place in the queue.

use super::*;

#[test]
fn a_rerun_goes_first_and_another_probe_only_with_credit() {
    let builders = [builder("priority: 9"), builder(""), builder("")];
    let mut queue = queue(&builders);
    (queue[1].work, queue[2].work) = (Work::Probe, Work::Rerun);
    let order = |credit| assign(&[Host { credit: Credit(credit), ..host("w", 3, &[]) }], &queue);
    assert_eq!(order(1), ["3:w", "2:w", "1:w"]);
    assert_eq!(order(0), ["3:w", "1:w", "2:w"]);
}

#[test]
fn under_endless_load_probes_get_a_quarter_of_the_time_whatever_came_before() {
    let builders = [builder(""), builder("")];
    let mut queue = queue(&builders);
    queue[1].work = Work::Probe;
    let year = 365 * 24 * 60 * MINUTE;
    for before in [Work::Ordinary, Work::Probe] {
        let mut hosts =
            [Host { credit: Credit::default().after(before, year), ..host("w", 1, &[]) }];
        let mut spent = [Duration::ZERO; 2];
        for _ in 0..5_000 {
            let index = fleet(&hosts).assign(&queue)[0].build.0 as usize - 1;
            let took = [50 * MINUTE, 7 * MINUTE][index];
            hosts[0].credit = hosts[0].credit.after(queue[index].work, took);
            spent[index] += took;
        }
        let share = spent[1].div_duration_f64(spent[0] + spent[1]);
        assert!((0.24..0.26).contains(&share), "{share}");
    }
}

#[test]
fn a_failed_build_keeps_its_slot_and_its_tree_for_triage() {
    let other = Builder { name: "other".parse().unwrap(), ..builder("") };
    let builders = [builder(""), other];
    let started = |slots, finished| {
        let mut host = host("w", slots, &[]).busy(0);
        host.occupants[0].finished = finished;
        assign(&[host], &queue(&builders))
    };
    assert_eq!(started(1, true), [""; 0]);
    assert_eq!(started(2, true), ["2:w"]);
    assert_eq!(started(2, false), ["1:w"]);
}

#[test]
fn a_probe_ends_when_its_worker_stays_away_or_no_longer_admits_it() {
    let builders = [builder("")];
    let why = |absence, minutes, trust| {
        let probe = Request { work: Work::Probe, trust, ..queue(&builders)[0] };
        let hosts = [Host { absence, ..host("w", 1, &[]) }];
        let why = fleet(&hosts).workers[0].fails_probe(&probe, minutes * MINUTE, 5 * MINUTE);
        why.unwrap_or_default().replace(", and a probe can run nowhere else.", "")
    };
    assert_eq!(why(None, 99, Trust::Landed), "");
    assert_eq!(why(Some(Absence::Paused), 14, Trust::Landed), "");
    assert_eq!(
        why(Some(Absence::Paused), 15, Trust::Landed),
        "The worker w has been paused for 15m"
    );
    assert_eq!(why(None, 0, Trust::Trusted), "The worker w no longer takes such a pull request");
}
