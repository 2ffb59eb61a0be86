//! A configuration once it is read: includes followed, templates merged, every name checked.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use diagnose::{Rule, Setting};
use indexmap::IndexMap;
use protocol::{Command, TokenHash};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Cron, Globs, Readers, Recipe, SignIn, Storage};
use crate::buildbot::Claim;
use crate::name::{BuilderName, RepositoryName, WorkerName};
use crate::pull::Trust;

#[derive(Clone, Debug)]
pub struct Config {
    pub server: Server,
    pub tokens: IndexMap<String, Token>,
    pub repositories: IndexMap<RepositoryName, Repository>,
    pub workers: IndexMap<WorkerName, Worker>,
    pub builders: IndexMap<BuilderName, Builder>,
}

impl Config {
    /// The entry of this name, or else the one that gives its launched workers such names.
    pub fn entry_of(&self, worker: &str) -> Option<(&WorkerName, &Worker)> {
        let launches_it = |(name, entry): &(&WorkerName, &Worker)| {
            entry.launch.is_some() && crate::launch::is_named_for(worker, name)
        };
        self.workers.get_key_value(worker).or_else(|| self.workers.iter().find(launches_it))
    }

    /// Absent if the repository has none, or is not configured.
    pub fn forge_of(&self, repository: &RepositoryName) -> Option<&Forge> {
        self.repositories.get(repository)?.forge.as_ref()
    }

    /// Every secret that it names, some more than once.
    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let forges = self.repositories.values().filter_map(|repository| repository.forge.as_ref());
        let of_forges = forges.flat_map(|forge| {
            let (Credential::Token(secret) | Credential::App { key: secret, .. }) =
                &forge.credential;
            [secret].into_iter().chain(&forge.webhook_secret)
        });
        let steps = self.builders.values().flat_map(|builder| builder.recipe.steps());
        let Server { mail, chat, sign_in, .. } = &self.server;
        let password = mail.iter().filter_map(|mail| Some(&mail.login.as_ref()?.password));
        let of_server = password.chain(chat.iter().map(|chat| &chat.webhook));
        let of_server = of_server.chain(sign_in.iter().map(|sign_in| &sign_in.client_secret));
        let of_storage = self.server.storage.iter().flat_map(|it| [&it.access_key, &it.secret_key]);
        let of_server = of_server.chain(of_storage);
        of_server.chain(of_forges).chain(steps.flat_map(|step| step.secrets.values()))
    }
}

#[derive(Clone, Debug)]
pub struct Server {
    /// The dashboard's address, with a path that ends in `/`.
    pub url: Option<Url>,
    /// A worker that is silent for this long loses its builds.
    pub worker_timeout: Duration,
    pub limits: Limits,
    pub mail: Option<Mail>,
    pub chat: Option<Chat>,
    pub read: Readers,
    pub sign_in: Option<SignIn>,
    pub session_lifetime: Duration,
    /// The Buildbot that this replaces, with a path that ends in `/`.
    pub buildbot: Option<Url>,
    pub keep: crate::keep::Keep,
    pub storage: Option<Storage>,
}

