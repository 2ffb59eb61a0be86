//! A git repository to land commits in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::files::write;

/// A working tree, and the bare repository that it pushes to.
pub struct Repo {
    pub tree: PathBuf,
    pub url: String,
}

impl Repo {
    pub fn create(dir: &Path, name: &str) -> Self {
        let repo = Self {
            tree: dir.join(name),
            url: dir.join(format!("{name}.git")).display().to_string(),
        };
        fs::create_dir_all(&repo.tree).unwrap();
        repo.git(&["init", "--quiet", "--initial-branch=main"]);
        repo.git(&["init", "--quiet", "--bare", &repo.url]);
        repo
    }

    /// Commits the files, and gives the hash. Nobody sees it before a push.
    pub fn commit(&self, subject: &str, files: &[(&str, &str)]) -> String {
        write(&self.tree, files);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", subject]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn push(&self, branch: &str) {
        self.git(&["push", "--quiet", "--force", &self.url, &format!("HEAD:refs/heads/{branch}")]);
    }

    /// Commits the files, pushes to `main`, and gives the hash.
    pub fn land(&self, subject: &str, files: &[(&str, &str)]) -> String {
        let commit = self.commit(subject, files);
        self.push("main");
        commit
    }

    pub fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(&self.tree)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let output = git
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"])
            .args(args)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "git {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }
}
