//! A cluster with one builder, whose results are read only after all builds, probes and triage have finished.

use std::ops::Deref;

use nix::sys::signal::SIGKILL;
use serde_json::Value;

use super::api::{eventually, items, text};
use super::farm::Site;
use super::program::Program;
use super::pulls::Review;

pub const PUSH_AND_PULL_REQUEST: &str = "triggers: {push: main, pull_request: main}";
pub const PULL_REQUEST_ONLY: &str = "triggers: {pull_request: main}";
pub const LIT_STEPS: &str = "steps: [{lit: test}]";
/// A file whose change affects no test.
pub const README: (&str, &str) = ("README", "An unrelated change.\n");
/// Blocks at the gate if the checkout has the file `block`.
pub const BLOCKING_STEP: &str =
    "{name: block, run: 'if [ -f block ]; then echo blocked; $GATE; fi'}";

/// The API does not expose pending triage, and separate requests could miss the moment between two probes.
/// One statement reads one snapshot.
const PENDING_WORK_COUNT: &str = "SELECT
      (SELECT COUNT(*) FROM builds WHERE state <> 'finished' OR triage_due OR pipeline_due)
    + (SELECT COUNT(*) FROM heads WHERE due > 0)
    + (SELECT COUNT(*) FROM incidents WHERE due > 0)
    + (SELECT COUNT(*) FROM due_commits)";

/// The builder `b` on the worker `w`, with the fake GitHub. Dereferences to its [`Review`].
///
/// A second builder, `manual`, has no triggers and blocks at the gate.
pub struct Scenario {
    review: Review,
    worker: Program,
}

/// The final result of a pull request's head or of a commit on `main`.
#[derive(Debug)]
pub struct CommitResult {
    pub commit: String,
    /// The state of the summary status.
    pub status: String,
    /// The newest build that is not a probe.
    pub build: Value,
    /// The verdicts of `build`, each as `test or kind: verdict`, sorted.
    pub verdicts: Vec<String>,
}

impl Scenario {
    /// Builds pushes and pull requests with `builder_keys`, which are in YAML's flow style.
    pub async fn start(site: Site, builder_keys: &str) -> Self {
        Self::start_with(site, "", &format!("{PUSH_AND_PULL_REQUEST}, {builder_keys}")).await
    }

    /// Like [`start`](Self::start), and asserts that the first commit passes.
    pub async fn start_passing(site: Site, builder_keys: &str) -> Self {
        let scenario = Self::start(site, builder_keys).await;
        scenario.wait_for_first_commit().await.assert_status("success");
        scenario
    }

    /// `top_level_yaml` has further sections of the configuration. `builder_keys` must include the triggers.
    pub async fn start_with(site: Site, top_level_yaml: &str, builder_keys: &str) -> Self {
        let yaml = format!(
            "{top_level_yaml}
workers: {{w: {{token_sha256: $TOKEN(w), pull_requests: all}}}}
builders:
  b: {{env: {}, {builder_keys}}}
  manual: {{steps: [{{run: 'echo blocked; $GATE'}}]}}",
            site.dice()
        );
        let review = Review::start(site, &yaml).await;
        let worker = review.worker("w").await;
        Self { review, worker }
    }

    /// Waits until no build is queued or running and triage has no pending work.
    pub async fn wait_until_idle(&self) {
        eventually("the coordinator to be idle", async || {
            match self.site.number(PENDING_WORK_COUNT).await {
                0 => Ok(()),
                row_count => Err(format!("{row_count} rows of pending work")),
            }
        })
        .await;
    }

    pub async fn wait_for_first_commit(&self) -> CommitResult {
        self.wait_for_branch_result(&self.site.first_commit).await
    }

    pub async fn wait_for_branch_result(&self, commit: &str) -> CommitResult {
        self.wait_for_result(commit, "buildwright/branch").await
    }

    pub async fn wait_for_pull_request_result(&self, head: &str) -> CommitResult {
        self.wait_for_result(head, "buildwright/pr").await
    }

    /// Pushes one commit to `main`, and waits for its final result.
    pub async fn build_commit(&self, subject: &str, files: &[(&str, &str)]) -> CommitResult {
        self.wait_for_branch_result(&self.land(subject, files)).await
    }

    /// Opens a pull request of one commit, and waits for its final result.
    pub async fn build_pull_request(&self, number: i64, files: &[(&str, &str)]) -> CommitResult {
        self.wait_for_pull_request_result(&self.open(number, "maintainer", files)).await
    }

    /// Pushes `git revert` of `commit` to `main`, and waits for its final result.
    pub async fn build_revert(&self, commit: &str) -> CommitResult {
        let repo = &self.site.repo;
        repo.git(&["revert", "--no-edit", commit]);
        repo.push("main");
        self.wait_for_branch_result(&repo.git(&["rev-parse", "HEAD"])).await
    }

