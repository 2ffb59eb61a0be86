//! The installation that is measured: its folder, repository and configuration, and the coordinator's process.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write as _;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use protocol::TokenHash;
use tokio::process::Child;

use crate::api::Api;
use crate::history::Extent;

pub const BUILDERS: u64 = 250;
/// Each builder has workers of its own.
pub const WORKERS_EACH: u64 = 4;
pub const WORKERS: u64 = BUILDERS * WORKERS_EACH;
/// The others test pull requests.
pub const POSTCOMMIT_BUILDERS: u64 = 240;
/// Of every worker, and of an admin.
pub const TOKEN: &str = "bench";

pub struct Site {
    pub program: PathBuf,
    pub dir: PathBuf,
    pub postgres: Option<String>,
    pub extent: Extent,
    /// Of the branch, oldest first.
    pub commits: Vec<String>,
    pub address: SocketAddr,
}

/// It is killed when this is dropped.
pub struct Coordinator {
    process: Child,
    /// From its start to its first list of builds.
    pub ready_after: Duration,
}

impl Site {
    /// Keeps what is already in `dir`.
    pub fn new(
        program: PathBuf,
        dir: PathBuf,
        postgres: Option<String>,
        extent: Extent,
    ) -> Result<Self> {
        let repository = dir.join("project.git");
        if !repository.exists() {
            make_repository(&repository, extent.commits())?;
        }
        let commits = git(&repository, &["rev-list", "--reverse", "main"], "")?;
        let commits = commits.lines().map(str::to_owned).collect();
        fs::write(dir.join("builders.yaml"), configuration(&repository)?)?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        Ok(Self { program, dir, postgres, extent, commits, address })
    }

    pub fn data(&self) -> PathBuf {
        self.dir.join("data")
    }

    /// Makes the tables, and nothing in them.
    pub async fn migrate(&self, api: &Api) -> Result<()> {
        fs::write(self.dir.join("empty.yaml"), "builders: {}")?;
        self.serve_as("empty.yaml", api).await?.kill().await
    }

    pub async fn serve(&self, api: &Api) -> Result<Coordinator> {
        self.serve_as("builders.yaml", api).await
    }

    async fn serve_as(&self, config: &str, api: &Api) -> Result<Coordinator> {
        let log = self.dir.join("coordinator.log");
        let mut command = tokio::process::Command::new(&self.program);
        command.args(["serve", "--config", config, "--data", "data"]);
        command.args(["--listen", &self.address.to_string()]);
        command.envs(self.postgres.iter().map(|url| ("BUILDWRIGHT_DATABASE", url)));
        command.stderr(File::options().create(true).append(true).open(&log)?);
        let began = Instant::now();
        let mut process = command.current_dir(&self.dir).kill_on_drop(true).spawn()?;
        while api.get("api/v1/builds?limit=1").await.is_err() {
            if process.try_wait()?.is_some() {
                bail!("the coordinator exited: see {}", log.display());
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(Coordinator { process, ready_after: began.elapsed() })
    }
}

impl Coordinator {
    /// As a crash would.
    pub async fn kill(mut self) -> Result<()> {
        Ok(self.process.kill().await?)
    }

    /// In bytes.
    pub fn peak_memory(&self) -> Result<u64> {
        let status = self.read("status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        Ok(peak.context("no VmHWM")?.trim_end_matches("kB").trim().parse::<u64>()? << 10)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = self.read("stat")?;
        let after_name = stat.rsplit_once(')').context("no name")?.1;
        let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<u64>);
        Ok(Duration::from_millis(10 * ticks.sum::<Result<u64, _>>()?))
    }

    fn read(&self, file: &str) -> Result<String> {
        let id = self.process.id().context("the coordinator has exited")?;
        Ok(fs::read_to_string(format!("/proc/{id}/{file}"))?)
    }
}

fn configuration(repository: &Path) -> Result<String> {
    let (token, url) = (TokenHash::of(TOKEN), serde_json::to_string(repository)?);
    let mut yaml = format!(
        "tokens: {{bench: {{role: admin, token_sha256: '{token}'}}}}\n\
         repositories: {{project: {{url: {url}, poll: 10s}}}}\n\
         workers:\n"
    );
    for worker in 0..WORKERS {
        let labels = format!("{{pool: pool-{}}}", worker / WORKERS_EACH);
        writeln!(yaml, "  worker-{worker}: {{token_sha256: '{token}', labels: {labels}}}")?;
    }
    yaml += "builders:\n";
    for builder in 0..BUILDERS {
        writeln!(yaml, "  builder-{builder}:")?;
        if builder < POSTCOMMIT_BUILDERS {
            writeln!(yaml, "    triggers: {{push: main, paths: [llvm/**]}}")?;
        }
        writeln!(yaml, "    tags: [group-{}]", builder % 12)?;
        writeln!(yaml, "    needs: {{os: linux, pool: pool-{builder}}}\n    steps:")?;
        for step in 1..=6 {
            writeln!(yaml, "      - {{name: step-{step}, run: make part-{step}}}")?;
        }
    }
    Ok(yaml)
}

fn make_repository(path: &Path, commits: u64) -> Result<()> {
    fs::create_dir_all(path)?;
    git(path, &["init", "--quiet", "--bare", "--initial-branch=main"], "")?;
    let mut stream = String::new();
    for number in 0..commits {
        let (time, subject) = (1_700_000_000 + 600 * number, format!("Change number {number}"));
        write!(
            stream,
            "commit refs/heads/main\ncommitter Author <author@example.org> {time} +0000\n\
             data <<END\n{subject}\nEND\nM 644 inline llvm/file-{}.cpp\ndata <<END\n{number}\nEND\n",
            number % 50
        )?;
    }
    git(path, &["fast-import", "--quiet"], &stream).map(drop)
}

fn git(repository: &Path, arguments: &[&str], input: &str) -> Result<String> {
    let mut command = Command::new("git");
    command.current_dir(repository).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = command.spawn().context("cannot run git")?;
    process.stdin.take().context("git has no input")?.write_all(input.as_bytes())?;
    let output = process.wait_with_output()?;
    ensure!(output.status.success(), "git {} failed", arguments[0]);
    Ok(String::from_utf8(output.stdout)?)
}
