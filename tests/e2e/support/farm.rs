//! A real coordinator, real workers and a repository, in a folder of their own.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use protocol::TokenHash;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};
use tempfile::TempDir;

use super::api::{Api, ROLES, eventually, items};
use super::gate::Gate;
use super::gitea::Gitea;
use super::github::GitHub;
use super::postgres::{self, Database};
use super::program::Program;
use super::proxy::Proxy;
use super::repo::Repo;

/// A farm that is not serving yet.
pub struct Site {
    /// The repository `project`, which is polled often. It has one commit.
    pub repo: Repo,
    pub first_commit: String,
    pub gate: Gate,
    /// The repository's `forge`, in YAML's flow style.
    pub forge: Option<String>,
    /// The repository's `poll`.
    pub poll: &'static str,
    /// More variables for `serve`.
    pub env: Vec<(&'static str, &'static str)>,
    /// More flags for `serve`.
    flags: Vec<String>,
    engine: Engine,
    /// Goes when the site does.
    own_database: Option<Database>,
    dir: TempDir,
}

enum Engine {
    /// `BUILDWRIGHT_TEST_ON` decides when it first serves.
    Either,
    Sqlite,
    Postgres(String),
}

/// It is also an [`Api`].
pub struct Farm {
    pub coordinator: Program,
    api: Api,
    pub site: Site,
}

impl Site {
    pub fn new() -> Self {
        Self::with_files(&[("README", "A project.\n")])
    }

    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let repo = Repo::create(dir.path(), "project");
        let first_commit = repo.land("Start", files);
        Self {
            repo,
            first_commit,
            gate: Gate::new(dir.path()),
            forge: None,
            poll: "100ms",
            env: Vec::new(),
            flags: Vec::new(),
            engine: Engine::Either,
            own_database: None,
            dir,
        }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// A place in the coordinator's data folder.
    pub fn data(&self, path: &str) -> PathBuf {
        self.dir().join("buildwright-data").join(path)
    }

    pub fn on_github(self, github: &GitHub) -> Self {
        self.on_forge("github", github.repo, &github.api_url, github.token)
    }

    /// The project moves to Gitea, where changes land as pull requests.
    pub fn on_gitea(mut self, gitea: &Gitea) -> Self {
        self.repo.git(&["push", "--quiet", &gitea.push_url, "main"]);
        self.repo.url.clone_from(&gitea.clone_url);
        self.on_forge("gitea", &gitea.repo, &gitea.api_url, &gitea.token)
    }

    fn on_forge(mut self, kind: &str, repo: &str, api_url: &str, token: &str) -> Self {
        fs::write(self.dir().join("forge.token"), token).unwrap();
        self.forge = Some(format!(
            "{{kind: {kind}, repo: {repo}, api_url: '{api_url}', token: {{file: forge.token}}}}"
        ));
        self
    }

    /// Keeps its state in a new PostgreSQL database.
    pub async fn on_postgres(mut self) -> Self {
        let url = self.own_database.insert(Database::create().await).url.to_string();
        self.on_database(&url)
    }

    pub fn on_database(self, url: &str) -> Self {
        Self { engine: Engine::Postgres(url.to_owned()), ..self }
    }

    /// For a test that is about SQLite, whatever `BUILDWRIGHT_TEST_ON` says.
    pub fn on_sqlite(self) -> Self {
        Self { engine: Engine::Sqlite, ..self }
    }

    /// The value of `--database`.
    pub fn database(&self) -> Option<&str> {
        match &self.engine {
            Engine::Postgres(url) => Some(url),
            Engine::Either | Engine::Sqlite => None,
        }
    }

    /// Runs statements in its database, on either engine.
    pub async fn execute(&self, sql: &str) {
        if let Some(url) = self.database() {
            return postgres::execute(url, sql).await;
        }
        let mut sqlite = self.sqlite().await;
        sqlite.execute(AssertSqlSafe(sql)).await.unwrap();
        sqlite.close().await.unwrap();
    }

    /// The answer to a query for one `BIGINT`, on either engine.
    pub async fn number(&self, sql: &str) -> i64 {
        let sql = AssertSqlSafe(sql);
        let number = match self.database() {
            Some(url) => {
                let mut postgres = PgConnection::connect(url).await.unwrap();
                sqlx::query_scalar(sql).fetch_one(&mut postgres).await
            }
            None => sqlx::query_scalar(sql).fetch_one(&mut self.sqlite().await).await,
        };
        number.unwrap()
    }

    pub async fn sqlite(&self) -> SqliteConnection {
        let file = self.data("buildwright.sqlite");
        SqliteConnection::connect(&format!("sqlite://{}", file.display())).await.unwrap()
    }

