//! A build's steps.

use domain::build::{Build, Step};
use domain::buildbot::query::Kind::{Flag, Int, Opaque, Text, Time};
use domain::buildbot::route::{BuildKey, StepKey};
use domain::buildbot::{Results, step_id, step_names, step_number};
use serde_json::{Value, json};

use super::{Asked, Getter, field};
use crate::Error;

const STEPS: &[Getter<StepRecord>] = &[
    field("stepid", Int, |it| json!(it.id())),
    field("number", Int, |it| json!(step_number(it.step.number))),
    field("name", Text, |it| json!(it.name)),
    field("buildid", Int, |it| json!(it.buildid)),
    field("started_at", Time, |it| json!(it.step.started_at.as_second())),
    field("locks_acquired_at", Time, |it| json!(it.step.started_at.as_second())),
    field("complete", Flag, |it| json!(it.step.outcome.is_some())),
    field("complete_at", Time, |it| json!(it.step.finished_at.map(|at| at.as_second()))),
    field("results", Int, |it| json!(Results::of(&it.step).map(|results| results as i64))),
    field("state_string", Text, |it| match Results::of(&it.step) {
        None | Some(Results::Success) => json!(it.name),
        Some(results) => json!(format!("{} ({results})", it.name)),
    }),
    field("urls", Opaque, |it| {
        it.step.links.iter().map(|link| json!({"name": link.label, "url": link.url})).collect()
    }),
    field("hidden", Flag, |_| json!(false)),
];

pub(super) struct StepRecord {
    buildid: i64,
    pub name: String,
    pub step: Step,
}

impl StepRecord {
    pub fn id(&self) -> i64 {
        step_id(self.buildid, self.step.number)
    }
}

impl Asked<'_> {
    pub(super) async fn steps(&self, key: &BuildKey) -> Result<Value, Error> {
        match (self.find_steps(key).await?, key) {
            (Some((_, steps)), _) => self.reply_from("steps", STEPS, steps),
            (None, BuildKey::Id(_)) => self.reply_from("steps", STEPS, []),
            (None, BuildKey::Number(..)) => Err(self.not_found()),
        }
    }

    pub(super) async fn step(&self, key: &StepKey) -> Result<Value, Error> {
        self.reply_from("steps", STEPS, self.find_step(key).await?.map(|(_, step)| step))
    }

    pub(super) async fn find_step(
        &self,
        key: &StepKey,
    ) -> Result<Option<(Build, StepRecord)>, Error> {
        let Some((build, steps)) = self.find_steps(&key.build).await? else { return Ok(None) };
        let is_meant = |it: &StepRecord| key.step.names(step_number(it.step.number), &it.name);
        Ok(steps.into_iter().find(is_meant).map(|step| (build, step)))
    }

    async fn find_steps(&self, key: &BuildKey) -> Result<Option<(Build, Vec<StepRecord>)>, Error> {
        let Some((build, buildid)) = self.find_build(key).await? else { return Ok(None) };
        let steps = self.coordinator.store.read().await?.steps(build.id).await?;
        let named = step_names(&steps).into_iter().zip(steps);
        Ok(Some((build, named.map(|(name, step)| StepRecord { buildid, name, step }).collect())))
    }
}
