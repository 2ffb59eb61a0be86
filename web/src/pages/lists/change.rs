//! `/commits/{repository}/{hash}` and `/pulls/{repository}/{number}`: every builder's result, or when it will have one.

use askama::Template;
use domain::build::Cause;
use domain::pull::PullRequestNumber;
use domain::report::ReportState;
use master::views::{BuildView, CommitDetail, PullDetail};
use protocol::CommitHash;
use url::Url;

use super::results::{self, Results};
use super::{to, words};
use crate::pages::status::Status;
use crate::pages::{Answer, Frame, Path, State, markdown, render, show};

#[derive(Template)]
#[template(path = "lists/commit.html")]
struct CommitPage<'a> {
    frame: Frame,
    dashboard: Url,
    detail: &'a CommitDetail,
    sorted: Results<'a>,
}

#[derive(Template)]
#[template(path = "lists/pull.html")]
struct PullPage<'a> {
    frame: Frame,
    dashboard: Url,
    detail: &'a PullDetail,
    sorted: Results<'a>,
}

pub async fn commit(
    frame: Frame,
    coordinator: State,
    Path((repository, hash)): Path<(String, String)>,
) -> Answer {
    let detail = &coordinator.commit(&repository, &hash).await?;
    let sorted = Results::new(&detail.results);
    render(&CommitPage { frame, dashboard: coordinator.url(), detail, sorted })
}

pub async fn pull(
    frame: Frame,
    coordinator: State,
    Path((repository, number)): Path<(String, PullRequestNumber)>,
) -> Answer {
    let detail = &coordinator.pull(&repository, number).await?;
    let sorted = Results::new(&detail.results);
    render(&PullPage { frame, dashboard: coordinator.url(), detail, sorted })
}

impl CommitPage<'_> {
    /// The build's commit, if that is a later one.
    fn later<'v>(&self, view: &'v BuildView) -> Option<&'v CommitHash> {
        view.build.commit.as_ref().filter(|&built| *built != self.detail.summary.commit.hash)
    }
}

impl PullPage<'_> {
    /// A pull request's builds are never batched.
    fn later<'v>(&self, _: &'v BuildView) -> Option<&'v CommitHash> {
        None
    }

    /// Its newest commit, while that has no builds yet.
    fn untaken(&self) -> Option<&CommitHash> {
        let pull = self.detail.pull_request.as_ref().filter(|pull| pull.open)?;
        self.detail.heads.iter().all(|head| head.commit != pull.commit).then_some(&pull.commit)
    }
}
