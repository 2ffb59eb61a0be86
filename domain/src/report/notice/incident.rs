//! Notices of an incident. The two kinds name an occasion alike, so whoever is due both hears of it once.

use diagnose::counted;
use protocol::CommitHash;

use super::{SUBJECT, body, indented};
use crate::build::Commit;
use crate::incident::{Ending, Incident, IncidentId, IncidentState};
use crate::report::accusation::{broken, try_hint};
use crate::report::cause::{Cause, causes};
use crate::report::phrase::Style::Plain;
use crate::report::phrase::{SHORT_LIST, excerpt_has_message, one_line, place};
use crate::report::{Accusation, Breakage, Fate, Links, Notice, commit_url, trim};

const QUOTED: usize = 2;
const LISTED: usize = 10;
const LONGEST_EXCERPT: usize = 1_000;
const LONGEST_REASON: usize = 2_000;
const LONGEST_SCRIPT: usize = 8_000;
const LONGEST_COMMIT_SUBJECT: usize = 120;

/// For the author of `commit`, and the chat.
pub fn culprit_notice(links: &Links<'_>, commit: &Commit, accusation: &Accusation) -> Notice {
    let draft = Draft::new(links, accusation.incident, &accusation.breakages);
    let (short, on) = (commit.hash.short(), &draft.on);
    let (sequel, news) = match &accusation.fate {
        Fate::Broken => ("", format!("Commit {short} broke {on}.")),
        Fate::Fixed { at } => {
            ("/fixed", format!("Fixed as of {}: commit {short} had broken {on}.", at.short()))
        }
        Fate::Reverted { by } => {
            ("/reverted", format!("Reverted by {}: commit {short} broke {on}.", by.short()))
        }
        Fate::Retracted { why } => {
            let why = Plain.sentence(why);
            (
                "/retracted",
                format!("We were wrong, sorry: commit {short} did not break {on}. {why}"),
            )
        }
    };
    let mut paragraphs = vec![news, draft.commit(commit)];
    match accusation.fate {
        Fate::Broken | Fate::Reverted { .. } => {
            paragraphs.extend(draft.failures(QUOTED));
            paragraphs.push(format!(
                "{}\n{}",
                draft.why(&commit.hash, accusation),
                draft.evidence()
            ));
            paragraphs.extend(draft.reproduce());
            paragraphs.extend(draft.hint());
        }
        Fate::Fixed { .. } | Fate::Retracted { .. } => {
            paragraphs.extend(draft.failures(0));
            paragraphs.push(draft.evidence());
        }
    }
    draft.finish(format!("culprit-{}{sequel}", commit.hash), paragraphs)
}

/// For owners and the chat: how the search ended, and later how the incident closed. `suspects` are those that remain.
pub fn incident_notice(
    links: &Links<'_>,
    incident: &Incident,
    breakages: &[Breakage],
    suspects: &[Commit],
    culprit: Option<&Commit>,
) -> Notice {
    let draft = Draft::new(links, incident.id, breakages);
    let (mut occasion, ending) = ending(incident, &draft.on);
    let closing = closing(incident);
    let mut paragraphs = vec![match &closing {
        Some((_, sentence)) => format!("{sentence}\n{ending}"),
        None => ending,
    }];
    paragraphs.extend(culprit.map(|commit| draft.commit(commit)));
    let reason = incident.reason.as_ref().filter(|reason| !reason.trim().is_empty());
    paragraphs.extend(reason.map(|reason| indented(&trim::start(reason, LONGEST_REASON))));
    paragraphs.extend(draft.failures(if closing.is_some() { 0 } else { QUOTED }));
    if closing.is_none() && incident.outcome == Some(Ending::Inconclusive) {
        paragraphs.extend(remaining(suspects));
    }
    let mut evidence = vec![draft.evidence()];
    evidence
        .extend(incident.corrected_by.iter().map(|by| format!("Corrected by: {}", Plain.name(by))));
    evidence.extend(incident.bug.iter().map(|bug| format!("Bug: {}", Plain.sentence(bug))));
    paragraphs.push(evidence.join("\n"));
    match closing {
        Some((sequel, _)) => occasion += sequel,
        None if incident.outcome == Some(Ending::Machine) => paragraphs.extend(draft.reproduce()),
        None => paragraphs.extend(draft.reproduce().into_iter().chain(draft.hint())),
    }
    draft.finish(occasion, paragraphs)
}

/// The occasion, and a sentence.
fn ending(incident: &Incident, on: &str) -> (String, String) {
    let failure = format!("The failure of {on} on {}", Plain.name(&incident.branch));
    let sentence = match (incident.outcome, &incident.culprit) {
        (Some(Ending::Culprit), Some(commit)) => {
            let sentence = format!("{failure} came from commit {}.", commit.short());
            return (format!("culprit-{commit}"), sentence);
        }
        (Some(Ending::Flaky), _) => format!("{failure} is flaky, so no commit is blamed."),
        (Some(Ending::Machine), _) => {
            format!("{failure} came from the machine, not from a commit.")
        }
        (Some(Ending::Inconclusive | Ending::Culprit), _) | (None, _) => {
            format!("{failure} was not traced to one commit.")
        }
    };
    (incident.outcome.map_or("searching".to_owned(), |ending| ending.to_string()), sentence)
}

