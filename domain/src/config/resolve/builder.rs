//! From the keys of one builder to its model.

use indexmap::IndexSet;

use super::rules::Rules;
use super::{buildbot, checkout, is_defined, names, stages, vars};
use crate::config::mistake::Mistake;
use crate::config::node::Node;
use crate::config::read::Reader;
use crate::config::{Builder, Probes, Recipe, Triggers, keys};
use crate::name::{BuilderName, RepositoryName, WorkerName};

/// `node` is the builder with all that it inherits, and `tree` the whole configuration.
pub fn resolve(
    name: BuilderName,
    node: &Node,
    tree: &Node,
    rules: &mut Rules,
    reader: &mut Reader,
) -> Option<Builder> {
    let before = reader.reported();
    let keys: keys::Builder = reader.read(node)?;
    // What seems to be missing may only have been dropped as a mistake.
    let whole = reader.reported() == before;
    check_workers(node, tree, reader);

    let repository = repository(&keys, tree, reader);
    if repository.is_none() && reader.reported() == before {
        require_repository(&name, &keys, node, tree, reader);
    }
    let checkouts = checkout::resolve(keys.checkout.as_ref(), repository.as_ref(), tree, reader);
    let mut recipe = Recipe {
        checkouts,
        clean: keys.clean.unwrap_or_default(),
        shared_env: keys.env.0.iter().map(|(name, _)| name.0.clone()).collect(),
        vars: vars(&keys.vars, reader),
        timeout: keys.timeout,
        stages: Vec::new(),
    };
    recipe.shared_env.sort();
    recipe.stages = stages::resolve(&name, &keys, &recipe, whole, tree, reader);
    if whole && recipe.stages.is_empty() {
        let mistake = Mistake::new(node.at, format!("builder `{name}` has no `steps` or `stages`"));
        reader.report(mistake.help("for a CMake project, try `steps: [configure, build]`"));
    }

    let triggers = keys.triggers.map(|keys| keys.value).map(|keys| Triggers {
        push: keys.push,
        pull_request: keys.pull_request,
        drafts: keys.drafts.unwrap_or(true),
        git_tags: keys.git_tags,
        cron: keys.cron.into_iter().map(|cron| cron.0).collect(),
        paths: keys.paths,
        ignore_paths: keys.ignore_paths,
        cancel_older: keys.cancel_older.unwrap_or_default(),
        keep_older_heads: keys.cancel_older == Some(false),
    });
    let after: IndexSet<_> = keys.after.into_iter().map(|name| name.value).collect();
    Some(Builder {
        name,
        repository,
        description: keys.description,
        tags: keys.tags,
        owners: keys.owners,
        notify: keys.notify.unwrap_or_default(),
        buildbot: keys.buildbot.and_then(|keys| buildbot::claim(&keys, reader)),
        probes: keys.probes.map_or(Some(Probes::default()), |probes| probes.0),
        triggers: triggers.unwrap_or_default(),
        batch: keys.batch.unwrap_or(true),
        after: after.into_iter().collect(),
        priority: keys.priority.unwrap_or_default(),
        needs: keys.needs.map(|needs| needs.value).unwrap_or_default(),
        recipe,
        artifacts: keys.artifacts.into_iter().map(|glob| glob.0).collect(),
        rules: rules.with(&keys.rules, reader),
    })
}

/// The one that is named, else the only one, else that of the first checkout if it follows no `ref`.
fn repository(keys: &keys::Builder, tree: &Node, reader: &mut Reader) -> Option<RepositoryName> {
    if let Some(name) = &keys.repository {
        return checkout::repository(name, tree, reader);
    }
    let mut all = names(tree, "repositories");
    if let (Some(only), None) = (all.next(), all.next()) {
        return only.parse().ok();
    }
    let first = keys.checkout.as_ref()?.0.first().filter(|first| first.r#ref.is_none())?;
    checkout::repository(first.repository.as_ref()?, tree, reader)
}

fn require_repository(
    name: &BuilderName,
    keys: &keys::Builder,
    node: &Node,
    tree: &Node,
    reader: &mut Reader,
) {
    let first = names(tree, "repositories").next();
    let has_triggers = keys.triggers.as_ref().is_some_and(|triggers| {
        let refs = [&triggers.push, &triggers.pull_request, &triggers.git_tags];
        !triggers.cron.is_empty() || refs.iter().any(|globs| !globs.patterns().is_empty())
    });
    let checks_out = match &keys.checkout {
        Some(checkouts) => checkouts.0.iter().any(|checkout| checkout.repository.is_none()),
        // With no repository at all, the builder is still good for `buildwright run`.
        None => first.is_some(),
    };
    if has_triggers || !keys.after.is_empty() || checks_out {
        let help = match first {
            None => "add one under `repositories`".to_owned(),
            Some(first) => format!("there are several, so name one: `repository: {first}`"),
        };
        reader.report(
            Mistake::new(node.at, format!("builder `{name}` needs a `repository`")).help(help),
        );
    }
}

fn check_workers(builder: &Node, tree: &Node, reader: &mut Reader) {
    let local = WorkerName::local();
    let wanted = builder.get("needs").and_then(|needs| needs.get("worker"));
    for node in wanted.map_or(&[][..], Node::items) {
        if let Some(name) = node.text()
            && name != local.as_str()
            && !is_defined(tree, "workers", name)
        {
            let valid = names(tree, "workers").chain([local.as_str()]);
            reader.unknown::<()>(node.at, "worker", name, valid);
        }
    }
}
