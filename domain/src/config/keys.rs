//! Every key of `builders.yaml`, declared once. Reading, the hints for a slip and the schema all follow from here.
//!
//! A field that starts with `_` is a key that is used on the tree, before or beside this reading.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use diagnose::Kind;
use protocol::{OnFailure, Shell, Submodules, TokenHash};
use url::{Host, Url};

use super::forms::{
    Argv, Bare, Checkouts, CompilerForm, CronForm, Health, Inherits, Labels, ProbesForm,
    SecretForm, StepForm, Unread,
};
use super::launch::LaunchKeys;
use super::matrix::Matrix;
use super::patterns::{ArtifactGlob, ResultGlob};
use super::phrase::Phrase;
use super::read::{At, Map, record};
use super::recipe::Clean;
use super::storage::StorageKeys;
use super::values::{ForgeRepo, GitUrl, Reference, StageName, StepName, Variable};
use super::{ForgeKind, Globs, MailTls, Needs, Notify, PullRequests, Readers, Role, Sender};
use crate::build::Cause;
use crate::name::{BuilderName, RepositoryName, WorkerName};

record!(Root, "a configuration" {
    /// More files, or patterns for them, relative to this one.
    _include: Vec<String>,
    /// The coordinator's own settings.
    server: Option<Server>,
    /// Who may use the API or sign in with a token, by a name of your choice.
    tokens: Map<String, Token>,
    /// What is built, by a name of your choice.
    repositories: Map<RepositoryName, Repository>,
    /// The hosts that may connect, by name.
    workers: Map<WorkerName, Worker>,
    /// Settings that builders share through `extends`. A template has a builder's keys.
    _templates: Map<String, Inherits>,
    /// What to run, when and where, by name.
    _builders: Map<Unread, Inherits>,
    /// Lines of output that are causes of failure, for every builder.
    rules: Vec<Rule>,
});

record!(Server, "`server`" {
    /// The dashboard's public address, for links. Default: the address that it listens on.
    url: Option<Url>,
    /// A worker that is silent for this long loses its builds. Default: 5m.
    worker_timeout: Option<Duration>,
    /// Bounds on what the coordinator takes in.
    limits: Option<Limits>,
    /// The SMTP server that carries notices to owners, and to the authors of direct pushes.
    mail: Option<At<Mail>>,
    /// A Slack or Discord channel that gets notices too.
    chat: Option<Chat>,
    /// Who may read pages, the API, logs and artifacts. Default: public.
    read: Option<At<Readers>>,
    /// An OAuth application on a repository's forge. Without one, people sign in with a token.
    sign_in: Option<At<SignIn>>,
    /// How long a sign-in lasts. Default: 14d.
    session_lifetime: Option<Duration>,
    /// The address of the Buildbot that this replaces. Links to its builds lead there.
    buildbot: Option<At<Url>>,
    /// How long logs, artifacts and builds are kept. Default: for ever.
    keep: Option<super::keep::Keep>,
    /// An S3-compatible bucket that the logs and artifacts of finished builds move to.
    storage: Option<StorageKeys>,
});

record!(SignIn, "`sign_in`" {
    /// The repository whose forge people sign in with. Optional when only one has a forge.
    repository: Option<At<String>>,
    /// The OAuth application's client ID.
    client_id: String,
    /// Its client secret: `{env: NAME}` or `{file: PATH}`.
    client_secret: SecretForm,
    /// The logins that may do everything.
    admins: Vec<At<String>>,
    /// Logins that may read with `read: signed_in`, beside admins, writers and workers' owners. "*" is every account.
    viewers: Vec<At<String>>,
});

record!(Mail, "`mail`" {
    /// The server's name or IP address.
    host: Host,
    /// Default: 587, or 465 for `tls: implicit`, or 25 for `tls: none`.
    port: Option<NonZeroU16>,
    /// How the connection is encrypted. Default: starttls, or implicit on port 465.
    tls: Option<MailTls>,
    /// A PEM file of authorities to trust beside the system's, relative to this file.
    ca_file: Option<PathBuf>,
    /// The name to log in with, if the server asks for one.
    user: Option<String>,
    /// Its password: `{env: NAME}` or `{file: PATH}`.
    password: Option<SecretForm>,
    /// The sender: `ci@example.org` or `Buildwright <ci@example.org>`.
    from: Sender,
});

