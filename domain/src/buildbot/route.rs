//! The paths under `api/v2`.

use super::{Key, MASTER_ID, STEP_IDS, segments};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Masters,
    Master(i64),
    Builders { worker: Option<Key> },
    Builder(Key),
    Workers { builder: Option<Key> },
    Worker(Key),
    Requests { builder: Option<Key> },
    Request(i64),
    Buildsets,
    Buildset(i64),
    BuildsetProperties(i64),
    Builds(Option<Owner>),
    Build(BuildKey),
    BuildProperties(BuildKey),
    Changes { build: Option<BuildKey> },
    Change(i64),
    Steps(BuildKey),
    Step(StepKey),
    Logs(StepKey),
    Log(StepKey),
    Contents(StepKey),
    Raw { step: StepKey, inline: bool },
}

/// What has builds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Builder(Key),
    Worker(i64),
    Request(i64),
    Change(i64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BuildKey {
    Id(i64),
    Number(Key, i64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepKey {
    pub build: BuildKey,
    pub step: Key,
}

impl Route {
    pub fn parse(path: &str) -> Option<Self> {
        top(&Vec::from_iter(segments(path).iter().map(String::as_str)))
    }

    pub fn is_collection(&self) -> bool {
        matches!(
            self,
            Self::Masters
                | Self::Builders { .. }
                | Self::Workers { .. }
                | Self::Requests { .. }
                | Self::Buildsets
                | Self::Builds(_)
                | Self::Changes { .. }
                | Self::Steps(_)
                | Self::Logs(_)
        )
    }
}

fn top(parts: &[&str]) -> Option<Route> {
    let owned = |owner| Route::Builds(Some(owner));
    Some(match *parts {
        ["masters"] | ["builders", _, "masters"] => Route::Masters,
        ["masters", id] => Route::Master(number(id)?),
        ["masters", id, "builders" | "workers", ..] if number(id)? == MASTER_ID => {
            top(&parts[2..])?
        }
        ["builders"] => Route::Builders { worker: None },
        ["builders", key, ref rest @ ..] => builder(Key::new(key), rest)?,
        ["workers"] => Route::Workers { builder: None },
        ["workers", key] => Route::Worker(Key::new(key)),
        ["workers", key, "builders"] => Route::Builders { worker: Some(Key::new(key)) },
        ["workers", id, "builds"] => owned(Owner::Worker(number(id)?)),
        ["buildrequests"] => Route::Requests { builder: None },
        ["buildrequests", id] => Route::Request(number(id)?),
        ["buildrequests", id, "builds"] => owned(Owner::Request(number(id)?)),
        ["buildsets"] => Route::Buildsets,
        ["buildsets", id] => Route::Buildset(number(id)?),
        ["buildsets", id, "properties"] => Route::BuildsetProperties(number(id)?),
        ["changes"] => Route::Changes { build: None },
        ["changes", id] => Route::Change(number(id)?),
        ["changes", id, "builds"] => owned(Owner::Change(number(id)?)),
        ["builds"] => Route::Builds(None),
        ["builds", id, ref rest @ ..] => build(BuildKey::Id(number(id)?), rest)?,
        ["steps", id, ref rest @ ..] => step(step_with_id(id)?, rest)?,
        ["logs", id, ref rest @ ..] => log(step_with_id(id)?, rest)?,
        _ => return None,
    })
}

fn builder(key: Key, rest: &[&str]) -> Option<Route> {
    Some(match *rest {
        [] => Route::Builder(key),
        ["workers"] => Route::Workers { builder: Some(key) },
        ["buildrequests"] => Route::Requests { builder: Some(key) },
        ["builds"] => Route::Builds(Some(Owner::Builder(key))),
        ["builds", which, ref rest @ ..] => build(BuildKey::Number(key, number(which)?), rest)?,
        _ => return None,
    })
}

fn build(key: BuildKey, rest: &[&str]) -> Option<Route> {
    Some(match *rest {
        [] => Route::Build(key),
        ["properties"] => Route::BuildProperties(key),
        ["changes"] => Route::Changes { build: Some(key) },
        ["steps"] => Route::Steps(key),
        ["steps", which, ref rest @ ..] => {
            step(StepKey { build: key, step: Key::new(which) }, rest)?
        }
        _ => return None,
    })
}

fn step(key: StepKey, rest: &[&str]) -> Option<Route> {
    match *rest {
        [] => Some(Route::Step(key)),
        ["logs"] => Some(Route::Logs(key)),
        ["logs", "stdio", ref rest @ ..] => log(key, rest),
        _ => None,
    }
}

fn log(step: StepKey, rest: &[&str]) -> Option<Route> {
    match *rest {
        [] => Some(Route::Log(step)),
        ["contents"] => Some(Route::Contents(step)),
        ["raw"] => Some(Route::Raw { step, inline: false }),
        ["raw_inline"] => Some(Route::Raw { step, inline: true }),
        _ => None,
    }
}

fn step_with_id(id: &str) -> Option<StepKey> {
    let id = number(id)?;
    Some(StepKey { build: BuildKey::Id(id / STEP_IDS), step: Key::Number(id % STEP_IDS) })
}

fn number(text: &str) -> Option<i64> {
    text.parse().ok()
}
