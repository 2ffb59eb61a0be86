//! The example project, as a repository and a clone of it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use protocol::CommitHash;
use tokio::fs;
use tokio::io::AsyncWriteExt;

use super::tools;

macro_rules! embedded {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("project/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "CMakeLists.txt",
    "README.md",
    "driver/minicc.c",
    "offload/ci.sh",
    "offload/sum.c",
    "test/driver/program.c",
    "test/driver/warning.c",
    "test/lit.site.cfg.py.in",
    "test/offload/partial-block.test",
    "test/offload/whole-blocks.test",
];

const IDENTITY: [&str; 4] =
    ["-c", "user.name=Buildwright demo", "-c", "user.email=demo@example.invalid"];

#[derive(Clone, Copy)]
pub enum Change {
    /// Adds the commit's subject to the offload runtime's notes.
    Note,
    Patch(&'static str),
}

pub struct Project {
    /// What the coordinator polls.
    pub repository: PathBuf,
    /// Where commits are made, the user's too.
    pub clone: PathBuf,
}

impl Project {
    /// The files are written, but nothing is committed yet.
    pub async fn create(folder: &Path) -> Result<Self> {
        let project = Self { repository: folder.join("mini.git"), clone: folder.join("mini") };
        for (name, text) in FILES {
            let path = project.clone.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder)).await?;
            fs::write(path, text).await?;
        }
        project
            .git(&["init", "--template=", "--initial-branch=main", "--bare", "../mini.git"])
            .await?;
        project.git(&["init", "--template=", "--initial-branch=main"]).await?;
        project.git(&["remote", "add", "origin", "../mini.git"]).await?;
        Ok(project)
    }

    pub async fn commit(&self, subject: &str, change: Change) -> Result<CommitHash> {
        match change {
            Change::Note => {
                let mut options = fs::OpenOptions::new();
                let notes =
                    options.create(true).append(true).open(self.clone.join("offload/NOTES"));
                let mut notes = notes.await?;
                notes.write_all(format!("{subject}\n").as_bytes()).await?;
                notes.flush().await?;
            }
            Change::Patch(patch) => {
                const FILE: &str = ".git/demo.patch";
                fs::write(self.clone.join(FILE), patch).await?;
                self.git(&["apply", FILE]).await?;
            }
        }
        self.git(&["add", "--all"]).await?;
        self.git(&["commit", "--message", subject]).await?;
        Ok(self.git(&["rev-parse", "HEAD"]).await?.trim().parse()?)
    }

    pub async fn push(&self) -> Result<()> {
        self.git(&["push", "--set-upstream", "origin", "main"]).await.map(drop)
    }

    /// Moves what is not pushed yet to a new branch, and leaves `main` as it was.
    pub async fn push_aside(&self, branch: &str) -> Result<()> {
        self.git(&["push", "origin", &format!("HEAD:refs/heads/{branch}")]).await?;
        self.git(&["reset", "--hard", "origin/main"]).await.map(drop)
    }

    async fn git(&self, args: &[&str]) -> Result<String> {
        let output =
            tools::command("git").current_dir(&self.clone).args(IDENTITY).args(args).output().await;
        let output = output.context("cannot run git")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`git {}` failed: {}", args.join(" "), complaint.trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