record!(Chat, "`chat`" {
    /// The address of the channel's incoming webhook, which is a secret: `{env: NAME}` or `{file: PATH}`.
    webhook: SecretForm,
});

record!(Limits, "`limits`" {
    /// The body of an API request. Default: 1MB.
    request_size: Option<ByteSize>,
    /// The output kept for one step. Past it the head and the tail stay. Default: 4GB.
    step_log: Option<ByteSize>,
    /// Steps in one build, sub-steps included. Default: 1000.
    steps: Option<NonZeroU32>,
    /// Builds that may wait for one builder. Default: 5000.
    queued_builds: Option<NonZeroU32>,
    /// New commits of one branch that a poll looks at one by one. Default: 1000.
    commits_per_push: Option<NonZeroU32>,
    /// One build's artifacts, before compression. Default: 20GB.
    artifacts: Option<ByteSize>,
});

record!(Token, "a token" {
    /// The token's SHA-256, as `buildwright token` prints it.
    token_sha256: At<TokenHash>,
    /// What it may do.
    role: Role,
});

record!(Repository, "a repository" {
    /// Anything that git can fetch. A local path is relative to this file.
    url: GitUrl,
    /// How often to look for new commits. Default: 1m.
    poll: Option<Duration>,
    /// Where its pull requests are. Without one, reports are only shown on the dashboard.
    forge: Option<At<Forge>>,
});

record!(Forge, "`forge`" {
    /// Which API it has.
    kind: ForgeKind,
    /// `owner/name`.
    repo: ForgeRepo,
    /// Default for GitHub: `https://api.github.com`. Gitea's ends in `/api/v1`.
    api_url: Option<At<Url>>,
    /// The token that it is read and written with: `{env: NAME}` or `{file: PATH}`.
    token: Option<At<SecretForm>>,
    /// A GitHub App, in place of a token.
    app: Option<At<App>>,
    /// What its webhooks are signed with: `{env: NAME}` or `{file: PATH}`.
    webhook_secret: Option<SecretForm>,
});

record!(App, "`app`" {
    /// Its App ID or client ID.
    id: String,
    /// Its private key, as PEM: `{env: NAME}` or `{file: PATH}`.
    key: SecretForm,
});

record!(Secret, "a secret" {
    /// A variable of the coordinator's environment.
    env: Option<Variable>,
    /// A file on the coordinator's host, relative to this one.
    file: Option<PathBuf>,
});

record!(Worker, "a worker" {
    /// Its token's SHA-256, as `buildwright-worker init` prints it.
    token_sha256: Option<At<TokenHash>>,
    /// In place of a token: commands that start and stop one-build workers while builds wait.
    launch: Option<At<LaunchKeys>>,
    /// Who looks after it: `@login` or a mail address.
    owners: Vec<String>,
    /// Patterns for the builders that it accepts. Default: all.
    builders: Option<At<Globs>>,
    /// Whose pull requests it runs. Default: none, and trusted for `local`.
    pull_requests: Option<PullRequests>,
    /// Builds that it runs at once. Default: 1.
    slots: Option<At<NonZeroU32>>,
    /// Added to its facts, and overriding them.
    labels: Option<Labels>,
    /// Override a builder's `vars`.
    vars: Map<String, At<String>>,
    /// A command that checks the host: a string for `sh -e` (`cmd` on Windows), or a list. While it fails the worker is quarantined.
    health: Option<Health>,
});

