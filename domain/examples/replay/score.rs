//! What a policy achieved, over any number of months.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::Time;
use crate::world::World;

/// One month of one policy.
#[derive(Default)]
pub struct Month {
    /// The faults that any build showed.
    pub seen: BTreeSet<usize>,
    /// Each commit that was accused, and when first.
    pub accused: BTreeMap<usize, Time>,
    /// The commits whose accusation was not retracted.
    pub standing: BTreeSet<usize>,
    pub building: Time,
    /// Probes, and rebuilds after a stale tree.
    pub probing: Time,
    pub clean_probing: Time,
}

#[derive(Default)]
pub struct Score {
    /// By kind of bug: how many culprits were told, and how many any build showed.
    pub culprits: BTreeMap<&'static str, (usize, usize)>,
    accused: usize,
    innocent: usize,
    standing: usize,
    innocent_standing: usize,
    /// From a culprit's landing to its author's hearing, sorted.
    delays: Vec<Time>,
    building: Time,
    probing: Time,
    clean_probing: Time,
}

impl Score {
    pub fn add(&mut self, world: &World, month: &Month) {
        for bug in month.seen.iter().map(|&index| &world.faults[index]) {
            let Some(culprit) = bug.fault.get_culprit() else { continue };
            let (told_count, seen_count) = self.culprits.entry(bug.label).or_default();
            *seen_count += 1;
            if let Some(time) =
                month.accused.get(&culprit).filter(|_| month.standing.contains(&culprit))
            {
                *told_count += 1;
                self.delays.push(time - world.commits[culprit]);
            }
        }
        let culprits =
            BTreeSet::from_iter(world.faults.iter().filter_map(|it| it.fault.get_culprit()));
        self.innocent += month.accused.keys().filter(|commit| !culprits.contains(commit)).count();
        self.innocent_standing += month.standing.difference(&culprits).count();
        self.delays.sort_by(f64::total_cmp);
        self.standing += month.standing.len();
        self.accused += month.accused.len();
        self.building += month.building;
        self.probing += month.probing;
        self.clean_probing += month.clean_probing;
    }

    pub fn get_told_share(&self) -> f64 {
        self.delays.len() as f64 / self.count_culprits() as f64
    }

    /// Returns the share of accusations that are false and were not retracted.
    pub fn get_false_share(&self) -> f64 {
        self.innocent_standing as f64 / self.standing as f64
    }

    pub fn get_probe_share(&self) -> f64 {
        self.probing / (self.probing + self.building)
    }

    /// Returns a row of a Markdown table.
    pub fn format_row(&self, policy: &str) -> String {
        let get_delay = |share: f64| self.delays.get((self.delays.len() as f64 * share) as usize);
        let format_delay =
            |share| get_delay(share).map_or("-".to_owned(), |minutes| format!("{minutes:.0} min"));
        format!(
            "| {policy} | {:.1}% of {} | {:.2}% ({} of {}) | {:.1}% | {} | {} | {:.1}% | {:.1}% |",
            100.0 * self.get_told_share(),
            self.count_culprits(),
            100.0 * self.get_false_share(),
            self.innocent_standing,
            self.standing,
            100.0 * (self.innocent - self.innocent_standing) as f64 / self.accused as f64,
            format_delay(0.5),
            format_delay(0.9),
            100.0 * self.get_probe_share(),
            100.0 * self.clean_probing / (self.probing + self.building),
        )
    }

    fn count_culprits(&self) -> usize {
        self.culprits.values().map(|&(_, seen_count)| seen_count).sum()
    }
}
