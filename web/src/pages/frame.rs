//! What every page knows of its request, and the addresses of the other pages.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use domain::incident::IncidentId;
use domain::name::{BuilderName, RepositoryName, WorkerName};
use domain::pull::PullRequestNumber;
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use protocol::{BuildId, CommitHash, StepNumber};

use super::assets;
use crate::guard::{Visitor, way_home};

pub struct Frame {
    /// The way from this page to the home page. Being relative, it holds under any host name and any proxy's prefix.
    pub root: String,
    pub now: Timestamp,
    pub visitor: Visitor,
    /// The first part of this page's path.
    pub section: String,
}

impl<S: Sync> FromRequestParts<S> for Frame {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let root = way_home(parts.uri.path());
        let section = parts.uri.path().split('/').nth(1).unwrap_or_default().to_owned();
        Ok(Self { root, section, now: Timestamp::now(), visitor: Visitor::of(parts) })
    }
}

impl Frame {
    pub fn is_in(&self, section: &str) -> bool {
        self.section == section
    }

    pub fn asset(&self, name: &str) -> String {
        format!("{}assets/{name}?v={:x}", self.root, *assets::VERSION)
    }

    pub fn builder(&self, name: &BuilderName) -> String {
        format!("{}builders/{name}", self.root)
    }

    pub fn worker(&self, name: &WorkerName) -> String {
        format!("{}workers/{name}", self.root)
    }

    pub fn incident(&self, id: &IncidentId) -> String {
        format!("{}incidents/{id}", self.root)
    }

    pub fn commit(&self, repository: &RepositoryName, hash: &CommitHash) -> String {
        format!("{}commits/{repository}/{hash}", self.root)
    }

    pub fn pull(&self, repository: &RepositoryName, number: &PullRequestNumber) -> String {
        format!("{}pulls/{repository}/{}", self.root, number.0)
    }

    pub fn test(&self, name: &str) -> String {
        format!("{}tests/history?name={}", self.root, utf8_percent_encode(name, NON_ALPHANUMERIC))
    }

    pub fn build(&self, id: &BuildId) -> String {
        format!("{}builds/{id}", self.root)
    }

    pub fn log(&self, build: &BuildId, step: &StepNumber) -> String {
        format!("{}/steps/{step}", self.build(build))
    }

    pub fn log_line(&self, build: &BuildId, step: &StepNumber, line: &Option<u64>) -> String {
        let place = line.map(|line| format!("?line={line}#L{line}"));
        self.log(build, step) + &place.unwrap_or_default()
    }

    pub fn raw_log(&self, build: &BuildId, step: &StepNumber) -> String {
        format!("{}api/v1/builds/{build}/steps/{step}/log", self.root)
    }
}
