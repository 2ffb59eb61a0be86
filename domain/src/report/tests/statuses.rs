//! The states and words of commit statuses.

use super::*;
use crate::standing::Standing::*;

fn of_head(head: &Head, standings: &[Standing]) -> Vec<Status> {
    let on = |(standing, n): (&Standing, i64)| row(&format!("b{n}"), n, standing.clone(), vec![]);
    let rows: Vec<_> = standings.iter().zip(1..).map(on).collect();
    with_links(|links| head_statuses(links, head, &rows))
}

fn every_standing() -> [Standing; 13] {
    let said = |text: &str| text.to_owned();
    [
        Draft,
        AwaitingApproval,
        Queued,
        Running,
        Judging,
        Passed,
        Excused,
        Failed,
        Conflict,
        BaseBroken,
        NotTested(said("The builder stage1 failed.")),
        Error(said("The worker gpu-1 was silent for 5m.")),
        Cancelled(said("Cancelled by release-script.")),
    ]
}

#[test]
fn each_standing_has_its_state_and_its_words() {
    let lines = every_standing().map(|standing| {
        let findings = match standing {
            Failed => vec![compile_error()],
            Excused => vec![Finding { verdict: Verdict::Flaky, ..test_failure(1, "a.ll", "no") }],
            _ => vec![],
        };
        let rows = [row("linux", 41, standing, findings)];
        let statuses = with_links(|links| head_statuses(links, &head(), &rows));
        let line = |one: &Status| {
            format!("{:8} {:21} {}\n", one.state.to_string(), one.context, one.description)
        };
        String::from_iter(statuses.iter().map(line))
    });
    assert_snapshot!(lines.join("\n"));
}

#[test]
fn the_summary_is_the_worst_of_its_builders_and_a_success_without_any() {
    for one in every_standing() {
        for other in every_standing() {
            let statuses = of_head(&head(), &[one.clone(), other]);
            assert_eq!(statuses[0].state, statuses[1].state.min(statuses[2].state));
        }
    }
    let [only] = &of_head(&head(), &[])[..] else { panic!() };
    assert_eq!((&*only.context, only.state), ("buildwright/pr", StatusState::Success));
    assert_eq!(only.url.as_str(), format!("{DASHBOARD}pulls/llvm/180113"));
}

#[test]
fn only_a_final_summary_reports_a_moved_base_however_long_its_description_is() {
    let moved = Head { outdated_base: Some(hash(0xba)), ..head() };
    let note = format!(" (main has moved since {})", hash(0xba).short());
    for standing in [Passed, Failed, Cancelled("é".repeat(200))] {
        let statuses = of_head(&moved, std::slice::from_ref(&standing));
        assert!(statuses[0].description.ends_with(&note), "{}", statuses[0].description);
        assert_eq!(statuses[1], of_head(&head(), &[standing])[1]);
    }
    assert_eq!(of_head(&moved, &[Running]), of_head(&head(), &[Running]));
}

#[test]
fn progress_does_not_change_the_summary() {
    let summary = |standings: &[Standing]| of_head(&head(), standings).remove(0);
    for later in [[Running, Queued], [Passed, Running], [Judging, Excused]] {
        assert_eq!(summary(&later), summary(&[Queued, Queued]));
    }
    assert_eq!(summary(&[Failed, Failed, Running]), summary(&[Failed, Failed, Failed]));
}

#[test]
fn the_summary_gives_the_whole_approval_command_while_others_run() {
    let head = head();
    let statuses = of_head(&head, &[Running, AwaitingApproval]);
    for status in [&statuses[0], &statuses[2]] {
        assert!(status.description.ends_with(&format!("/buildwright approve {}", head.commit)));
    }
}

#[test]
fn nothing_stays_pending_once_a_head_has_ended() {
    let why = "A newer push took its place.";
    let ended = Head { ended: Some(why.to_owned()), ..head() };
    for standing in every_standing() {
        let standings = [standing];
        for (before, after) in of_head(&head(), &standings).iter().zip(&of_head(&ended, &standings))
        {
            match before.state {
                StatusState::Pending => {
                    assert_eq!((after.state, &*after.description), (StatusState::Error, why))
                }
                _ => assert_eq!(after, before),
            }
        }
    }
}

#[test]
fn on_a_branch_a_builder_has_its_own_status_only_if_it_fails_or_had_one() {
    let rows = [("ok", Passed), ("slow", Running), ("red", Failed), ("mended", Passed)]
        .map(|(builder, standing)| row(builder, 1, standing, vec![]));
    let known = ["buildwright/branch/mended".to_owned()];
    let statuses =
        with_links(|links| branch_statuses(links, &head().repository, &culprit(), &rows, &known));
    assert_eq!(
        Vec::from_iter(statuses.iter().map(|one| (&*one.context, one.state))),
        [
            ("buildwright/branch", StatusState::Failure),
            ("buildwright/branch/red", StatusState::Failure),
            ("buildwright/branch/mended", StatusState::Success),
        ]
    );
}