/// The sequel to the occasion, and a sentence. It is no news that a flaky test has passed again.
fn closing(incident: &Incident) -> Option<(&'static str, String)> {
    if incident.outcome == Some(Ending::Flaky) {
        return None;
    }
    match (&incident.reverted_by, &incident.fixed_at) {
        (Some(by), _) => Some(("/reverted", format!("Reverted by {}.", by.short()))),
        _ if incident.state != IncidentState::Closed => None,
        (None, Some(at)) => Some(("/fixed", format!("Fixed as of {}.", at.short()))),
        (None, None) => Some(("/closed", "This incident is closed.".to_owned())),
    }
}

fn remaining(suspects: &[Commit]) -> Option<String> {
    let mut lines: Vec<String> = suspects.iter().take(LISTED).map(summary).collect();
    let more = suspects.len() - lines.len();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    let count = counted(suspects.len(), "suspect");
    (!lines.is_empty()).then(|| format!("That leaves {count}:\n\n{}", indented(&lines.join("\n"))))
}

fn summary(commit: &Commit) -> String {
    let subject = one_line(&trim::start(&commit.subject, LONGEST_COMMIT_SUBJECT));
    format!("{} {subject} ({})", commit.hash.short(), Plain.name(&commit.author))
}

struct Draft<'a> {
    links: &'a Links<'a>,
    incident: IncidentId,
    breakages: &'a [Breakage],
    causes: Vec<Cause<'a>>,
    /// The builders, for a sentence.
    on: String,
}

impl<'a> Draft<'a> {
    fn new(links: &'a Links<'a>, incident: IncidentId, breakages: &'a [Breakage]) -> Self {
        let causes = causes(breakages.iter().flat_map(Breakage::sightings));
        let on =
            if breakages.is_empty() { "a builder".to_owned() } else { broken(breakages, Plain) };
        Self { links, incident, breakages, causes, on }
    }

    fn commit(&self, commit: &Commit) -> String {
        let page = self.links.forge.map(|forge| commit_url(forge, &commit.hash).to_string());
        indented(&format!("{}\n{}", summary(commit), page.unwrap_or(commit.hash.to_string())))
    }

    /// So many causes with their excerpts, the next a line each, and a count of the rest.
    fn failures(&self, quoted: usize) -> Vec<String> {
        let (quoted, others) = self.causes.split_at(quoted.min(self.causes.len()));
        let mut lines: Vec<String> = others.iter().take(LISTED).map(line).collect();
        let more = others.len() - lines.len();
        lines.extend((more > 0).then(|| format!("- {}", counted(more, "more failure"))));
        let list = (!lines.is_empty()).then(|| lines.join("\n"));
        quoted.iter().map(|cause| self.quote(cause)).chain(list).collect()
    }

    fn quote(&self, cause: &Cause<'_>) -> String {
        let finding = cause.first.finding;
        let failure = &finding.failure;
        let mut text = format!("{} in {}", failure.kind.title(), finding.whereabouts(Plain));
        if let Some(subjects) = cause.named_subjects(Plain, SHORT_LIST) {
            text += &format!(": {subjects}");
        }
        if let Some(place) = place(failure) {
            text += &format!(", at {}", Plain.name(&place));
        }
        let mut excerpt = trim::excerpt(&failure.excerpt, &failure.message, LONGEST_EXCERPT);
        if !excerpt_has_message(failure) {
            excerpt = format!("{}\n{excerpt}", Plain.message(failure));
        }
        let log = self.links.log(cause.first.build, finding);
        let on = cause.named_builders(Plain, SHORT_LIST);
        format!("{text}, on {on}:\n\n{}\n\nLog: {log}", indented(&excerpt))
    }

    fn why(&self, commit: &CommitHash, accusation: &Accusation) -> String {
        let alone = self.breakages.len() == 1 && self.causes.len() == 1;
        format!("Why this commit: {}", accusation.why(commit, Plain, alone))
    }

    fn evidence(&self) -> String {
        let worker = self.breakages.first().map(|first| format!("\nWorker: {}", first.worker));
        format!("Evidence: {}{}", self.links.incident(self.incident), worker.unwrap_or_default())
    }

    fn reproduce(&self) -> Option<String> {
        let cause = self.causes.first()?;
        let all = &cause.first.finding.reproduction;
        let script = [&all.checkout[..], &all.earlier_stages, &all.commands].concat().join("\n");
        let which = if self.causes.len() > 1 { "the first failure" } else { "it" };
        Some(if script.is_empty() || script.len() > LONGEST_SCRIPT {
            format!("To reproduce {which}, see {}", self.links.build(cause.first.build))
        } else {
            format!("To reproduce {which}, in an empty folder:\n\n{}", indented(&script))
        })
    }

    fn hint(&self) -> Option<String> {
        try_hint(self.causes.first()?, self.breakages)
    }

    /// Mail programs thread by subject too, so it holds only what is known from the start.
    fn finish(&self, occasion: String, paragraphs: Vec<String>) -> Notice {
        let first = self.breakages.first().map(|first| format!(": {} failed", first.builder));
        Notice {
            thread: Notice::thread_of(self.incident),
            occasion,
            subject: format!("{SUBJECT} Incident {}{}", self.incident, first.unwrap_or_default()),
            body: body(paragraphs),
            url: self.links.incident(self.incident),
        }
    }
}

fn line(cause: &Cause<'_>) -> String {
    let failure = &cause.first.finding.failure;
    format!("- {} {}: {}", failure.kind.title(), cause.spot(Plain, 1), Plain.message(failure))
}