record!(Builder, "a builder" {
    /// Templates to inherit from. Maps merge, lists replace, `stages` merge by name, and `null` removes a key.
    _extends: Vec<String>,
    /// One builder for each combination of these keys' values, but for those in `exclude`. See `${{ matrix.KEY }}`.
    _matrix: Option<Matrix>,
    /// Whose commits it tests. Optional when there is only one.
    repository: Option<At<String>>,
    /// A sentence for the dashboard.
    description: Option<String>,
    /// Words to group builders by.
    tags: Vec<String>,
    /// Who looks after it: `@login` or a mail address.
    owners: Vec<String>,
    /// Who hears of its failures. With owners there are no comments or statuses. Default: authors.
    notify: Option<Notify>,
    /// Its id and last number on Buildbot, which it goes on from. Set it once Buildbot no longer builds it.
    buildbot: Option<Buildbot>,
    /// What probes may cost, for one incident or one push to a pull request, or false for none.
    probes: Option<ProbesForm>,
    /// What starts a build. Without any, and without `after`, builds are manual.
    triggers: Option<At<Triggers>>,
    /// Whether a queued build moves on to the newest commit. Default: true. With false, every commit is built.
    batch: Option<bool>,
    /// Builders that must pass on a commit first, and whose artifacts this one receives.
    after: Vec<At<BuilderName>>,
    /// Higher goes first. A build gains a point for every 10 minutes that it waits. Default: 0.
    priority: Option<i32>,
    /// Facts and labels that its worker must have, each a value or alternatives, and minimums.
    needs: Option<At<Needs>>,
    /// The source to fetch, or false for none. Default: the commit under test, in `src`.
    checkout: Option<Checkouts>,
    /// When to remove what earlier builds left. Default: auto, when a CMake file or the recipe changed.
    clean: Option<Clean>,
    /// The shell for string commands. Default: bash with `-e -o pipefail`, or cmd on Windows.
    shell: Option<Shell>,
    /// Variables for every command.
    env: Map<Variable, Phrase>,
    /// Variables whose values the coordinator reads, for trusted commits only: `{env: NAME}` or `{file: PATH}`.
    secrets: Map<Variable, SecretForm>,
    /// Values for `${{ vars.NAME }}`, which a worker's entry may override. `jobs` is the number of parallel jobs.
    vars: Map<String, At<String>>,
    /// How `configure` calls CMake.
    cmake: Option<Cmake>,
    /// The longest that a whole build may take. Default: no limit.
    timeout: Option<Duration>,
    /// One unnamed stage, with the folders `build` and `install`.
    steps: Option<At<Vec<StepForm>>>,
    /// Stages, each with the folders `build/NAME` and `install/NAME`.
    stages: Option<At<Vec<Stage>>>,
    /// Patterns under the workspace for what is kept with the build, and unpacked for the builders after it.
    artifacts: Vec<ArtifactGlob>,
    /// Lines of output that are causes of failure, before those of the top level.
    rules: Vec<Rule>,
});

record!(Buildbot, "`buildbot`" {
    /// The builder's id there, as in `#/builders/ID`.
    id: At<NonZeroU32>,
    /// The number of its last build there. Links up to this one lead to `server.buildbot`.
    last_build: u32,
});

record!(Probes, "`probes`" {
    /// How many may run. Default: 30.
    max_runs: Option<NonZeroU32>,
    /// How long they may run in all. Default: 24h.
    max_time: Option<Duration>,
});

record!(Triggers, "`triggers`" {
    /// Patterns for the branches to build.
    push: Globs,
    /// Patterns for the base branches whose pull requests, and merge queues, to build.
    pull_request: Globs,
    /// Whether to build a pull request that is still a draft. Default: true.
    drafts: Option<bool>,
    /// Patterns for the new tags to build.
    git_tags: Globs,
    /// Times at which to build.
    cron: Vec<CronForm>,
    /// Build only commits that change a file which matches. Default: any file.
    paths: Option<Globs>,
    /// Changes to files that match do not count.
    ignore_paths: Globs,
    /// A push cancels the older builds of its branch or pull request, also in the builders after this one. Default: true for pull requests, false for branches.
    cancel_older: Option<bool>,
});

record!(Cron, "`cron`" {
    /// Minute, hour, day, month and weekday in UTC, as in "0 3 * * *". A sixth field, for seconds, goes first.
    at: super::Cron,
    /// Default: the repository's default branch.
    branch: Option<Reference>,
});

