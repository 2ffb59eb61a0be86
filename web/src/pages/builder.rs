//! `/builders/{name}`: how a builder is doing, its builds, and its recipe. `/builders` lists them all.

use askama::Template;
use domain::build::Build;
use master::Error;
use master::views::{BuildQuery, BuildView, BuilderView, IncidentQuery, IncidentView, RecipeView};

use super::chart::Plot;
use super::query::Query;
use super::status::Status;
use super::{Answer, Frame, Path, State, render, show};

const BUILDS_SHOWN: u32 = 50;
const INCIDENTS_SHOWN: u32 = 5;

#[derive(Template)]
#[template(path = "builders.html")]
struct List {
    frame: Frame,
    builders: Vec<BuilderView>,
}

#[derive(Template)]
#[template(path = "builder.html")]
struct Page {
    frame: Frame,
    name: String,
    /// Absent once it has left the configuration. Its builds remain.
    builder: Option<BuilderView>,
    recipe: Option<RecipeView>,
    /// Those that are not closed.
    incidents: Vec<IncidentView>,
    builds: Vec<BuildView>,
    is_newest: bool,
    older: Option<i64>,
}

pub async fn list(frame: Frame, coordinator: State) -> Answer {
    render(&List { frame, builders: coordinator.builders().await? })
}

pub async fn page(
    frame: Frame,
    coordinator: State,
    Path(name): Path<String>,
    query: Query,
) -> Answer {
    let cursor = query.number("before")?;
    let wanted = BuildQuery {
        builder: name.clone(),
        limit: Some(BUILDS_SHOWN),
        cursor,
        ..BuildQuery::default()
    };
    let builds = coordinator.builds(wanted).await?;
    let builder = match coordinator.builder(&name).await {
        Err(Error::NotFound(_)) => None,
        builder => Some(builder?),
    };
    let limit = Some(INCIDENTS_SHOWN);
    let open = IncidentQuery { open: true, builder: name.clone(), limit, cursor: None };
    let last_worker = builds.items.iter().find_map(|view| view.build.worker.as_ref());
    render(&Page {
        frame,
        recipe: coordinator.recipe(&name, last_worker),
        incidents: coordinator.incidents(open).await?.items,
        name,
        builder,
        builds: builds.items,
        is_newest: cursor.is_none(),
        older: builds.next,
    })
}

impl Page {
    /// Oldest first. A probe does only part of the work, so it would mislead.
    fn results(&self) -> impl Iterator<Item = &Build> {
        let builds = self.builds.iter().rev().map(|view| &view.build);
        builds.filter(|it| it.probe_of.is_none() && it.started_at.is_some() && it.outcome.is_some())
    }

    fn plots(&self) -> Vec<Plot> {
        let took = self.results().map(|it| (it, it.took(), Some(Status::of_build(it))));
        let waited = self
            .results()
            .filter_map(|it| Some((it, show::between(it.queued_at, it.started_at?), None)));
        let plots = [
            Plot::new("Duration", &Vec::from_iter(took)),
            Plot::new("Time in the queue", &Vec::from_iter(waited)),
        ];
        plots.into_iter().flatten().collect()
    }

    fn pass_rate(&self) -> Option<String> {
        let passed = self.results().filter(|it| Status::of_build(it) == Status::Passed).count();
        let broken = self.results().filter(|it| Status::of_build(it).is_broken()).count();
        (passed + broken > 0).then(|| format!("{passed} of {}", passed + broken))
    }
}
