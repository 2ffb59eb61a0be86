//! The comment on a merged pull request.

use super::*;

fn comment(breakages: &[Breakage]) -> String {
    of_incidents(&[accusation(breakages.to_vec())])
}

fn of_incidents(accusations: &[Accusation]) -> String {
    with_links(|links| postmerge(links, &culprit(), accusations))
}

#[test]
fn an_edit_says_at_the_top_what_has_happened_since() {
    let why = "It failed at the parent too.".to_owned();
    let fates = [
        Fate::Fixed { at: hash(0xf1) },
        Fate::Reverted { by: hash(0xee) },
        Fate::Retracted { why },
    ];
    let broken = accusation(vec![breakage("ppc64le", 41, vec![compile_error()])]);
    let edits = fates.map(|fate| of_incidents(&[Accusation { fate, ..broken.clone() }]));
    assert_snapshot!(edits.join("\n\n"));
}

#[test]
fn several_incidents_share_one_comment_that_leads_with_what_is_still_broken() {
    let on = |incident, builder, finding| Accusation {
        incident: IncidentId(incident),
        ..accusation(vec![breakage(builder, 40 + incident, vec![finding])])
    };
    let by = "release-script".to_owned();
    assert_snapshot!(of_incidents(&[
        Accusation {
            fate: Fate::Fixed { at: hash(0xf1) },
            ..on(1, "arm", test_failure(1, "a.ll", "gone"))
        },
        Accusation { proof: Proof::OnlySuspect, ..on(2, "ppc64le", compile_error()) },
        Accusation { proof: Proof::Named { by }, ..on(3, "gpu", test_failure(2, "b.ll", "fault")) },
    ]));
}

#[test]
fn one_failure_shows_its_cause_its_evidence_and_its_commands() {
    let broken = breakage("ppc64le-lld-multistage", 41, vec![compile_error()]);
    assert_snapshot!(comment(&[Breakage { tryable: true, ..broken }]));
}

#[test]
fn builders_and_tests_that_share_a_cause_share_its_excerpt() {
    let assertion = |number| test_failure(number, "llvm/lib/IR/Value.cpp", "Assertion `V' failed");
    let other = breakage("gpu", 52, vec![assertion(2), assertion(3)]);
    assert_snapshot!(comment(&[breakage("ppc64le", 41, vec![assertion(1), assertion(2)]), other]));
}

#[test]
fn two_compilers_that_reject_one_line_are_one_cause() {
    let clang = finding(Kind::Compile, "a.o", "a.c", "use of undeclared identifier 'x'");
    let gcc = finding(Kind::Compile, "a.o", "a.c", "'x' undeclared");
    let body = comment(&[breakage("clang", 2, vec![clang]), breakage("gcc", 4, vec![gcc])]);
    assert_eq!(body.matches("Compile error").count(), 1, "{body}");
    assert!(body.contains("on `clang` and [`gcc`]"), "{body}");
}

#[test]
fn a_cause_in_two_stages_is_quoted_once() {
    let stage1 = Finding { step: StepNumber(3), stage: Some("stage1".into()), ..compile_error() };
    let body = comment(&[breakage("b", 2, vec![stage1, compile_error()])]);
    assert_eq!(body.matches("copy elision").count(), 1, "{body}");
}

#[test]
fn a_weak_signature_does_not_join_different_steps() {
    let step = |name: &str| {
        let mut finding = finding(Kind::Script, "x", "x.sh", "exit code 1");
        finding.failure.signature.weak = true;
        Finding { stage: None, step_name: name.to_owned(), ..finding }
    };
    let body = comment(&[breakage("b", 2, vec![step("docs"), step("package")])]);
    assert!(body.contains("in step `docs`") && body.contains("in step `package`"), "{body}");
}

#[test]
fn it_claims_only_what_is_known() {
    let mut timeout = finding(Kind::Timeout, "", "/usr/include/a.h", "timed out after 20m");
    timeout.failure.subject = None;
    timeout.failure.in_checkout = false;
    timeout.failure.log_line = None;
    timeout.failure.excerpt = "[7/9] Linking".to_owned();
    timeout.reproduction = Reproduction::default();
    let other = breakage("b", 2, vec![timeout]);
    assert_snapshot!(comment(&[other]));
}

#[test]
fn long_commands_push_out_the_earlier_stages_and_are_never_cut() {
    let finding = at_llvm_size(compile_error());
    let body = comment(&[breakage("ppc64le-lld-multistage-test", 914_945, vec![finding.clone()])]);
    assert!(body.len() < 2_000, "{}", body.len());
    assert!(body.contains(&finding.failure.excerpt), "{body}");
    assert!(body.contains(&finding.reproduction.commands.join("\n")), "{body}");
    assert!(body.contains("After the checkout and the earlier stages (see"), "{body}");
}

#[test]
fn the_longest_excerpt_is_trimmed_around_its_message() {
    let mut finding = at_llvm_size(compile_error());
    let includes = "In file included from llvm/include/llvm/ADT/SmallVector.h:12:\n".repeat(60);
    finding.failure.excerpt.insert_str(0, &includes);
    let body = comment(&[breakage("ppc64le-lld-multistage-test", 914_945, vec![finding.clone()])]);
    assert!(body.len() < 2_000, "{}", body.len());
    assert_eq!(body.matches(&finding.failure.message).count(), 1, "{body}");
}

#[test]
fn of_500_failures_the_widest_cause_is_quoted_and_the_rest_counted() {
    let own = (0..200).map(|n| test_failure(n, &format!("test/case-{n}.ll"), "CHECK: not found"));
    let shared = (200..500).map(|n| test_failure(n, "lib/Value.cpp", "Assertion `V' failed"));
    let body = comment(&[breakage("ppc64le", 41, own.chain(shared).collect())]);
    assert!(body.len() < 2_000, "{}", body.len());
    assert_snapshot!(body);
}

#[test]
fn fifty_builders_make_a_short_comment() {
    let on = |n: i64| {
        breakage(&format!("clang-linux-{n}"), 914_000 + n, vec![at_llvm_size(compile_error())])
    };
    let body = comment(&(0..50).map(on).collect::<Vec<_>>());
    assert!(body.len() < 2_000, "{}", body.len());
    assert!(body.contains("broke 50 builders") && body.contains("[`clang-linux-2`]"), "{body}");
    assert_eq!(body.matches("copy elision").count(), 1);
}

#[test]
fn joined_comments_have_one_marker_and_only_whole_sections() {
    let one = comment(&[breakage("b", 2, vec![compile_error()])]);
    assert_eq!(join(std::slice::from_ref(&one)), one);

    let joined = join(&vec![one; 250]);
    assert!(joined.len() <= LONGEST_COMMENT);
    assert_eq!(joined.matches(POSTMERGE_MARKER).count(), 1);
    let shown = joined.matches("\n### This change broke").count();
    assert_eq!(joined.matches("</details>\n\n---\n\n").count(), shown);
    assert!(
        joined.ends_with(&format!(
            "{} more commits of this pull request also broke a builder.\n",
            250 - shown
        )),
        "{joined}"
    );
}