record!(Rule, "a rule" {
    /// A regular expression that is searched for in each line. Groups named `file` and `line` give the place.
    pattern: At<String>,
    /// The kind of failure that such a line means.
    kind: Kind,
    /// What to say, with the pattern's groups as `$1` or `${name}`. Default: the line.
    message: Option<At<String>>,
});

record!(Checkout, "a checkout" {
    /// Default: the builder's.
    repository: Option<At<String>>,
    /// A branch, a tag or a hash. Default: the commit under test, or another repository's default branch.
    r#ref: Option<Reference>,
    /// Relative to the workspace. Default: `src`, and for a further checkout its repository's name.
    dir: Option<At<String>>,
    /// Also check out submodules, and theirs. Default: false.
    submodules: Option<Submodules>,
});

record!(Cmake, "`cmake`" {
    /// The folder of the top CMakeLists.txt, relative to the checkout.
    source: Option<Phrase>,
    /// Cache scripts for `-C`, relative to the checkout.
    cache: Vec<Phrase>,
    /// Default: Ninja.
    generator: Option<String>,
    /// Each is passed as `-DNAME=value`.
    defines: Map<String, Phrase>,
    /// More arguments, passed as they are.
    args: Vec<Phrase>,
});

record!(Stage, "a stage" {
    /// Also the name of its folders.
    name: At<StageName>,
    /// The earlier stage whose installed compiler builds this one, which then always starts clean.
    compiler: Option<CompilerForm>,
    /// Merged over the builder's.
    cmake: Option<Cmake>,
    /// Merged over the builder's.
    env: Map<Variable, Phrase>,
    /// Merged over the builder's.
    secrets: Map<Variable, SecretForm>,
    /// What to run, in order.
    steps: Option<Vec<StepForm>>,
});

record!(Compiler, "`compiler`" {
    /// An earlier stage.
    stage: Option<At<String>>,
    /// The C compiler, relative to that stage's install folder. Default: bin/clang.
    c: Option<Phrase>,
    /// The C++ compiler, relative to that stage's install folder. Default: bin/clang++.
    cxx: Option<Phrase>,
});

record!(Step, "a step" {
    /// Runs CMake with the stage's `cmake`. It takes no value.
    configure: Option<Bare>,
    /// Builds these targets, or else the default ones.
    build: Option<Bare>,
    /// Builds the `install` target, or else these.
    install: Option<Bare>,
    /// Builds targets that run tests, and keeps going past a failed suite.
    check: Option<Vec<Phrase>>,
    /// Runs lit on these paths, relative to the checkout.
    lit: Option<Vec<Phrase>>,
    /// A string for the step's `shell`, or a list that is run as it is.
    run: Option<Argv>,
    /// As `run`, for a script that prints Buildbot's `@@@` directives.
    annotated: Option<Argv>,
    /// The shell for a string in `run` or `annotated`. Default: the builder's.
    shell: Option<At<Shell>>,
    /// Default: its kind.
    name: Option<StepName>,
    /// The folder to run in, relative to the workspace.
    dir: Option<Phrase>,
    /// Merged over the stage's.
    env: Option<Map<Variable, Phrase>>,
    /// Merged over the stage's.
    secrets: Option<Map<Variable, SecretForm>>,
    /// The longest that it may take. Default: no limit.
    timeout: Option<Duration>,
    /// The longest that it may print nothing. Default: 20m.
    idle_timeout: Option<Duration>,
    /// Default: continue for `check` and `lit`, and otherwise halt.
    on_failure: Option<OnFailure>,
    /// Run it even after an earlier step halted the build. Default: false.
    always: Option<bool>,
    /// Run it only in builds with one of these causes.
    only: Option<Vec<Cause>>,
    /// Patterns for the JUnit XML or lit JSON that it writes, relative to its folder or the workspace.
    results: Vec<ResultGlob>,
    /// The `NAME=value` lines of its output become the environment of later steps. Default: false.
    export_env: Option<bool>,
});
