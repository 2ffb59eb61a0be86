//! `/`: what is broken now, what runs and waits, and which workers are in trouble.

use askama::Template;
use domain::build::Build;
use domain::pull::Trust;
use domain::report::ReportState;
use master::views::{
    Activity, BuildView, BuilderView, IncidentQuery, IncidentView, ReportFilter, ReportView,
    RepositoryView, WorkerView,
};
use url::Url;

use super::status::Status;
use super::{Answer, Frame, State, markdown, render, show};

/// Each list is cut short, so that the page stays small with any fleet.
const INCIDENTS_SHOWN: u32 = 10;
const BUILDS_SHOWN: u32 = 10;
const BUILDERS_SHOWN: usize = 16;
const TROUBLES_SHOWN: usize = 8;
const REPORTS_SHOWN: u32 = 3;
const LONGEST_REPORT: usize = 4_000;

#[derive(Template)]
#[template(path = "home.html")]
struct Page {
    frame: Frame,
    dashboard: Url,
    incidents: Vec<IncidentView>,
    more_incidents: bool,
    repositories: Vec<RepositoryView>,
    /// The broken ones first.
    builders: Vec<BuilderView>,
    workers: Vec<WorkerView>,
    activity: Activity,
    reports: Vec<ReportView>,
}

/// How far a running build has come, if it takes as long as its builder's usually do.
struct Progress {
    percent: u32,
    left: String,
}

pub async fn page(frame: Frame, coordinator: State) -> Answer {
    let open = IncidentQuery { open: true, limit: Some(INCIDENTS_SHOWN), ..Default::default() };
    let (incidents, mut builders, mut reports, workers, activity) = tokio::try_join!(
        coordinator.incidents(open),
        coordinator.builders(),
        coordinator.reports(ReportFilter::COMMENTS, Some(REPORTS_SHOWN), None),
        coordinator.workers(),
        coordinator.activity(BUILDS_SHOWN),
    )?;
    builders.sort_by_key(|builder| !builder.latest.as_ref().is_some_and(is_broken));
    reports.items.retain(|view| view.report.body.len() <= LONGEST_REPORT);
    render(&Page {
        frame,
        dashboard: coordinator.url(),
        more_incidents: incidents.next.is_some(),
        incidents: incidents.items,
        repositories: coordinator.repositories(),
        builders,
        workers,
        activity,
        reports: reports.items,
    })
}

/// That a pull request fails says nothing against the builder.
fn is_broken(view: &BuildView) -> bool {
    view.build.trust == Trust::Landed && Status::of_build(&view.build).is_broken()
}

impl Page {
    fn results(&self) -> impl Iterator<Item = &BuildView> {
        self.builders.iter().filter_map(|builder| builder.latest.as_ref())
    }

    fn broken(&self) -> impl Iterator<Item = &BuildView> {
        self.results().filter(|view| is_broken(view))
    }

    /// Those that no incident above tells of, such as a lost worker's or a manual build's.
    fn otherwise_broken(&self) -> Vec<&BuildView> {
        let is_told = |view: &BuildView| {
            self.incidents.iter().any(|incident| incident.builders.contains(&view.build.builder))
        };
        self.broken().filter(|view| !is_told(view)).take(TROUBLES_SHOWN).collect()
    }

    fn headline(&self) -> String {
        match (self.broken().count(), self.results().count()) {
            (_, 0) => "Nothing has been built yet".to_owned(),
            (0, _) => "No builder is broken".to_owned(),
            (1, _) => "1 builder is broken".to_owned(),
            (broken, _) => format!("{broken} builders are broken"),
        }
    }

    fn first_builders(&self) -> &[BuilderView] {
        &self.builders[..self.builders.len().min(BUILDERS_SHOWN)]
    }

    fn online(&self) -> usize {
        self.workers.iter().filter(|worker| Status::of_worker(worker) == Status::Online).count()
    }

    /// Those that say what is wrong come first.
    fn in_trouble(&self) -> Vec<&WorkerView> {
        let is_in_trouble = |it: &&WorkerView| Status::of_worker(it) != Status::Online;
        let mut workers = Vec::from_iter(self.workers.iter().filter(is_in_trouble));
        workers.sort_by_key(|worker| worker.problem.is_none());
        workers.truncate(TROUBLES_SHOWN);
        workers
    }

    fn is_idle(&self) -> bool {
        self.activity.running.is_empty() && self.activity.queued.is_empty()
    }

    fn progress(&self, build: &Build) -> Option<Progress> {
        // A probe does only part of the work.
        let usual =
            *self.activity.usual.get(&build.builder).filter(|_| build.probe_of.is_none())?;
        let so_far = show::between(build.started_at?, self.frame.now);
        Some(match usual.checked_sub(so_far) {
            Some(left) => Progress {
                percent: (so_far.div_duration_f64(usual) * 100.0) as u32,
                left: format!("about {} left", show::roughly(left)),
            },
            None => {
                Progress { percent: 100, left: format!("over its usual {}", show::roughly(usual)) }
            }
        })
    }
}
