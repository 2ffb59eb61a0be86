//! `/incidents/{id}`: the failure, the search among its suspects, and all that happened. `/incidents` lists them.

use askama::Template;
use domain::incident::{IncidentId, IncidentState};
use domain::probe::Showing;
use domain::report::ReportState;
use jiff::Timestamp;
use master::views::{IncidentDetail, IncidentQuery, IncidentView, ProbeView, SuspectView};
use protocol::{BuildId, CommitHash};
use url::Url;

use super::chart::{Percent, Place};
use super::query::Query;
use super::status::Status;
use super::{Answer, Frame, Path, State, markdown, render, show};

const INCIDENTS_LISTED: u32 = 25;
/// The picture's newest probes, each on a line of its own.
const PROBES_DRAWN: usize = 16;
/// In pixels: the picture's axis, the tallest bar above it, and the distance between probes below it.
const AXIS: usize = 84;
const TALLEST: f64 = 62.0;
const PITCH: usize = 24;

#[derive(Template)]
#[template(path = "incidents.html")]
struct List {
    frame: Frame,
    incidents: Vec<IncidentView>,
    builder: String,
    older: Option<i64>,
}

#[derive(Template)]
#[template(path = "incident.html")]
struct Page {
    frame: Frame,
    dashboard: Url,
    detail: IncidentDetail,
}

/// Commits from left to right, with each one's probability above and the probes below.
struct Picture {
    axis: usize,
    height: usize,
    last_pass: Percent,
    columns: Vec<Column>,
    dots: Vec<Dot>,
}

struct Column {
    place: Place,
    y: usize,
    height: usize,
    is_culprit: bool,
    label: String,
    /// Above the bar, for the likeliest.
    caption: Option<String>,
}

struct Dot {
    x: Percent,
    y: usize,
    /// The probe before it.
    from: Option<(Percent, usize)>,
    status: Status,
    label: String,
}

struct Entry {
    at: Timestamp,
    status: Option<Status>,
    text: String,
    build: Option<BuildId>,
}

pub async fn list(frame: Frame, coordinator: State, query: Query) -> Answer {
    let (builder, cursor) = (query.text("builder").to_owned(), query.number("before")?);
    let limit = Some(INCIDENTS_LISTED);
    let wanted = IncidentQuery { open: false, builder: builder.clone(), limit, cursor };
    let incidents = coordinator.incidents(wanted).await?;
    render(&List { frame, incidents: incidents.items, builder, older: incidents.next })
}

pub async fn page(frame: Frame, coordinator: State, Path(id): Path<IncidentId>) -> Answer {
    let detail = coordinator.incident(id).await?;
    render(&Page { frame, dashboard: coordinator.url(), detail })
}

impl Page {
    fn is_closed(&self) -> bool {
        self.detail.summary.incident.state == IncidentState::Closed
    }

    fn is_culprit(&self, suspect: &SuspectView) -> bool {
        self.detail.summary.incident.culprit.as_ref() == Some(&suspect.commit.commit.hash)
    }

    fn probes_at(&self, commit: &CommitHash) -> Vec<&ProbeView> {
        self.detail.probes.iter().filter(|it| it.build.commit.as_ref() == Some(commit)).collect()
    }

    /// The probability that no commit is the cause, if it is worth a line and every suspect is shown.
    fn no_suspect(&self) -> Option<f64> {
        let suspects = &self.detail.suspects;
        let rest = 1.0 - suspects.iter().map(|suspect| suspect.probability).sum::<f64>();
        (rest >= 0.01 && suspects.len() == self.detail.summary.suspect_count as usize)
            .then_some(rest)
    }

    /// The last pass is at 0.
    fn position(&self, probe: &ProbeView) -> Option<usize> {
        let commit = probe.build.commit.as_ref()?;
        let suspect = self.detail.suspects.iter().find(|it| it.commit.commit.hash == *commit);
        let is_good = self.detail.good_commit.as_ref() == Some(commit);
        suspect.map(|suspect| suspect.position).or(is_good.then_some(0))
    }

    fn picture(&self) -> Option<Picture> {
        let suspects = &self.detail.suspects;
        let place = |at| Place::column(at, self.detail.summary.suspect_count as usize + 1);
        let likeliest = suspects.iter().max_by(|a, b| a.probability.total_cmp(&b.probability))?;
        let column = |suspect: &SuspectView| {
            let height = (suspect.probability / likeliest.probability * TALLEST).max(2.0) as usize;
            let hash = suspect.commit.commit.hash.short();
            let label = format!("{hash}: {}", show::probability(&suspect.probability));
            Column {
                place: place(suspect.position),
                y: AXIS - height,
                height,
                is_culprit: self.is_culprit(suspect),
                caption: (suspect.position == likeliest.position).then(|| {
                    if self.is_culprit(suspect) {
                        format!("✕ {hash}")
                    } else {
                        show::probability(&suspect.probability)
                    }
                }),
                label,
            }
        };
        let mut dots: Vec<Dot> = Vec::new();
        let probes = &self.detail.probes;
        for probe in &probes[probes.len().saturating_sub(PROBES_DRAWN)..] {
            let Some(position) = self.position(probe) else { continue };
            dots.push(Dot {
                x: place(position).middle,
                y: AXIS + PITCH * (dots.len() + 1),
                from: dots.last().map(|dot| (dot.x, dot.y)),
                status: Status::of_probe(probe),
                label: self.probe_sentence(probe),
            });
        }
        Some(Picture {
            axis: AXIS,
            height: AXIS + PITCH * dots.len() + PITCH / 2,
            last_pass: place(0).middle,
            columns: suspects.iter().map(column).collect(),
            dots,
        })
    }

    fn probe_sentence(&self, probe: &ProbeView) -> String {
        let did = match probe.showing {
            Some(Showing::Passed) => "passed at",
            Some(Showing::Failed) => "failed at",
            Some(Showing::Untested) => "could not test",
            None if probe.build.started_at.is_some() => "is running at",
            None => "waits to run at",
        };
        let commit = probe.build.commit.as_ref().map(|it| it.short()).unwrap_or_default();
        let place = probe.build.worker.as_ref().map(|it| format!(" on `{it}`")).unwrap_or_default();
        format!("A probe {did} {commit}{place}.")
    }

    /// Its events and its probes, oldest first.
    fn timeline(&self) -> Vec<Entry> {
        let probes = self.detail.probes.iter().map(|probe| Entry {
            at: probe.build.finished_at.or(probe.build.started_at).unwrap_or(probe.build.queued_at),
            status: Some(Status::of_probe(probe)),
            text: self.probe_sentence(probe),
            build: Some(probe.build.id),
        });
        let events = self.detail.timeline.iter().map(|event| Entry {
            at: event.at,
            status: None,
            text: event.text.clone(),
            build: event.build,
        });
        let mut entries = Vec::from_iter(events.chain(probes));
        // The event that queues a probe may be stamped a moment after it.
        entries.sort_by_key(|entry| {
            (matches!(entry.status, Some(Status::Queued | Status::Running)), entry.at)
        });
        entries
    }
}
