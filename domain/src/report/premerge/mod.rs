//! The comment on a pull request before it merges.

mod excused;
mod table;

use diagnose::counted;
use indexmap::IndexSet;
use protocol::BuildId;

use self::excused::Excused;
use self::table::Table;
use super::cause::{Cause, causes};
use super::failures::Failures;
use super::layout::{self, Layout};
use super::phrase::Style::Markdown;
use super::phrase::{self, SHORT_LIST, link, series};
use super::row::{Told, approval_command, most_urgent, told};
use super::{Links, PREMERGE_MARKER, Row};
use crate::build;
use crate::pull::Head;
use crate::standing::Standing;

const LISTED_CONFLICTS: usize = 10;
/// A comment with more causes than a short list may be this much longer for each, up to a point.
const ROOM_FOR_A_CAUSE: usize = 400;
const MOST_ROOM_FOR_CAUSES: usize = 4_000;
const RETRY: &str = "Comment `/buildwright retry` to run it again.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Premerge {
    pub body: String,
    /// If not, it only brings up to date a comment that is already there.
    pub is_news: bool,
}

pub fn premerge(links: &Links<'_>, head: &Head, rows: &[Row]) -> Premerge {
    let told = told(Some(head), rows);
    let new = causes(rows.iter().flat_map(Row::new_sightings));
    let comment = Comment { links, head, rows: &told, new: &new };
    let has = |standing| rows.iter().any(|row| row.standing == standing);
    let conflicts = has(Standing::Conflict);
    let body = if conflicts { comment.conflict() } else { comment.results(&Excused::of(rows)) };
    let is_news = head.ended.is_none() && (conflicts || has(Standing::Failed) || !new.is_empty());
    Premerge { body, is_news }
}

struct Comment<'a> {
    links: &'a Links<'a>,
    head: &'a Head,
    rows: &'a [Told<'a>],
    new: &'a [Cause<'a>],
}

