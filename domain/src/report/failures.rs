//! Failures in Markdown, as both comments show them. Whatever a log, a script or a commit named is set as code.

use diagnose::markdown::fence;
use diagnose::{Failure, counted};
use protocol::CommitHash;

use super::cause::{Cause, Sighting};
use super::layout::{Layout, Script};
use super::phrase::Style::Markdown;
use super::phrase::{excerpt_has_message, folded, link, place, series};
use super::{Links, file_url, trim};

const LONGEST_FILE_LINK: usize = 500;

pub struct Failures<'a> {
    pub links: &'a Links<'a>,
    /// Where files are linked.
    pub commit: &'a CommitHash,
    /// The comment tells of more than one builder, so a line must say which it means.
    pub names_builders: bool,
    pub layout: Layout,
}

impl Failures<'_> {
    /// The first causes with their excerpts, the next a line each, and a count of the rest.
    pub fn blocks(&self, causes: &[Cause<'_>]) -> Vec<String> {
        let (quoted, others) = causes.split_at(self.layout.quoted.min(causes.len()));
        quoted.iter().map(|cause| self.quote(cause)).chain(self.list(others)).collect()
    }

    fn quote(&self, cause: &Cause<'_>) -> String {
        let finding = cause.first.finding;
        let failure = &finding.failure;
        let mut text = format!("**{}** in {}", failure.kind.title(), finding.whereabouts(Markdown));
        if let Some(subjects) = cause.named_subjects(Markdown, self.layout.names) {
            text += &format!(": {subjects}");
        }
        if let Some(place) = self.linked_place(failure) {
            text += &format!(", at {place}");
        }
        text += &format!(" · {} · on {}", self.log("log", cause.first), self.builders(cause));
        if !excerpt_has_message(failure) {
            text += &format!("\n\n{}", Markdown.message(failure));
        }
        if !failure.excerpt.trim().is_empty() {
            let excerpt = trim::excerpt(&failure.excerpt, &failure.message, self.layout.excerpt);
            text += &format!("\n{}", fence(&excerpt));
        }
        text
    }

    /// The first builder's log is linked beside this. Each of the others leads to its own.
    fn builders(&self, cause: &Cause<'_>) -> String {
        let names = cause.builders.iter().enumerate().map(|(index, (builder, sighting))| {
            let name = Markdown.name(builder.as_str());
            if index == 0 { name } else { self.log(&name, *sighting) }
        });
        series(names, self.layout.names)
    }

    pub fn list(&self, causes: &[Cause<'_>]) -> Option<String> {
        let (listed, left_out) = causes.split_at(self.layout.listed.min(causes.len()));
        let mut lines: Vec<String> = listed.iter().map(|cause| self.line(cause, 1)).collect();
        if let Some(next) = left_out.first() {
            let count = counted(left_out.len(), "more failure");
            lines.push(format!("- {}", link(&count, &self.links.build(next.first.build))));
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    /// An item of a list, which names at most `names` tests.
    pub fn line(&self, cause: &Cause<'_>, names: usize) -> String {
        let failure = &cause.first.finding.failure;
        let (title, log) = (failure.kind.title(), self.log("log", cause.first));
        let (spot, message) = (cause.spot(Markdown, names), Markdown.message(failure));
        let mut text = format!("- **{title}** {spot}: {message} · {log}");
        if self.names_builders {
            text += &format!(" · on {}", cause.named_builders(Markdown, 1));
        }
        text
    }

    /// How to see the first cause again. `hint` is a sentence to end with.
    pub fn reproduce(&self, causes: &[Cause<'_>], hint: Option<&str>) -> Option<String> {
        let Sighting { build, finding, .. } = causes.first()?.first;
        let all = &finding.reproduction;
        let parts = [
            (Script::FromCheckout, "the checkout", &all.checkout),
            (Script::FromFirstStage, "the earlier stages", &all.earlier_stages),
            (Script::FromFailingStage, "the commands", &all.commands),
        ];
        let (mut lines, mut left_out) = (Vec::new(), Vec::new());
        for (script, part, its_lines) in parts {
            if self.layout.script >= script {
                lines.extend(its_lines.iter().map(String::as_str));
            } else if !its_lines.is_empty() {
                left_out.push(part);
            }
        }
        let page = link("the build's page", &self.links.build(build));
        let hint = hint.map(|hint| format!("\n{hint}")).unwrap_or_default();
        if lines.is_empty() {
            return Some(format!("To reproduce it, see {page}.{hint}"));
        }
        let start = match left_out.as_slice() {
            [] => "In an empty folder".to_owned(),
            parts => format!("After {} (see {page})", parts.join(" and ")),
        };
        let summary = if causes.len() > 1 { "Reproduce the first failure" } else { "Reproduce" };
        Some(folded(summary, &format!("{start}:\n{}{hint}", fence(&lines.join("\n")))))
    }

    fn linked_place(&self, failure: &Failure) -> Option<String> {
        let (place, file) = (Markdown.name(&place(failure)?), failure.file.as_ref()?);
        let forge = self.links.forge.filter(|_| failure.in_checkout);
        Some(match forge.map(|forge| file_url(forge, self.commit, file, failure.line)) {
            Some(url) if url.as_str().len() <= LONGEST_FILE_LINK => link(&place, &url),
            _ => place,
        })
    }

    fn log(&self, text: &str, sighting: Sighting<'_>) -> String {
        link(text, &self.links.log(sighting.build, sighting.finding))
    }
}
