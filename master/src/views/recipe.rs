//! What a builder would run.

use domain::build::Cause;
use domain::config::{Needs, Worker};
use domain::name::WorkerName;
use domain::plan::{self, Host, Job};
use protocol::TokenHash;

use crate::Coordinator;

/// As planned for a push.
#[derive(Debug)]
pub struct RecipeView {
    pub needs: Needs,
    /// The worker whose `vars` and CPUs it was planned with: the one that was asked for, if it is still configured.
    pub worker: Option<WorkerName>,
    pub steps: Vec<PlannedStep>,
    /// All of it as a shell script.
    pub script: String,
}

#[derive(Debug)]
pub struct PlannedStep {
    pub stage: Option<String>,
    pub name: String,
    pub command: String,
}

impl Coordinator {
    pub fn recipe(&self, builder: &str, worker: Option<&WorkerName>) -> Option<RecipeView> {
        let config = self.config();
        let builder = config.builders.get(builder)?;
        let worker = worker.and_then(|name| config.workers.get_key_value(name));
        let plain = (WorkerName::local(), Worker::with_token(TokenHash::of("")));
        let (name, entry) = worker.unwrap_or((&plain.0, &plain.1));
        let cpus = self.roster.seat(name).presence().facts.as_ref().map_or(1, |facts| facts.cpus);
        let plan = plan::plan(&config, builder, Job::new(Cause::Push), &Host { name, entry, cpus });
        let step = |step: &protocol::Step| PlannedStep {
            stage: step.stage.clone(),
            name: step.name.clone(),
            command: plan::describe(step),
        };
        Some(RecipeView {
            needs: builder.needs.clone(),
            worker: worker.map(|(name, _)| name.clone()),
            steps: plan.steps.iter().map(step).collect(),
            script: plan::script(&plan),
        })
    }
}