impl Comment<'_> {
    fn conflict(&self) -> String {
        let base = self.base();
        let (files, commit) = (&self.head.conflicts, Markdown.name(self.head.commit.short()));
        let shown = files.iter().take(LISTED_CONFLICTS);
        let mut lines: Vec<_> = shown.map(|file| format!("- {}", Markdown.name(file))).collect();
        let more = files.len() - lines.len();
        lines.extend((more > 0).then(|| format!("- {}", counted(more, "more file"))));
        let advice = self.ending().unwrap_or_else(|| {
            format!("Merge {base} or rebase onto it, and push again. {}", self.all_results())
        });
        let at = Markdown.name(self.head.base_commit.short());
        finish([
            format!("### This change conflicts with {base}"),
            format!("{commit} cannot be merged into {base} at {at}, so nothing was tested."),
            lines.join("\n"),
            self.describe_moved_base(),
            advice,
        ])
    }

    fn results(&self, excused: &Excused<'_>) -> String {
        let table = Table::new(self.links, self.head, self.rows);
        let more_causes = (self.new.len() + excused.len()).saturating_sub(SHORT_LIST);
        let room = table.surplus + (more_causes * ROOM_FOR_A_CAUSE).min(MOST_ROOM_FOR_CAUSES);
        let (heading, advice) = self.headline();
        let advice = self.ending().or(advice).unwrap_or_default();
        let top = [
            format!("### {heading}"),
            advice,
            self.tested(),
            self.describe_moved_base(),
            table.text,
        ];
        layout::fit(room, |layout| {
            let failures = self.failures(layout);
            let mut blocks = top.to_vec();
            blocks.extend(failures.blocks(self.new));
            blocks.extend(self.why());
            blocks.extend(failures.reproduce(self.new, None));
            blocks.extend(excused.render(&failures));
            finish(blocks)
        })
    }

    fn failures(&self, layout: Layout) -> Failures<'_> {
        let names_builders = self.rows.len() > 1;
        Failures { links: self.links, commit: &self.head.commit, names_builders, layout }
    }

    /// The heading, and what the reader can do or expect.
    fn headline(&self) -> (String, Option<String>) {
        let is_failing = |told: &&Told<'_>| {
            told.standing == Standing::Failed || told.row.new_sightings().next().is_some()
        };
        let failing: Vec<_> = self.rows.iter().filter(is_failing).collect();
        let urgent = most_urgent(self.rows);
        let named = if failing.is_empty() { &urgent } else { &failing };
        let on =
            phrase::builders(named.iter().map(|told| Markdown.name(told.row.builder.as_str())));
        let standing = match urgent.first() {
            None => return ("No builder applies to this change".to_owned(), None),
            Some(_) if !failing.is_empty() => &Standing::Failed,
            Some(first) => &first.standing,
        };
        let base = self.base();
        match standing {
            Standing::Failed | Standing::Conflict => (format!("This change fails on {on}"), None),
            Standing::BaseBroken => (
                format!("Not tested: {base} is broken"),
                Some(format!(
                    "That is not this change's fault, and it runs again once {base} is fixed."
                )),
            ),
            Standing::Error(_) => (
                format!("Not tested: machine trouble on {on}"),
                Some(format!("That is not this change's fault. {RETRY}")),
            ),
            Standing::NotTested(_) => (format!("Not tested on {on}"), Some(RETRY.to_owned())),
            Standing::Cancelled(_) => ("Testing was cancelled".to_owned(), Some(RETRY.to_owned())),
            Standing::AwaitingApproval => (
                "Waiting for approval".to_owned(),
                Some(format!("A maintainer can comment `{}`.", approval_command(self.head))),
            ),
            Standing::NotAdmitted => (
                format!("Waiting: no worker admits this change for {on}"),
                Some("An operator can allow it with a worker's `pull_requests`.".to_owned()),
            ),
            Standing::Judging | Standing::Running | Standing::Queued => {
                ("Testing the latest push".to_owned(), None)
            }
            Standing::Draft => ("Waiting until this is no longer a draft".to_owned(), None),
            Standing::Excused => {
                ("This change passed".to_owned(), Some("What failed is not its fault.".to_owned()))
            }
            Standing::Passed => ("This change passed".to_owned(), None),
        }
    }

    fn ending(&self) -> Option<String> {
        let why = Markdown.sentence(self.head.ended.as_ref()?);
        Some(format!("**These results are final.** {why}"))
    }

    fn tested(&self) -> String {
        let commit = Markdown.name(self.head.commit.short());
        let place = match self.head.cause {
            build::Cause::MergeQueue => "in the merge queue".to_owned(),
            _ => format!("on top of {}", self.base()),
        };
        format!("Commit {commit}, {place} · {}", self.all_results())
    }

    /// Empty unless the base branch has moved since a current head was tested.
    fn describe_moved_base(&self) -> String {
        match &self.head.outdated_base {
            Some(commit) if self.head.ended.is_none() => format!(
                "{} has moved since {}, the base of these results. Comment `/buildwright retry` to test on its tip.",
                self.base(),
                Markdown.name(commit.short())
            ),
            _ => String::new(),
        }
    }

    fn all_results(&self) -> String {
        link("All results", &self.links.pull_request(&self.head.repository, self.head.pull_request))
    }

    fn why(&self) -> Option<String> {
        let evidence = self.new.first()?.first.finding.evidence.as_ref()?;
        let builds = IndexSet::from_iter(evidence.builds.iter().copied());
        Some(format!("**Why this change:** {}", cite(self.links, &evidence.summary, &builds)))
    }

    fn base(&self) -> String {
        Markdown.name(&self.head.base_branch)
    }
}

/// A verdict's evidence, with links to the builds that it rests on.
fn cite(links: &Links<'_>, summary: &str, builds: &IndexSet<BuildId>) -> String {
    let summary = Markdown.sentence(summary);
    let linked = builds.iter().map(|build| link(&format!("build {build}"), &links.build(*build)));
    match builds.len() {
        0 => summary,
        _ => format!("{summary} See {}.", series(linked, SHORT_LIST)),
    }
}

fn finish(blocks: impl IntoIterator<Item = String>) -> String {
    let blocks: Vec<_> = blocks.into_iter().filter(|block| !block.is_empty()).collect();
    format!("{PREMERGE_MARKER}\n{}\n", blocks.join("\n\n"))
}
