//! Strangers' text stays text in every report.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::*;

/// All that a CommonMark parser finds outside code: prose, HTML and where links lead.
fn live_parts(body: &str) -> (String, Vec<String>, Vec<String>) {
    let (mut prose, mut html, mut links) = (String::new(), Vec::new(), Vec::new());
    let mut in_fence = false;
    for event in Parser::new_ext(body, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_fence = true,
            Event::End(TagEnd::CodeBlock) => in_fence = false,
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url.into_string());
            }
            Event::Text(text) if !in_fence => prose += &text,
            Event::Html(tag) | Event::InlineHtml(tag) => html.push(tag.trim().to_owned()),
            _ => {}
        }
    }
    (prose, html, links)
}

fn hostile_text() -> impl Strategy<Value = String> {
    let spaced = "` `` ``` ~~~ \\ / .. | é 🔥 www.EVIL.org GH-EVIL @EVIL #1 </details> <!-- ](//EVIL) [ ) **EVIL";
    let others = ["\n", "\r", "\n\n", "    ", "\0", "\x1b[31m", "<img src=EVIL>", POSTMERGE_MARKER];
    let long = ["`".repeat(300), "@EVIL ".repeat(2_000)];
    let pieces: Vec<String> =
        spaced.split(' ').chain(others).map(str::to_owned).chain(long).collect();
    prop::collection::vec(prop::sample::select(pieces), 0..6).prop_map(|pieces| pieces.concat())
}

fn hostile_finding() -> impl Strategy<Value = Finding> {
    let kinds = prop::sample::select(vec![Kind::Compile, Kind::Test, Kind::Script]);
    let verdicts = prop::sample::select(vec![Verdict::New, Verdict::Flaky, Verdict::Machine]);
    (kinds, verdicts, prop::array::uniform8(hostile_text()), any::<bool>()).prop_map(
        |(kind, verdict, texts, staged)| {
            let [subject, file, message, excerpt, stage, step_name, command, summary] = texts;
            let mut finding = finding(kind, &subject, &file, &message);
            finding.failure.excerpt = excerpt;
            finding.reproduction.commands.push(command);
            let finding = judged(finding, verdict, &summary, &[1]);
            Finding { stage: staged.then_some(stage), step_name, file_changed: true, ..finding }
        },
    )
}

fn hostile_findings() -> impl Strategy<Value = Vec<Finding>> {
    prop::collection::vec(hostile_finding(), 1..7)
}

fn hostile_accusation() -> impl Strategy<Value = Accusation> {
    let retracted = hostile_text().prop_map(|why| Fate::Retracted { why });
    let fates = prop_oneof![Just(Fate::Broken), Just(Fate::Fixed { at: hash(1) }), retracted];
    (hostile_findings(), hostile_text(), fates).prop_map(|(findings, by, fate)| Accusation {
        proof: Proof::Named { by },
        fate,
        ..accusation(vec![Breakage { tryable: true, ..breakage("b", 2, findings) }])
    })
}

fn hostile_head() -> impl Strategy<Value = (Head, Vec<Row>)> {
    let texts = prop::array::uniform3(hostile_text());
    (hostile_findings(), texts, prop::option::of(hostile_text()), 0..5_usize).prop_map(
        |(findings, [base_branch, file, why], ended, pick)| {
            use Standing::*;
            let standings = [Failed, Conflict, BaseBroken, Error(why.clone()), Running];
            let first = row("a", 1, standings[pick].clone(), findings);
            let rows = vec![
                first,
                row("b", 2, NotTested(why.clone()), vec![]),
                row("c", 3, Cancelled(why), vec![]),
            ];
            (Head { base_branch, conflicts: vec![file], ended, ..head() }, rows)
        },
    )
}

fn assert_inert(body: &str, marker: &str) {
    assert!(body.len() < 10_000);
    assert!(!body.contains(&"`".repeat(81)), "more than GitHub's renderer can pair");
    assert!(!body.contains(['\0', '\r', '\x1b']));

    let (prose, html, links) = live_parts(body);
    assert!(!prose.contains("EVIL") && !prose.contains(['`', '#', '<', '[', '|']), "{prose}");
    assert_eq!(html[0], marker);
    for fold in html[1..].chunks(2) {
        let summary =
            fold[0].strip_prefix("<details><summary>").unwrap().strip_suffix("</summary>");
        assert!(!summary.unwrap().contains(['<', '`', '@']) && fold[1] == "</details>", "{html:?}");
    }
    let ours = [DASHBOARD.to_owned(), format!("{PAGES}blob/{COMMIT}"), format!("{PAGES}commit/")];
    assert!(links.iter().all(|url| ours.iter().any(|page| url.starts_with(page))), "{links:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(100)
    })]

    #[test]
    fn in_the_postmerge_comment(accusation in hostile_accusation()) {
        let body = with_links(|links| postmerge(links, &culprit(), &[accusation]));
        assert_inert(&body, POSTMERGE_MARKER);
        prop_assert!(live_parts(&body).0.contains("Evidence"));
    }

    #[test]
    fn in_the_premerge_comment((head, rows) in hostile_head()) {
        assert_inert(&with_links(|links| premerge(links, &head, &rows)).body, PREMERGE_MARKER);
    }

    #[test]
    fn in_statuses((head, rows) in hostile_head()) {
        for Status { description, .. } in with_links(|links| head_statuses(links, &head, &rows)) {
            prop_assert!((1..=140).contains(&description.len()), "{description}");
            prop_assert!(!description.contains(|next: char| next.is_control() || next.len_utf8() > 3));
        }
    }

    #[test]
    fn in_notices(accusation in hostile_accusation(), subject in hostile_text(), author in hostile_text()) {
        let commit = Commit { author, ..commit(culprit(), &subject) };
        let notice = with_links(|links| culprit_notice(links, &commit, &accusation));
        prop_assert_eq!(notice.subject, "[Buildwright] Incident 7: b failed");
        prop_assert!(notice.body.len() < 20_000 && !notice.body.contains(['\0', '\r', '\x1b']));
        for line in notice.body.lines() {
            prop_assert!(line.is_empty() || line.starts_with("    ") || line.starts_with("- ") || line.starts_with(char::is_uppercase), "{line}");
        }
    }
}
