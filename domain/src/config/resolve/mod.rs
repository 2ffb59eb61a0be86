//! From keys to the model: defaults, and the checks that involve more than one key.

mod advice;
mod after;
mod buildbot;
mod builder;
mod checkout;
mod expand;
mod mail;
mod rules;
mod scope;
mod sign_in;
mod stages;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::time::Duration;

use indexmap::IndexMap;
use url::Url;

use super::mistake::Mistake;
use super::node::{Node, Value};
use super::read::{At, Map, Reader};
use super::{
    Chat, Config, Credential, Forge, ForgeKind, Limits, PullRequests, Readers, Repository, Server,
    Token, Worker, keys,
};
use crate::name::{RepositoryName, WorkerName};
use rules::Rules;

const POLL: Duration = Duration::from_secs(60);
const WORKER_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const SESSION_LIFETIME: Duration = Duration::from_secs(14 * 24 * 60 * 60);
const GITHUB_API: &str = "https://api.github.com/";

pub fn config(tree: &Node, reader: &mut Reader) -> Option<Config> {
    let root: keys::Root = reader.read(tree)?;
    let repositories = root.repositories.0.into_iter();
    let repositories =
        repositories.map(|(name, keys)| (name.value, repository(keys, reader))).collect();
    let workers = root.workers.0.into_iter();
    let workers =
        workers.map(|(name, keys)| (name.value.clone(), worker(&name, keys, reader))).collect();
    let builders = expand::builders(tree, Rules::new(&root.rules, reader), reader);
    after::check(&builders, reader);
    buildbot::check(&builders, reader);
    let config = Config {
        server: server(root.server, &repositories, !root.tokens.0.is_empty(), reader),
        tokens: tokens(root.tokens, reader),
        repositories,
        workers,
        builders: builders.all,
    };
    if reader.reported() == 0 {
        advice::give(&config, &builders.places, tree, reader);
    }
    Some(config)
}

fn server(
    keys: Option<keys::Server>,
    repositories: &IndexMap<RepositoryName, Repository>,
    has_tokens: bool,
    reader: &mut Reader,
) -> Server {
    let mut server = Server {
        url: None,
        worker_timeout: WORKER_TIMEOUT,
        limits: Limits::default(),
        mail: None,
        chat: None,
        read: Readers::Public,
        sign_in: None,
        session_lifetime: SESSION_LIFETIME,
        buildbot: None,
        keep: Default::default(),
        storage: None,
    };
    let Some(keys) = keys else { return server };
    server.url = keys.url;
    server.buildbot =
        keys.buildbot.and_then(|old| buildbot::server(old, server.url.as_ref(), reader));
    server.mail = keys.mail.and_then(|keys| mail::mail(keys, reader));
    server.chat = keys.chat.map(|keys| Chat { webhook: keys.webhook.0 });
    server.worker_timeout = keys.worker_timeout.unwrap_or(WORKER_TIMEOUT);
    server.sign_in = keys.sign_in.and_then(|keys| sign_in::sign_in(keys, repositories, reader));
    let has_way_in = has_tokens || server.sign_in.is_some();
    server.read = keys.read.map_or(server.read, |key| sign_in::readers(key, has_way_in, reader));
    server.session_lifetime = keys.session_lifetime.unwrap_or(SESSION_LIFETIME);
    server.storage = keys.storage.map(|keys| keys.resolve(reader));
    server.keep = keys.keep.map(Into::into).unwrap_or_default();
    if let Some(keys) = keys.limits {
        let default = server.limits;
        server.limits = Limits {
            request_size: keys.request_size.map_or(default.request_size, |size| size.as_u64()),
            step_log: keys.step_log.map_or(default.step_log, |size| size.as_u64()),
            steps: keys.steps.map_or(default.steps, NonZeroU32::get),
            queued_builds: keys.queued_builds.map_or(default.queued_builds, NonZeroU32::get),
            commits_per_push: keys
                .commits_per_push
                .map_or(default.commits_per_push, NonZeroU32::get),
            artifacts: keys.artifacts.map_or(default.artifacts, |size| size.as_u64()),
        };
    }
    server
}

