//! What we told people, or would have.

use domain::config::Config;
use domain::report::{self, Report, ReportId, ReportState};
use serde::Serialize;
use url::Url;
use utoipa::ToSchema;

use super::builds::forge;
use super::{Page, check_limit};
use crate::store::ReportFilter;
use crate::{Coordinator, Error};

#[derive(Debug, Serialize, ToSchema)]
pub struct ReportView {
    #[serde(flatten)]
    pub report: Report,
    /// The pull request, as `owner/name#number`; or else the commit, the mail's address, or `chat`.
    pub target: String,
    /// The pull request's page.
    #[schema(value_type = Option<String>)]
    pub url: Option<Url>,
}

impl ReportView {
    pub(super) fn new(config: &Config, report: Report) -> Self {
        let forge = forge(config, report.repository.as_ref());
        let (target, url) = match (forge, report.pull_request, &report.commit) {
            (Some(forge), Some(number), _) => (
                format!("{}#{}", forge.repo, number.0),
                Some(report::pull_request_url(forge, number)),
            ),
            (_, _, Some(commit)) => (commit.to_string(), None),
            (None, Some(number), None) => (format!("#{}", number.0), None),
            (_, None, None) => (report.to.clone().unwrap_or_else(|| report.kind.to_string()), None),
        };
        Self { report, target, url }
    }
}

impl Coordinator {
    pub async fn reports(
        &self,
        filter: ReportFilter,
        limit: Option<u32>,
        cursor: Option<i64>,
    ) -> Result<Page<ReportView>, Error> {
        let (config, limit) = (self.config(), check_limit(limit)?);
        let before = cursor.map(ReportId);
        let reports = self.store.read().await?.reports(filter, before, limit + 1).await?;
        let views = reports.into_iter().map(|report| self.report_view(&config, report)).collect();
        Ok(Page::new(views, limit, |view| view.report.id.0))
    }

    pub(super) fn report_view(&self, config: &Config, mut report: Report) -> ReportView {
        if report.state == ReportState::Due && report.reason.is_none() {
            report.reason = self.holdups.get(&report.destination);
        }
        ReportView::new(config, report)
    }
}
