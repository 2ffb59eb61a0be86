//! Groups what builders found, so that a report states each cause once.

use std::cmp::Reverse;
use std::collections::HashMap;

use diagnose::Kind;
use indexmap::{IndexMap, IndexSet};
use protocol::BuildId;

use super::Finding;
use super::phrase::{Style, place, series};
use crate::name::BuilderName;

/// A finding, and the build that it is from.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub builder: &'a BuilderName,
    pub build: BuildId,
    pub finding: &'a Finding,
}

pub struct Cause<'a> {
    /// The one that a report quotes.
    pub first: Sighting<'a>,
    pub sightings: Vec<Sighting<'a>>,
    /// Where each builder first showed it.
    pub builders: IndexMap<&'a BuilderName, Sighting<'a>>,
    /// The tests or targets that it struck.
    pub subjects: IndexSet<&'a str>,
}

/// Findings that share one of these have one cause.
#[derive(PartialEq, Eq, Hash)]
enum Mark<'a> {
    Signature(&'a str),
    /// Unrelated steps all end in "exit code 1".
    WeakSignature {
        key: &'a str,
        step: &'a str,
    },
    /// One assertion can fail many tests, whose signatures hold their names.
    TestMessage {
        message: &'a str,
        file: Option<&'a str>,
        line: Option<u32>,
    },
    /// Each compiler has its own words for one mistake.
    RejectedLine {
        file: &'a str,
        line: u32,
    },
}

/// What kept something from being built comes first, and then what failed the most tests.
pub fn causes<'a>(sightings: impl IntoIterator<Item = Sighting<'a>>) -> Vec<Cause<'a>> {
    let mut causes: Vec<Cause<'_>> = Vec::new();
    let mut marked = HashMap::new();
    for sighting in sightings {
        let finding = sighting.finding;
        let marks = [Some(signature_mark(finding)), place_mark(finding)];
        let known = marks.iter().flatten().find_map(|mark| marked.get(mark).copied());
        let index = known.unwrap_or_else(|| {
            causes.push(Cause::new(sighting));
            causes.len() - 1
        });
        causes[index].add(sighting);
        for mark in marks.into_iter().flatten() {
            marked.entry(mark).or_insert(index);
        }
    }
    causes.sort_by_key(|cause| cause.is_test().then_some(Reverse(cause.subjects.len())));
    causes
}

impl<'a> Cause<'a> {
    fn new(first: Sighting<'a>) -> Self {
        Self { first, sightings: Vec::new(), builders: IndexMap::new(), subjects: IndexSet::new() }
    }

    fn add(&mut self, sighting: Sighting<'a>) {
        self.sightings.push(sighting);
        self.builders.entry(sighting.builder).or_insert(sighting);
        self.subjects.extend(sighting.finding.failure.subject.as_deref());
    }

    /// The tests or targets, unless they are only the object files of a source that is named anyway.
    pub fn named_subjects(&self, style: Style, limit: usize) -> Option<String> {
        let failure = &self.first.finding.failure;
        let implied = failure.kind == Kind::Compile && failure.file.is_some();
        (!implied && !self.subjects.is_empty())
            .then(|| series(self.subjects.iter().map(|subject| style.name(subject)), limit))
    }

    pub fn named_builders(&self, style: Style, limit: usize) -> String {
        series(self.builders.keys().map(|builder| style.name(builder.as_str())), limit)
    }

    /// The one most telling thing about where it struck: "in" its tests, "at" its line, or "in" its step.
    pub fn spot(&self, style: Style, limit: usize) -> String {
        let finding = self.first.finding;
        match (self.named_subjects(style, limit), place(&finding.failure)) {
            (Some(subjects), _) => format!("in {subjects}"),
            (None, Some(place)) => format!("at {}", style.name(&place)),
            (None, None) => format!("in {}", finding.whereabouts(style)),
        }
    }

    fn is_test(&self) -> bool {
        self.first.finding.failure.kind == Kind::Test
    }
}

fn signature_mark(finding: &Finding) -> Mark<'_> {
    let signature = &finding.failure.signature;
    if signature.weak {
        Mark::WeakSignature { key: &signature.key, step: &finding.step_name }
    } else {
        Mark::Signature(&signature.key)
    }
}

fn place_mark(finding: &Finding) -> Option<Mark<'_>> {
    let failure = &finding.failure;
    let file = failure.file.as_deref();
    match failure.kind {
        Kind::Test => {
            Some(Mark::TestMessage { message: &failure.message, file, line: failure.line })
        }
        Kind::Compile => Some(Mark::RejectedLine { file: file?, line: failure.line? }),
        Kind::Timeout | Kind::Infra | Kind::Crash | Kind::Link | Kind::Configure | Kind::Script => {
            None
        }
    }
}
