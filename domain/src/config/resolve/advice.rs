//! Warnings: what is valid, but will not do what its author hopes.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::config::node::{Node, Span};
use crate::config::read::Reader;
use crate::config::{Builder, Config, Globs, Needs, nearest};
use crate::keep::Keep;
use crate::name::{BuilderName, WorkerName};
use crate::pull::Trust;
use crate::schedule::takes_pull_requests;

const SYSTEMS: [&str; 3] = ["linux", "windows", "macos"];

/// `places` says where each builder is named.
pub fn give(
    config: &Config,
    places: &IndexMap<BuilderName, Span>,
    tree: &Node,
    reader: &mut Reader,
) {
    if config.builders.is_empty() {
        reader.warn(place(tree, &["builders"]).unwrap_or(tree.at), "there are no `builders`");
    }
    let Keep { logs, artifacts, builds, .. } = config.server.keep;
    for (key, limit) in [("logs", logs), ("artifacts", artifacts)] {
        if let Some(age) = builds.filter(|builds| limit.age > Some(*builds)) {
            let age = humantime::format_duration(age);
            reader.warn(
                place(tree, &["server", "keep", key]).unwrap_or(tree.at),
                &format!("{key} go with their builds after {age}, before the age in `keep.{key}`"),
            );
        }
    }
    let labels = config.workers.values().flat_map(|worker| worker.labels.keys());
    let facts = Needs::KEYS.iter().map(|(key, _)| *key).chain(labels.map(String::as_str)).collect();
    for builder in config.builders.values() {
        let Some(&at) = places.get(&builder.name) else { continue };
        for problem in problems(config, builder, &facts) {
            reader.warn(at, &format!("builder `{}` {problem}", builder.name));
        }
    }
    for (name, worker) in &config.workers {
        let Some(at) = place(tree, &["workers", name.as_str(), "builders"]) else { continue };
        for pattern in worker.builders.iter().flat_map(Globs::patterns) {
            let names = || config.builders.keys().map(|name| name.as_str());
            let matches_some = config.builders.contains_key(pattern.as_str())
                || Globs::new([pattern]).is_ok_and(|glob| names().any(|name| glob.matches(name)));
            if !matches_some {
                let hint = hint(pattern, names());
                reader.warn(
                    at,
                    &format!("worker `{name}` accepts `{pattern}`, which is no builder{hint}"),
                );
            }
        }
    }
}

fn place(tree: &Node, keys: &[&str]) -> Option<Span> {
    keys.iter().try_fold(tree, |node, key| node.get(key)).map(|node| node.at)
}

fn hint<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, valid).map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default()
}

/// Each completes a sentence that starts with the builder.
fn problems(config: &Config, builder: &Builder, facts: &BTreeSet<&str>) -> Vec<String> {
    let mut problems = Vec::new();
    let has_workers = !config.workers.is_empty();
    if has_workers && !config.workers.values().any(|worker| worker.accepts(&builder.name)) {
        problems.push(format!("{}: no worker's entry accepts it", never(config, "run")));
    }
    for fact in builder.needs.one_of.keys().filter(|fact| !facts.contains(fact.as_str())) {
        let hint = hint(fact, facts.iter().copied());
        problems.push(format!("needs `{fact}`, which is no fact and no worker's label{hint}"));
    }
    for os in builder.needs.one_of.get("os").into_iter().flatten() {
        let is_label = config.workers.values().any(|worker| worker.labels.get("os") == Some(os));
        if let Some(meant) = nearest(os, SYSTEMS).filter(|meant| meant != os && !is_label) {
            problems.push(format!("needs the `os` `{os}`; did you mean `{meant}`?"));
        }
    }
    let triggers = &builder.triggers;
    let filters = triggers.filters_paths();
    let tests_pull_requests = !triggers.pull_request.is_empty();
    if tests_pull_requests {
        problems.extend(pull_request_problem(config, builder));
    } else if triggers.push.is_empty() && builder.after.is_empty() {
        for (is_set, does) in
            [(filters, "filters paths"), (triggers.cancel_older, "has `cancel_older`")]
        {
            problems.extend(
                is_set
                    .then(|| format!("{does}, but has no `push` or `pull_request` to trigger it")),
            );
        }
    }
    let names_devices =
        |name: &str| matches!(name, "CUDA_VISIBLE_DEVICES" | "ROCR_VISIBLE_DEVICES");
    let mut variables = builder.recipe.steps().flat_map(|step| step.env.keys());
    if let Some(name) = variables.find(|name| names_devices(name) && builder.needs.gpus > 0) {
        problems.push(format!("sets `{name}`, but `needs.gpus` chooses its devices"));
    }
    let mut hidden = builder
        .recipe
        .steps()
        .flat_map(|step| step.secrets.keys().filter(|name| step.env.contains_key(*name)));
    if let Some(name) = hidden.next() {
        problems
            .push(format!("has `{name}` in both `env` and `secrets`, so that in `env` is ignored"));
    }
    if builder.repository.is_none() && builder.recipe.has_source() {
        problems
            .push("has no repository, so only `buildwright run` gives it any source".to_owned());
    }
    let steps = builder.recipe.steps().count();
    if steps > config.server.limits.steps as usize {
        problems.push(format!("has {steps} steps, which is more than `server.limits.steps`"));
    }
    problems
}

fn pull_request_problem(config: &Config, builder: &Builder) -> Option<String> {
    let repository = config.repositories.get(builder.repository.as_ref()?)?;
    let mut accepting = config.workers.values().filter(|it| it.accepts(&builder.name)).peekable();
    if accepting.peek().is_some() && !takes_pull_requests(config, builder, Trust::Trusted) {
        let which = match accepting.any(|it| it.pull_requests.admits(Trust::Trusted)) {
            true => "meets its `needs`",
            false => "accepts it",
        };
        let fate = never(config, "build a pull request");
        Some(format!("{fate}: no worker that {which} has `pull_requests`"))
    } else {
        let unseen = "will never see a pull request: its repository has no `forge`";
        repository.forge.is_none().then(|| unseen.to_owned())
    }
}

/// For what no entry allows. The local worker needs none, and the file cannot say whether it runs.
fn never(config: &Config, verb: &str) -> String {
    if config.workers.contains_key(&WorkerName::local()) {
        format!("will never {verb}")
    } else {
        format!("can {verb} only under `serve --with-worker`")
    }
}
