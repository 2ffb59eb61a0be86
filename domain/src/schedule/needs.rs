//! Matches a builder's `needs` against a worker's facts and labels.

use std::fmt;

use bytesize::ByteSize;
use protocol::Facts;

use super::devices::{ARCH, VENDOR};
use super::{Absence, Candidate, Request};
use crate::config::{Builder, Needs};

pub(super) fn allows(needs: &Needs, key: &str, value: &str) -> bool {
    needs
        .one_of
        .get(key)
        .is_none_or(|wanted| wanted.iter().any(|one| one.eq_ignore_ascii_case(value)))
}

/// A need that a worker does not meet. Most of a large fleet lacks something, so it is put into words only if shown.
#[derive(Debug)]
pub(super) enum Lack<'a> {
    OneOf(&'a str, &'a [String]),
    Gpus(&'a Needs),
    Cpus(u32),
    Memory(u64),
    Disk(u64),
}

impl fmt::Display for Lack<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |bytes| ByteSize(bytes).display().si();
        match *self {
            Self::OneOf(key, values) => write!(f, "{key} {}", values.join(" or ")),
            Self::Gpus(needs) => {
                match gpus(needs) {
                    1 => write!(f, "a GPU")?,
                    count => write!(f, "{count} GPUs")?,
                }
                let in_words = |key| Some(Lack::OneOf(key, needs.one_of.get(key)?).to_string());
                let kind = Vec::from_iter([VENDOR, ARCH].into_iter().filter_map(in_words));
                if kind.is_empty() { Ok(()) } else { write!(f, " ({})", kind.join(", ")) }
            }
            Self::Cpus(count) => write!(f, "{count} CPUs"),
            Self::Memory(bytes) => write!(f, "{} of memory", size(bytes)),
            Self::Disk(bytes) => write!(f, "{} of free disk", size(bytes)),
        }
    }
}

/// Whether only a worker's name or labels can meet a need with this key.
pub(super) fn is_from_entry(key: &str) -> bool {
    ![VENDOR, ARCH, "os", "arch"].contains(&key)
}

/// To name a kind of GPU is to need one.
fn gpus(needs: &Needs) -> usize {
    let names_kind = [VENDOR, ARCH].iter().any(|&key| needs.one_of.contains_key(key));
    needs.gpus.max(names_kind.into()) as usize
}

impl Candidate<'_> {
    /// The first need that this worker is known not to meet. One that has never connected may yet have any fact.
    pub(super) fn unmet<'r>(&self, request: &Request<'r>) -> Option<Lack<'r>> {
        let needs = &request.builder.needs;
        if let Some(lack) = self.mismatch(needs) {
            return Some(lack);
        }

        let gpus = gpus(needs);
        let short_of = |have: Option<u64>, need: u64| have.is_some_and(|have| have < need);
        // What an offline worker last had free says little, and the builder's own tree has already taken its share.
        let needs_room =
            || self.absence != Some(Absence::Offline) && !self.warm.contains(&request.workspace());
        if gpus > 0 && self.facts.is_some() && self.devices_for(needs).len() < gpus {
            Some(Lack::Gpus(needs))
        } else if short_of(self.cpus().map(u64::from), needs.cpus.into()) {
            Some(Lack::Cpus(needs.cpus))
        } else if short_of(self.number("memory", |facts| facts.memory), needs.memory) {
            Some(Lack::Memory(needs.memory))
        } else if short_of(self.number("disk", |facts| facts.disk), needs.disk) && needs_room() {
            Some(Lack::Disk(needs.disk))
        } else {
            None
        }
    }

    /// Whether it is the kind of worker that the builder asks for, whatever its size and state.
    pub(super) fn is_meant_for(&self, builder: &Builder) -> bool {
        self.entry.accepts(&builder.name) && self.mismatch(&builder.needs).is_none()
    }

    fn mismatch<'r>(&self, needs: &'r Needs) -> Option<Lack<'r>> {
        let is_met = |key: &str, wanted: &[String]| match self.text(key) {
            Some(value) => wanted.iter().any(|one| one.eq_ignore_ascii_case(value)),
            None => {
                [VENDOR, ARCH].contains(&key)
                    || (self.facts.is_none() && ["os", "arch"].contains(&key))
            }
        };
        let (key, wanted) = needs.one_of.iter().find(|(key, wanted)| !is_met(key, wanted))?;
        Some(Lack::OneOf(key, wanted))
    }

    pub(super) fn cpus(&self) -> Option<u32> {
        self.number("cpus", |facts| facts.cpus)
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.entry.labels.get(key).map(String::as_str)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.label(key).or_else(|| match key {
            "worker" => Some(self.name.as_str()),
            "os" => self.facts.map(|facts| facts.os.as_str()),
            "arch" => self.facts.map(|facts| facts.arch.as_str()),
            _ => None,
        })
    }

    fn number<N: std::str::FromStr>(&self, key: &str, fact: fn(&Facts) -> N) -> Option<N> {
        self.label(key).and_then(|label| label.parse().ok()).or(self.facts.map(fact))
    }
}