fn tokens(keys: Map<String, keys::Token>, reader: &mut Reader) -> IndexMap<String, Token> {
    let mut seen = HashMap::new();
    let mut tokens = IndexMap::new();
    for (name, keys::Token { token_sha256: hash, role }) in keys.0 {
        if let Some(first) = seen.insert(hash.value, hash.at) {
            let mistake = Mistake::new(hash.at, "two entries have the same token");
            reader.report(mistake.also(first, "first given here"));
        }
        tokens.insert(name.value, Token { hash: hash.value, role });
    }
    tokens
}

fn repository(keys: keys::Repository, reader: &mut Reader) -> Repository {
    Repository {
        url: keys.url.0,
        poll: keys.poll.unwrap_or(POLL),
        forge: keys.forge.and_then(|keys| forge(keys, reader)),
    }
}

fn forge(At { at, value: keys }: At<keys::Forge>, reader: &mut Reader) -> Option<Forge> {
    // What seems to be missing may only have been dropped as a mistake.
    let is_whole = reader.reported() == 0;
    let api_url = match (keys.kind, keys.api_url) {
        (ForgeKind::GitHub, None) => Url::parse(GITHUB_API).ok()?,
        (ForgeKind::GitHub, Some(url)) => url.value,
        (ForgeKind::Gitea, Some(url)) if url.path().ends_with("/api/v1/") => url.value,
        (ForgeKind::Gitea, url) => {
            let at = url.map_or(at, |url| url.at);
            let mistake = Mistake::new(at, "Gitea needs an `api_url` that ends in `/api/v1`");
            return reader.refuse(mistake.help("it is like `https://gitea.example.org/api/v1`"));
        }
    };
    let credential = match (keys.token, keys.app) {
        (Some(token), None) => Credential::Token(token.value.0),
        (None, Some(app)) if keys.kind == ForgeKind::GitHub => {
            Credential::App { id: app.value.id, key: app.value.key.0 }
        }
        (None, Some(app)) => {
            return reader.refuse(Mistake::new(app.at, "Gitea has no apps").help("give a `token`"));
        }
        (Some(token), Some(app)) => {
            let mistake = Mistake::new(app.at, "`forge` has `token` or `app`, not both");
            return reader.refuse(mistake.also(token.at, "the token is here"));
        }
        (None, None) if is_whole => {
            let mistake = Mistake::new(at, "`forge` needs `token` or `app`");
            return reader.refuse(mistake.help("try `token: {env: GITHUB_TOKEN}`"));
        }
        (None, None) => return None,
    };
    let webhook_secret = keys.webhook_secret.map(|secret| secret.0);
    Some(Forge { kind: keys.kind, repo: keys.repo.0, api_url, credential, webhook_secret })
}

fn worker(name: &At<WorkerName>, keys: keys::Worker, reader: &mut Reader) -> Worker {
    let (token, slots) = (keys.token_sha256.as_ref(), keys.slots.as_ref());
    Worker {
        token: token.map(|token| token.value),
        launch: super::launch::resolve(name, token, slots, keys.launch, reader),
        owners: keys.owners,
        builders: keys.builders.map(|globs| globs.value),
        pull_requests: keys.pull_requests.unwrap_or(PullRequests::default_for(name)),
        slots: slots.map_or(1, |slots| slots.value.get()),
        labels: keys.labels.map(|labels| labels.0).unwrap_or_default(),
        vars: vars(&keys.vars, reader),
        health: keys.health.map(|health| health.0),
    }
}

fn vars(keys: &Map<String, At<String>>, reader: &mut Reader) -> BTreeMap<String, String> {
    let mut vars = BTreeMap::new();
    for (name, At { at, value }) in &keys.0 {
        if name.value == "jobs" {
            reader.read::<NonZeroU32>(&Node { at: *at, value: Value::Text(value.clone()) });
        }
        vars.insert(name.value.clone(), value.clone());
    }
    vars
}

/// The names in a section, even of entries that have mistakes: those do not dangle.
fn names<'a>(tree: &'a Node, section: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    tree.get(section).into_iter().flat_map(Node::entries).map(|(name, _)| name)
}

fn is_defined(tree: &Node, section: &str, name: &str) -> bool {
    tree.get(section).is_some_and(|section| section.get(name).is_some())
}