    /// Kills the worker in [`BLOCKING_STEP`] on each of the three attempts to build `head`, and leaves it offline.
    pub async fn kill_worker_on_every_attempt(&mut self, head: &str) {
        let mut build_id = self.build_of("b", head).await;
        for attempt in 1..=3 {
            if attempt > 1 {
                self.restart_worker().await;
                build_id = self.retry_of(&build_id.into()).await;
            }
            self.prints(build_id, "block", "blocked").await;
            self.worker.stop(SIGKILL).await;
            self.worker_is("w", "offline").await;
        }
    }

    pub async fn restart_worker(&mut self) {
        self.worker = self.review.worker("w").await;
    }

    /// The details of all incidents, oldest first.
    pub async fn list_incidents(&self) -> Vec<Value> {
        let mut incidents = Vec::new();
        for summary in items(&self.get("incidents").await["incidents"]).iter().rev() {
            incidents.push(self.get(&format!("incidents/{}", summary["id"])).await);
        }
        incidents
    }

    /// The bodies of all comments, whether or not they were delivered yet.
    pub async fn list_comments(&self) -> Vec<String> {
        let list = self.get("reports?kind=comment").await;
        items(&list["reports"]).iter().map(|report| text(&report["body"]).to_owned()).collect()
    }

    pub async fn assert_no_comments(&self) {
        assert_eq!(self.list_comments().await, [""; 0]);
    }

    /// Asserts that `expected`, in order, are the only commits that were ever accused, and that each is still the
    /// culprit of an incident.
    pub async fn assert_culprits(&self, expected: &[&str]) {
        let incidents = self.list_incidents().await;
        let outcomes = Vec::from_iter(
            incidents
                .iter()
                .map(|incident| format!("{}: {}", incident["outcome"], incident["reason"])),
        );
        let accusations = incidents.iter().flat_map(|incident| items(&incident["accusations"]));
        let mut accused = Vec::from_iter(accusations.map(|accusation| text(&accusation["commit"])));
        accused.dedup();
        assert_eq!(accused, expected, "accused commits of the incidents {outcomes:?}");
        let mut culprits =
            Vec::from_iter(incidents.iter().filter_map(|incident| incident["culprit"].as_str()));
        culprits.dedup();
        assert_eq!(culprits, expected, "culprits of the incidents {outcomes:?}");
    }

    /// Asserts that an incident with this `culprit` is in the state `open`.
    pub async fn assert_open_incident(&self, culprit: &str) {
        let incidents = self.list_incidents().await;
        let is_expected =
            |incident: &Value| incident["state"] == "open" && incident["culprit"] == culprit;
        assert!(
            incidents.iter().any(is_expected),
            "{culprit} has no open incident: {incidents:#?}"
        );
    }

    /// Asserts that GitHub never received the state `unexpected` for `result.commit`, up to the final status.
    pub async fn assert_never_posted(
        &self,
        result: &CommitResult,
        context: &str,
        unexpected: &str,
    ) {
        self.github.status(&result.commit, context, &result.status).await;
        let statuses = self.github.statuses(&result.commit);
        assert!(statuses.iter().all(|status| status.state != unexpected), "{statuses:#?}");
    }

    async fn wait_for_result(&self, commit: &str, context: &str) -> CommitResult {
        self.build_of("b", commit).await;
        self.wait_until_idle().await;
        let reports = self.get("reports?kind=status&limit=1000").await;
        let summary = items(&reports["reports"])
            .iter()
            .find(|report| report["commit"] == commit && report["context"] == context)
            .unwrap_or_else(|| panic!("{commit} has no status {context}: {reports}"));
        let build = self.newest("b", commit).await;
        CommitResult {
            commit: commit.to_owned(),
            status: text(&summary["status"]).to_owned(),
            verdicts: self.verdicts(&build).await,
            build,
        }
    }
}

impl Deref for Scenario {
    type Target = Review;

    fn deref(&self) -> &Review {
        &self.review
    }
}

impl CommitResult {
    #[track_caller]
    pub fn assert_status(&self, expected: &str) {
        assert_eq!(self.status, expected, "verdicts {:?} in {}", self.verdicts, self.build);
    }

    /// Asserts the status `failure`, and that `test` is the only failure and is `new`.
    #[track_caller]
    pub fn assert_new_failure(&self, test: &str) {
        self.assert_status("failure");
        assert_eq!(self.verdicts, [format!("{test}: new")]);
    }

    pub fn has_verdict(&self, verdict: &str) -> bool {
        items(&self.build["failures"]).iter().any(|failure| failure["verdict"] == verdict)
    }
}