/// The SMTP server that notices go through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mail {
    pub host: String,
    pub port: u16,
    pub tls: MailTls,
    /// Authorities to trust beside the system's. Absolute by now.
    pub ca_file: Option<PathBuf>,
    pub login: Option<Login>,
    pub from: Sender,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum MailTls {
    /// A server that does not offer it gets nothing.
    Starttls,
    /// From the first byte.
    Implicit,
    None,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub password: Secret,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sender {
    pub name: Option<String>,
    pub address: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chat {
    /// An incoming webhook's address, which is all that it takes to post there.
    pub webhook: Secret,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes in the body of an API request.
    pub request_size: u64,
    /// Bytes of output kept for one step.
    pub step_log: u64,
    /// Steps in one build, sub-steps included.
    pub steps: u32,
    /// Builds that may wait for one builder.
    pub queued_builds: u32,
    /// New commits of one branch that a poll looks at one by one. Older ones count as part of the oldest of these.
    pub commits_per_push: u32,
    /// Bytes of one build's artifacts, before compression.
    pub artifacts: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_size: 1_000_000,
            step_log: 4_000_000_000,
            steps: 1_000,
            queued_builds: 5_000,
            commits_per_push: 1_000,
            artifacts: 20_000_000_000,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Token {
    pub hash: TokenHash,
    pub role: Role,
}

/// Each role may do all that the ones before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
    Admin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    /// Anything that git can fetch. A local path is absolute by now.
    pub url: String,
    pub poll: Duration,
    pub forge: Option<Forge>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forge {
    pub kind: ForgeKind,
    /// `owner/name`.
    pub repo: String,
    /// With a path that ends in `/`.
    pub api_url: Url,
    pub credential: Credential,
    /// What its webhooks are signed with.
    pub webhook_secret: Option<Secret>,
}

/// How the coordinator proves itself to a forge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credential {
    Token(Secret),
    /// A GitHub App, by its id or client id, and its private key.
    App {
        id: String,
        key: Secret,
    },
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    Gitea,
}

/// Where the coordinator finds a secret. The configuration never holds one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Secret {
    Env(String),
    /// Absolute by now.
    File(PathBuf),
}

impl Secret {
    pub fn variable(&self) -> Option<&String> {
        match self {
            Self::Env(name) => Some(name),
            Self::File(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Worker {
    /// An entry has either this or `launch`.
    pub token: Option<TokenHash>,
    pub launch: Option<super::Launch>,
    pub owners: Vec<String>,
    /// The builders that this host accepts. Absent means all.
    pub builders: Option<Globs>,
    pub pull_requests: PullRequests,
    pub slots: u32,
    /// Added to its facts, and overriding them. If present, `cpus`, `gpus`, `memory` and `disk` are plain whole numbers.
    pub labels: BTreeMap<String, String>,
    /// They override a builder's `vars`.
    pub vars: BTreeMap<String, String>,
    /// While this fails on the host, the worker is quarantined.
    pub health: Option<Command>,
}

impl Worker {
    /// An entry that sets nothing but the token.
    pub fn with_token(token: TokenHash) -> Self {
        Self {
            token: Some(token),
            launch: None,
            owners: Vec::new(),
            builders: None,
            pull_requests: PullRequests::None,
            slots: 1,
            labels: BTreeMap::new(),
            vars: BTreeMap::new(),
            health: None,
        }
    }

    /// Builds that it runs at once.
    pub fn capacity(&self) -> u32 {
        self.launch.as_ref().map_or(self.slots, |launch| launch.max)
    }

    pub fn accepts(&self, builder: &BuilderName) -> bool {
        self.builders.as_ref().is_none_or(|globs| globs.matches(builder.as_str()))
    }
}

/// Whose pull requests a worker runs. Each admits all that the ones before it do.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum PullRequests {
    None,
    Trusted,
    Approved,
    All,
}

impl PullRequests {
    /// What holds for a worker whose entry does not say.
    pub fn default_for(worker: &WorkerName) -> Self {
        if *worker == WorkerName::local() { Self::Trusted } else { Self::None }
    }

    pub fn admits(self, trust: Trust) -> bool {
        let least = match self {
            Self::None => Trust::Landed,
            Self::Trusted => Trust::Trusted,
            Self::Approved => Trust::Approved,
            Self::All => Trust::Untrusted,
        };
        trust >= least
    }
}

/// Who hears of a builder's failures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Notify {
    #[default]
    Authors,
    /// A builder on trial: no comments and no statuses.
    Owners,
    None,
}

/// What probes may cost, for one incident or one head of a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probes {
    pub max_runs: u32,
    pub max_time: Duration,
}

impl Default for Probes {
    fn default() -> Self {
        Self { max_runs: crate::search::MAX_RUNS, max_time: Duration::from_secs(24 * 60 * 60) }
    }
}

#[derive(Clone, Debug)]
pub struct Builder {
    pub name: BuilderName,
    /// Whose commits it tests. Absent only if it needs none and none is implied.
    pub repository: Option<RepositoryName>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub owners: Vec<String>,
    pub notify: Notify,
    pub buildbot: Option<Claim>,
    /// Absent if it runs no probes.
    pub probes: Option<Probes>,
    pub triggers: Triggers,
    /// One queued build per branch, which moves on to the newest commit.
    pub batch: bool,
    /// Builders that must pass on a commit first. They exist, have its repository, and make no cycle.
    pub after: Vec<BuilderName>,
    /// Higher goes first. A build gains one point for every 10 minutes that it waits.
    pub priority: i32,
    pub needs: Needs,
    pub recipe: Recipe,
    /// Globs under the workspace.
    pub artifacts: Vec<String>,
    /// Its own, and then those of the top level.
    pub rules: Vec<Rule>,
}

impl Builder {
    /// Returns whether its workspace may be cleaned without a person's request.
    pub fn may_be_cleaned(&self) -> bool {
        self.recipe.clean != super::recipe::Clean::Never
    }

    /// What the configuration can tell the diagnoser. The rest is known only of a build.
    pub fn diagnosis(&self) -> Setting {
        let cmake_source = self.recipe.cmake_source();
        Setting { rules: self.rules.clone(), cmake_source, ..Setting::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Triggers {
    /// Branches.
    pub push: Globs,
    /// The branches that pull requests are to be merged into.
    pub pull_request: Globs,
    /// Whether it builds a pull request that is still a draft.
    pub drafts: bool,
    pub git_tags: Globs,
    pub cron: Vec<Cron>,
    /// Absent means every path.
    pub paths: Option<Globs>,
    pub ignore_paths: Globs,
    /// A push cancels the older push builds of its branch, here and in every builder after this one.
    pub cancel_older: bool,
    /// `cancel_older` is written as false, which is not its default for pull requests.
    pub(super) keep_older_heads: bool,
}

impl Triggers {
    /// Whether nothing here starts a build. Such a builder is manual, or takes whatever its upstream built.
    pub fn is_empty(&self) -> bool {
        let Self { push, pull_request, git_tags, cron, .. } = self;
        cron.is_empty() && push.is_empty() && pull_request.is_empty() && git_tags.is_empty()
    }

    pub fn filters_paths(&self) -> bool {
        self.paths.is_some() || !self.ignore_paths.is_empty()
    }

    /// Whether a push to a pull request cancels the builds of its earlier heads.
    pub fn cancels_older_heads(&self) -> bool {
        !self.keep_older_heads
    }
}

impl Default for Triggers {
    fn default() -> Self {
        Self {
            push: Globs::default(),
            pull_request: Globs::default(),
            drafts: true,
            git_tags: Globs::default(),
            cron: Vec::new(),
            paths: None,
            ignore_paths: Globs::default(),
            cancel_older: false,
            keep_older_heads: false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// For each fact or label, the values that will do.
    pub one_of: BTreeMap<String, Vec<String>>,
    pub cpus: u32,
    /// In bytes.
    pub memory: u64,
    /// Free bytes.
    pub disk: u64,
    /// Devices that the build has to itself.
    pub gpus: u32,
}
