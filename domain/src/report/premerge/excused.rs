//! The failures that are not the change's fault, folded away, each with its evidence.

use diagnose::counted;
use indexmap::{IndexMap, IndexSet};
use protocol::BuildId;

use super::cite;
use crate::report::Row;
use crate::report::cause::{Cause, Sighting, causes};
use crate::report::failures::Failures;
use crate::report::phrase::{SHORT_LIST, folded, link};
use crate::report::row::excuse;

pub struct Excused<'a> {
    /// By excuse, and then by cause.
    causes: Vec<(&'static str, Cause<'a>)>,
}

impl<'a> Excused<'a> {
    pub fn of(rows: &'a [Row]) -> Self {
        let mut by_excuse: IndexMap<&'static str, Vec<Sighting<'a>>> = IndexMap::new();
        for sighting in rows.iter().flat_map(Row::sightings) {
            if let Some(excuse) = excuse(sighting.finding.verdict) {
                by_excuse.entry(excuse).or_default().push(sighting);
            }
        }
        let grouped = by_excuse.into_iter().flat_map(|(excuse, sightings)| {
            causes(sightings).into_iter().map(move |cause| (excuse, cause))
        });
        Self { causes: grouped.collect() }
    }

    pub fn len(&self) -> usize {
        self.causes.len()
    }

    pub fn render(&self, failures: &Failures<'_>) -> Option<String> {
        let (listed, left_out) = self.causes.split_at(failures.layout.listed.min(self.len()));
        let item = |(excuse, cause): &(&str, Cause<'_>)| {
            let line = failures.line(cause, SHORT_LIST.min(failures.layout.names));
            format!("{line}\n  - Excused as **{excuse}**.{}", evidence(failures, cause))
        };
        let mut items: Vec<String> = listed.iter().map(item).collect();
        if let Some((_, next)) = left_out.first() {
            let page = failures.links.build(next.first.build);
            items.push(format!("- {}", link(&format!("{} more", left_out.len()), &page)));
        }
        let summary =
            format!("{}, not caused by this change", counted(self.len(), "excused failure"));
        (!items.is_empty()).then(|| folded(&summary, &items.join("\n")))
    }
}

/// The first sighting's, with the builds of all that say the same.
fn evidence(failures: &Failures<'_>, cause: &Cause<'_>) -> String {
    let all = || cause.sightings.iter().filter_map(|sighting| sighting.finding.evidence.as_ref());
    let Some(first) = all().next() else { return String::new() };
    let alike = all().filter(|evidence| evidence.summary == first.summary);
    let builds: IndexSet<BuildId> = alike.flat_map(|evidence| &evidence.builds).copied().collect();
    format!(" {}", cite(failures.links, &first.summary, &builds))
}
