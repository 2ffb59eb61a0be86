//! Scripts' output, cut in every way, beside the sub-steps that it makes.

use super::*;

/// The script's output, with what the parser decided written into it in angle brackets.
fn transcript_in_pieces(output: &str, ending: &Ending, room: u32, piece: usize) -> String {
    let describe = |Finish { outcome, ending, text, links }| {
        let links = links.iter().map(|link: &Link| format!(" [{}]({})", link.label, link.url));
        format!("{outcome} {ending:?} {text}{}", links.collect::<String>()).trim().to_owned()
    };
    let mut script = Script::new(room);
    let pieces = output.as_bytes().chunks(piece);
    let mut effects: Vec<_> = pieces.flat_map(|it| script.read(it.to_vec().into())).collect();
    let (last, wrapper) = script.finish(ending.clone());
    effects.extend(last);

    let told = effects.into_iter().flat_map(|effect| match effect {
        Effect::Output(bytes) => bytes.to_vec(),
        Effect::StartSubStep(name) => format!("<start {name}>").into(),
        Effect::FinishSubStep(finish) => format!("<{}>", describe(finish)).into(),
        Effect::Halt => "<halt>".into(),
    });
    String::from_utf8(told.collect()).unwrap() + &format!("<wrapper {}>", describe(wrapper))
}

/// Also checks that it does not matter where the output is cut.
fn transcript(output: &str, ending: Ending, room: u32) -> String {
    let whole = transcript_in_pieces(output, &ending, room, usize::MAX);
    for piece in 1..40 {
        assert_eq!(transcript_in_pieces(output, &ending, room, piece), whole, "pieces of {piece}");
    }
    whole
}

#[test]
fn build_step_opens_a_log_and_the_exit_status_goes_to_the_last() {
    let output = "hello\n@@@BUILD_STEP  cmake é @@@\r\nok\r\n@@@BUILD_STEP a@@@b@@@ ignored\nend";
    assert_eq!(
        transcript(output, Ending::Exited(3), 9),
        "hello\n<start cmake é>@@@BUILD_STEP  cmake é @@@\r\nok\r\n<passed Done>\
         <start a@@@b>@@@BUILD_STEP a@@@b@@@ ignored\nend<failed Exited(3)><wrapper failed Exited(3)>"
    );
}

#[test]
fn every_outcome_directive_and_alias_outweighs_exit_zero() {
    for (directive, outcome) in [
        ("STEP_FAILURE", "failed"),
        ("BUILD_FAILED", "failed"),
        ("STEP_EXCEPTION", "error"),
        ("BUILD_EXCEPTION", "error"),
        ("STEP_WARNINGS", "warnings"),
        ("BUILD_WARNINGS", "warnings"),
    ] {
        let output = format!("@@@HONOR_ZERO_RETURN_CODE@@@\n@@@BUILD_STEP a@@@\n@@@{directive}@@@");
        let told = transcript(&output, Ending::Exited(0), 9);
        assert!(told.ends_with(&format!("<{outcome} Exited(0)><wrapper {outcome} Exited(0)>")));
    }
}

#[test]
fn a_failure_stays_with_its_own_sub_step_however_often_it_is_said() {
    let output = "@@@BUILD_STEP a@@@\n@@@STEP_FAILURE@@@\n@@@STEP_FAILURE@@@\n@@@STEP_WARNINGS@@@\n\
                  @@@BUILD_STEP b@@@\n";
    assert!(transcript(output, Ending::Exited(0), 9).ends_with(
        "<failed Done><start b>@@@BUILD_STEP b@@@\n<passed Exited(0)><wrapper failed Exited(0)>"
    ));
}

#[test]
fn lookalikes_are_plain_lines() {
    let output = "+ echo @@@STEP_FAILURE@@@\n@@@@@@\n @@@BUILD_STEP a@@@\n@@ -1 +1 @@\n@\n\n\
                  @@@BUILD_STEP open\n@@@step_failure@@@\n@@@@STEP_FAILURE@@@\n@@@STEP_LINK@x@@@\n@@";
    assert_eq!(
        transcript(output, Ending::Exited(0), 9),
        format!("{output}<wrapper passed Exited(0)>")
    );
}

#[test]
fn halting_is_never_reset_and_later_directives_are_ignored() {
    let output = "@@@HALT_ON_FAILURE@@@\n@@@BUILD_STEP a@@@\n@@@STEP_WARNINGS@@@\n\
                  @@@STEP_FAILURE@@@\n@@@BUILD_STEP b@@@\n";
    assert!(transcript(output, Ending::Signalled(15), 9).ends_with(
        "<halt>@@@STEP_FAILURE@@@\n@@@BUILD_STEP b@@@\n<failed Halted><wrapper failed Halted>"
    ));
}

#[test]
fn an_exception_halts_the_script_when_its_sub_step_ends() {
    let output = "@@@BUILD_STEP a@@@\n@@@STEP_EXCEPTION@@@\ntraceback\n@@@BUILD_STEP b@@@\n";
    assert!(
        transcript(output, Ending::Exited(0), 9)
            .ends_with("traceback\n<halt>@@@BUILD_STEP b@@@\n<error Halted><wrapper error Halted>")
    );
}

#[test]
fn text_and_links_describe_the_open_sub_step() {
    let output = "@@@STEP_TEXT@preamble@@@\n@@@BUILD_STEP a@@@\n@@@STEP_TEXT@old@@@\n@@@STEP_CLEAR@@@\n\
                  @@@STEP_SUMMARY_TEXT@old@@@\n@@@STEP_SUMMARY_CLEAR@@@\n@@@STEP_SUMMARY_TEXT@sum@@@\n\
                  @@@STEP_TEXT@one@@@\n@@@STEP_TEXT@t@o@@@\n\
                  @@@STEP_LINK@a@b@http://x@@@\n@@@link@c@http://y@@@\n";
    assert!(transcript(output, Ending::Exited(0), 9).ends_with(
        "<passed Exited(0) one t@o sum [a@b](http://x) [c](http://y)>\
         <wrapper passed Exited(0) preamble>"
    ));
}

#[test]
fn past_the_step_limit_output_stays_in_the_last_sub_step() {
    assert_eq!(
        transcript("@@@BUILD_STEP a@@@\n@@@BUILD_STEP b@@@\n@@@STEP_FAILURE@@@\n", Ending::Done, 1),
        "<start a>@@@BUILD_STEP a@@@\n@@@BUILD_STEP b@@@\n@@@STEP_FAILURE@@@\n\
         <failed Done><wrapper failed Done>"
    );
}

#[test]
fn unfinished_and_endless_lines_are_not_held_back() {
    let passed_on = |output: String| -> usize {
        let effects = Script::new(9).read(output.into());
        effects.iter().map(|it| if let Effect::Output(bytes) = it { bytes.len() } else { 0 }).sum()
    };
    assert_eq!(passed_on("Testing: 0.. 10..".into()), 17);
    assert_eq!(passed_on(format!("@@@BUILD_STEP {}", "x".repeat(100_000))), 100_014);
}
