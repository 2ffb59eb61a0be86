//! Finds workers by their names and labels, so that a large fleet is not gone through once for each builder.

use std::collections::HashMap;

use super::Fleet;
use super::needs::is_from_entry;
use crate::config::{Builder, Needs};

/// For each key that was asked about, the places of the workers that have each value, in lower case.
#[derive(Default)]
pub(super) struct Directory<'r>(HashMap<&'r str, HashMap<String, Vec<usize>>>);

impl<'r> Directory<'r> {
    /// Places in `fleet`, in order. No other worker meets the needs.
    pub(super) fn shortlist(&mut self, fleet: &Fleet<'_>, needs: &'r Needs) -> Vec<usize> {
        let listed = needs.one_of.iter().filter(|(key, _)| is_from_entry(key));
        let lists = listed.map(|(key, wanted)| self.with(fleet, key, wanted));
        lists.min_by_key(Vec::len).unwrap_or_else(|| (0..fleet.workers.len()).collect())
    }

    fn with(&mut self, fleet: &Fleet<'_>, key: &'r str, wanted: &[String]) -> Vec<usize> {
        let by_value = self.0.entry(key).or_insert_with(|| {
            let mut by_value = HashMap::<_, Vec<_>>::new();
            for (place, worker) in fleet.workers.iter().enumerate() {
                if let Some(value) = worker.text(key) {
                    by_value.entry(value.to_ascii_lowercase()).or_default().push(place);
                }
            }
            by_value
        });
        let found = wanted.iter().filter_map(|value| by_value.get(&value.to_ascii_lowercase()));
        let mut places = Vec::from_iter(found.flatten().copied());
        places.sort_unstable();
        places.dedup();
        places
    }
}

impl Fleet<'_> {
    /// For each worker, the ids of the builders that it is meant for.
    pub fn served<'b, Id: Copy>(
        &self,
        builders: impl IntoIterator<Item = (Id, &'b Builder)>,
    ) -> Vec<Vec<Id>> {
        let (mut directory, mut served) =
            (Directory::default(), vec![Vec::new(); self.workers.len()]);
        for (id, builder) in builders {
            for place in directory.shortlist(self, &builder.needs) {
                if self.workers[place].is_meant_for(builder) {
                    served[place].push(id);
                }
            }
        }
        served
    }
}