    /// Writes `builders.yaml`. To `yaml` it adds a token for each role and the repository `project`. In it, `$GATE` is
    /// the command that waits at the gate, and `$TOKEN(name)` the hash of that worker's token.
    pub fn configure(&self, yaml: &str) {
        let tokens = ROLES
            .map(|role| {
                format!("{role}: {{role: {role}, token_sha256: '{}'}}", TokenHash::of(role))
            })
            .join(", ");
        let forge =
            self.forge.as_ref().map(|forge| format!(", forge: {forge}")).unwrap_or_default();
        let project = format!("{{url: '{}', poll: {}{forge}}}", self.repo.url, self.poll);
        let main = format!(
            "include: test.yaml\ntokens: {{{tokens}}}\nrepositories: {{project: {project}}}\n"
        );
        fs::write(self.dir().join("builders.yaml"), main).unwrap();

        let mut yaml = yaml.replace("$GATE", &self.gate.wait());
        while let Some((before, rest)) = yaml.split_once("$TOKEN(") {
            let (name, after) = rest.split_once(')').unwrap();
            yaml = format!("{before}'{}'{after}", TokenHash::of(&token_of(name)));
        }
        fs::write(self.dir().join("test.yaml"), yaml).unwrap();
    }

    /// Serves [`configure`](Self::configure)'s `yaml`, with no worker yet.
    pub async fn serve(mut self, yaml: &str) -> Farm {
        if matches!(self.engine, Engine::Either) && postgres::is_default() {
            self = self.on_postgres().await;
        }
        self.configure(yaml);
        let coordinator = self.start_coordinator("127.0.0.1:0");
        let api = Api::new(coordinator.says("serving on ").await);
        Farm { coordinator, api, site: self }
    }

    /// Serves with the worker `local`.
    pub async fn serve_with_worker(mut self, yaml: &str) -> Farm {
        self.flags.push("--with-worker".into());
        self.serve(yaml).await
    }

    pub fn start_coordinator(&self, listen: &str) -> Program {
        let args =
            ["serve", "--listen", listen].into_iter().chain(self.flags.iter().map(String::as_str));
        let mut command = Program::command(self.dir(), &args.collect::<Vec<_>>());
        command.args(self.database().map(|url| format!("--database={url}")));
        command.envs(self.env.iter().copied());
        Program::spawn(command)
    }
}

impl Farm {
    pub fn land(&self, subject: &str, files: &[(&str, &str)]) -> String {
        self.site.repo.land(subject, files)
    }

    /// Starts a worker, and waits until it is online.
    pub async fn worker(&self, name: &str) -> Program {
        let worker = self.start_worker(name, &[]);
        self.worker_is(name, "online").await;
        worker
    }

    pub fn start_worker(&self, name: &str, flags: &[&str]) -> Program {
        let mut command = self.worker_command(name, &self.url);
        command.args(flags);
        Program::spawn(command)
    }

    /// Runs a worker that dials `url`, with the token in the file `NAME.token`.
    pub fn worker_command(&self, name: &str, url: &str) -> tokio::process::Command {
        let token_file = format!("{name}.token");
        fs::write(self.site.dir().join(&token_file), token_of(name)).unwrap();
        let mut command =
            Program::command(self.site.dir(), &["worker", "run", "--coordinator", url]);
        command
            .args(["--name", name, "--token-file", &token_file, "--dir"])
            .arg(self.worker_dir(name));
        command
    }

    /// Starts a worker, and cuts its link after a megabyte. It stays cut.
    pub async fn cut_off_worker(&self, name: &str) -> (Program, Proxy) {
        let proxy = Proxy::start(self.address()).await;
        proxy.cut_after(1_000_000);
        let worker = Program::spawn(self.worker_command(name, &proxy.url));
        eventually("the cut", async || (proxy.cuts() > 0).then_some(()).ok_or_else(String::new))
            .await;
        proxy.cut();
        worker.says("a transfer waits").await;
        (worker, proxy)
    }

    pub fn worker_dir(&self, name: &str) -> PathBuf {
        self.site.dir().join("workers").join(name)
    }

    pub async fn worker_is(&self, name: &str, state: &str) {
        let is = |worker: &serde_json::Value| worker["name"] == name && worker["state"] == state;
        self.until("workers", |list| items(&list["workers"]).iter().any(is).then_some(())).await;
    }

    pub async fn stop_coordinator(&mut self, signal: Signal) {
        let status = self.coordinator.stop(signal).await;
        assert!(status.success() || signal == Signal::SIGKILL, "{status}");
    }

    /// Starts it again at the same address.
    pub async fn resume_coordinator(&mut self) {
        self.coordinator = self.site.start_coordinator(self.address());
        self.coordinator.says("serving on ").await;
    }

    /// Kills it, and starts it again.
    pub async fn crash_coordinator(&mut self) {
        self.stop_coordinator(Signal::SIGKILL).await;
        self.resume_coordinator().await;
    }

    /// As `host:port`.
    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches('/')
    }

    pub async fn reconfigure(&self, yaml: &str) {
        self.site.configure(yaml);
        let (status, answer) = self.post("reload", "admin", serde_json::Value::Null).await;
        assert!(status.is_success(), "{answer}");
    }
}

impl Deref for Farm {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

pub fn token_of(worker: &str) -> String {
    format!("token-of-{worker}")
}
