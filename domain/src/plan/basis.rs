//! What a build was planned from, so that its probes do the same whatever has changed since.

use protocol::{Action, CommitHash, Plan};
use serde::{Deserialize, Serialize};

use super::{ExtraCheckout, Job};
use crate::build::Cause;
use crate::config::Recipe;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Basis {
    pub recipe: Recipe,
    pub pins: Vec<(ExtraCheckout, CommitHash)>,
    pub branch: Option<String>,
    pub tag: Option<String>,
    /// For a probe, the cause of the build that it asks about.
    pub cause: Cause,
}

impl Basis {
    pub fn new(recipe: &Recipe, job: &Job) -> Self {
        Self {
            recipe: recipe.clone(),
            pins: job.pins.clone().into_iter().collect(),
            branch: job.branch.clone(),
            tag: job.tag.clone(),
            cause: job.probed.unwrap_or(job.cause),
        }
    }

    /// Sets each command's kind in `plan` from the recipe. Plans stored by release 0.1.0 have no kinds.
    pub fn restore_step_kinds(&self, plan: &mut Plan) {
        for step in &mut plan.steps {
            let Action::Run(run) = &mut step.action else { continue };
            let stage = self.recipe.stages.iter().find(|stage| stage.name == step.stage);
            let mut recipe_steps = stage.into_iter().flat_map(|stage| &stage.steps);
            if let Some(recipe_step) = recipe_steps.find(|other| other.name == step.name) {
                run.kind = (&recipe_step.kind).into();
            }
        }
    }
}
