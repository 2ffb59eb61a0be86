//! The comment on an open pull request.

use diagnose::{Diagnoser, Exit};

use super::*;

fn comment(head: &Head, rows: &[Row]) -> Premerge {
    with_links(|links| premerge(links, head, rows))
}

fn flake() -> Finding {
    let failure = test_failure(2, "offload/test/malloc.c", "memory access fault");
    judged(failure, Verdict::Flaky, "It passed on a rerun.", &[44])
}

#[test]
fn new_failures_are_shown_and_excused_ones_folded_away_with_their_evidence() {
    let new = test_failure(1, "llvm/test/case-1.ll", "CHECK: expected string not found");
    let new =
        judged(new, Verdict::New, "It failed again on a rerun, and the base passes.", &[43, 30]);
    let rows = [
        row("windows", 42, Standing::Excused, vec![flake()]),
        row("linux", 41, Standing::Failed, vec![new]),
    ];
    let Premerge { body, is_news } = comment(&head(), &rows);
    assert!(is_news && body.len() < 2_000, "{}", body.len());
    assert_snapshot!(body);
}

#[test]
fn a_conflict_is_news_and_names_its_files() {
    let head = Head { conflicts: vec!["llvm/lib/IR/Value.cpp".to_owned()], ..head() };
    let Premerge { body, is_news } =
        comment(&head, &[row("linux", 41, Standing::Conflict, vec![])]);
    assert!(is_news);
    assert_snapshot!(body);
}

#[test]
fn what_is_not_the_authors_doing_is_no_news_and_only_rewrites_a_comment() {
    let old =
        judged(compile_error(), Verdict::AlreadyBroken, "The base fails the same way.", &[30]);
    let unjudged = Finding { verdict: Verdict::Pending, ..compile_error() };
    let bodies = [
        (Standing::Running, vec![]),
        (Standing::Judging, vec![unjudged]),
        (Standing::AwaitingApproval, vec![]),
        (Standing::Passed, vec![]),
        (Standing::Excused, vec![flake()]),
        (Standing::BaseBroken, vec![old]),
        (Standing::Error("The worker gpu-1 was silent for 5m.".to_owned()), vec![]),
    ]
    .map(|(standing, findings)| {
        let Premerge { body, is_news } = comment(&head(), &[row("linux", 41, standing, findings)]);
        assert!(!is_news, "{body}");
        body
    });
    assert_snapshot!(bodies.join("\n\n"));
}

#[test]
fn a_head_that_has_ended_is_never_news_and_promises_nothing() {
    let head = Head { ended: Some("The pull request was closed.".to_owned()), ..head() };
    for standing in [Standing::Failed, Standing::Conflict, Standing::BaseBroken, Standing::Running]
    {
        let Premerge { body, is_news } =
            comment(&head, &[row("linux", 41, standing, vec![compile_error()])]);
        assert!(!is_news && body.matches("was closed").count() == 1, "{body}");
        assert!(!body.contains("again") && !body.contains("| Testing"), "{body}");
    }
}

#[test]
fn five_hundred_failures_on_200_builders_are_grouped_by_cause_and_every_builder_has_its_row() {
    let failure =
        |n: usize| test_failure(n, "lib/Value.cpp", &format!("Assertion {} failed", n % 6));
    let findings: Vec<_> = (0..500).map(failure).chain([flake()]).collect();
    let on = |name: &str, n: i64| {
        row(&format!("{name}-{n}"), 914_000 + n, Standing::Failed, findings.clone())
    };

    let body = comment(&head(), &Vec::from_iter((0..200).map(|n| on("clang-linux", n)))).body;
    assert!((0..200).all(|n| body.contains(&format!("| [`clang-linux-{n}`]"))));
    assert!((0..6).all(|n| body.matches(&format!("Assertion {n} failed")).count() == 1), "{body}");
    assert!(body.contains("fails on 200 builders") && body.contains("memory access fault"));
    assert!(body.len() < 30_000, "{}", body.len());

    let long = "x".repeat(120);
    let body = comment(&head(), &Vec::from_iter((0..400).map(|n| on(&long, n)))).body;
    assert!(body.len() < LONGEST_COMMENT && body.contains("Reproduce"), "{}", body.len());
}

#[test]
fn a_link_error_with_many_missing_symbols_is_short_and_names_them() {
    let mut log = format!("FAILED: bin/tool.exe\nlld-link.exe {}\n", "lib\\Some.lib ".repeat(90));
    for n in 0..20 {
        log += &format!(
            "lld-link: error: undefined symbol: struct gfx::Shader const * __cdecl gfx::shader{n}(unsigned char, bool)\n\
             >>> referenced by Render.lib(Passes.cpp.obj):(public: void __cdecl gfx::Passes::run(class gfx::Frame &))\n\n"
        );
    }
    let mut diagnoser = Diagnoser::new(Default::default());
    diagnoser.feed(format!("{log}ninja: build stopped: subcommand failed.\n").as_bytes());
    let failures = diagnoser.finish(Exit::Unknown).failures.into_iter();
    let findings =
        failures.map(|failure| at_llvm_size(Finding { failure, ..compile_error() })).collect();
    let rows = [
        row("linux", 41, Standing::Passed, vec![]),
        row("windows", 42, Standing::Failed, findings),
    ];
    let body = comment(&head(), &rows).body;
    assert!(body.len() < 2_000 && body.contains("gfx::shader1("), "{body}");
    assert_snapshot!(body);
}
