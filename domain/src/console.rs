//! Lays out the console: commits down and builders across, in a size that does not grow with the fleet.

use std::collections::BTreeMap;
use std::ops::Range;

use protocol::BuildId;
use serde::Serialize;
use utoipa::ToSchema;

use crate::build::BuildNumber;
use crate::config::Builder;
use crate::cover::{Light, Line, Run};
use crate::name::BuilderName;

/// The builders that get a column each on one page.
const WIDEST: usize = 40;
/// The tag of the builders that have none.
const UNTAGGED: &str = "untagged";

#[derive(Debug, Serialize, ToSchema)]
pub struct Column {
    pub name: BuilderName,
    /// From the top, with no row left out.
    pub boxes: Vec<Span>,
}

/// Commits that one build tested, or that none did.
#[derive(Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Span {
    pub rows: usize,
    pub build: Option<Boxed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Boxed {
    pub id: BuildId,
    pub number: BuildNumber,
    pub status: Light,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Group {
    pub tag: String,
    pub builders: Vec<Column>,
    /// How many more builders share one column.
    pub folded: usize,
    /// For each commit, how those stand on it.
    pub tallies: Vec<BTreeMap<Light, usize>>,
}

pub struct Layout {
    pub groups: Vec<Group>,
    /// What to skip to see more builders, if some are neither shown nor folded.
    pub next_skip: Option<usize>,
}

/// The tags that select it. It is grouped under the first.
pub fn tags(builder: &Builder) -> impl Iterator<Item = &str> {
    builder.tags.iter().map(String::as_str).chain(builder.tags.is_empty().then_some(UNTAGGED))
}

impl Column {
    /// `rows` are places on the line.
    pub fn new(name: BuilderName, line: &Line<'_>, runs: &[Run], rows: Range<usize>) -> Self {
        let boxed = |run: &Run| Boxed { id: run.id, number: run.number, status: run.light };
        let cells = Vec::from_iter(line.batches(runs, rows).into_iter().map(|run| run.map(boxed)));
        let spans = cells.chunk_by(PartialEq::eq);
        Self { name, boxes: spans.map(|same| Span { rows: same.len(), build: same[0] }).collect() }
    }

    pub fn has_builds(&self) -> bool {
        self.lights().flatten().next().is_some()
    }

    pub fn is_broken(&self) -> bool {
        self.lights().flatten().any(Light::is_broken)
    }

    /// One for each row.
    fn lights(&self) -> impl Iterator<Item = Option<Light>> {
        let rows = |span: &Span| std::iter::repeat_n(span.build.map(|it| it.status), span.rows);
        self.boxes.iter().flat_map(rows)
    }
}

impl Group {
    fn fold(&mut self, column: &Column) {
        self.folded += 1;
        self.tallies.resize_with(column.lights().count(), BTreeMap::new);
        for (tally, light) in self.tallies.iter_mut().zip(column.lights()) {
            if let Some(light) = light {
                *tally.entry(light).or_default() += 1;
            }
        }
    }
}

/// Of too many builders, the broken ones keep their columns and each tag folds the rest into one. Where tags are no help,
/// as there is one or far too many, the builders are paged with the broken ones first.
pub fn lay_out(mut columns: Vec<(&str, Column)>, skip: usize) -> Layout {
    let tags = std::collections::HashSet::<_>::from_iter(columns.iter().map(|&(tag, _)| tag)).len();
    let is_wide = columns.len() > WIDEST;
    if is_wide {
        columns.sort_by_key(|(_, column)| !column.is_broken());
    }
    let folds = is_wide && (2..=WIDEST / 2).contains(&tags);
    let shown = if folds {
        0..columns.iter().take(WIDEST - tags).filter(|(_, column)| column.is_broken()).count()
    } else if is_wide {
        skip..skip.saturating_add(WIDEST)
    } else {
        0..WIDEST
    };
    let next_skip = (!folds && shown.end < columns.len()).then_some(shown.end);

    let mut groups = BTreeMap::new();
    for (index, (tag, column)) in columns.into_iter().enumerate() {
        if !folds && !shown.contains(&index) {
            continue;
        }
        let group = groups
            .entry((tag == UNTAGGED, tag))
            .or_insert_with(|| Group { tag: tag.to_owned(), ..Group::default() });
        if shown.contains(&index) { group.builders.push(column) } else { group.fold(&column) }
    }
    Layout { groups: groups.into_values().collect(), next_skip }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cover::tests::run;
    use crate::testing::hash;

    fn column(light: Light) -> Column {
        let hashes = Vec::from_iter((0..6).map(hash));
        let runs = [run(1, Light::Passed, 4, Some(9)), run(2, light, 0, Some(3))];
        Column::new("b".parse().unwrap(), &Line::new(&hashes), &runs, 1..6)
    }

    #[test]
    fn a_box_spans_its_batch_even_from_above_the_page() {
        let shape = |span: &Span| (span.rows, span.build.map(|build| build.id.0));
        let shapes = Vec::from_iter(column(Light::Queued).boxes.iter().map(shape));
        assert_eq!(shapes, [(2, Some(2)), (1, None), (2, Some(1))]);
    }

    #[test]
    fn a_wide_fleet_is_folded_or_paged_and_the_broken_stay_in_sight() {
        let fleet = |tags: &[&'static str]| {
            let light = |index| if index == 199 { Light::Failed } else { Light::Passed };
            Vec::from_iter((0..200).map(|index| (tags[index % tags.len()], column(light(index)))))
        };
        let folded = lay_out(fleet(&["arm", "x86"]), 0);
        let shape = |group: &Group| (group.builders.len(), group.folded);
        assert_eq!(Vec::from_iter(folded.groups.iter().map(shape)), [(0, 100), (1, 99)]);
        assert_eq!(folded.groups[1].tallies[0], BTreeMap::from([(Light::Passed, 99)]));

        let paged = lay_out(fleet(&["arm"]), 0);
        assert!(paged.groups[0].builders[0].is_broken());
        assert_eq!((shape(&paged.groups[0]), paged.next_skip), ((WIDEST, 0), Some(WIDEST)));
        assert_eq!(lay_out(fleet(&["arm"]), 160).next_skip, None);
    }
}
