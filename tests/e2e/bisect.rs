//! `buildwright bisect`, with real git.

use std::fs;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use crate::support::program::{PATIENCE, Program};
use crate::support::repo::Repo;

/// Commits 0 to 12, each with its number in the file `serial`. Only commit 7 changes `lib/queue.c`.
struct Project {
    dir: TempDir,
    repo: Repo,
    commits: Vec<String>,
}

struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Project {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("tmp")).unwrap();
        let repo = Repo::create(dir.path(), "project");
        let commits = (0..=12).map(|serial| {
            let text = serial.to_string();
            let file = if serial == 7 { "lib/queue.c" } else { "lib/other.c" };
            let files = [("serial", &*text), (file, &*text), (".gitignore", "/build")];
            repo.commit(&format!("Change\x1b{serial}"), &files)
        });
        Self { commits: commits.collect(), dir, repo }
    }

    /// `flags` are split at spaces.
    fn command(&self, flags: &str, command: &[&str]) -> Command {
        let mut bisect = Program::command(&self.repo.tree.join("lib"), &["bisect"]);
        bisect.args(flags.split_whitespace()).arg("--").args(command);
        bisect.env("TMPDIR", self.dir.path().join("tmp")).env("NOTES", self.dir.path());
        bisect.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        bisect
    }

    async fn search(&self, flags: &str, script: &str) -> Value {
        let flags = format!("--good {} --bad main --json {flags}", self.commits[0]);
        let script = format!("read -r n < serial; {script}");
        let ran = run(&mut self.command(&flags, &["sh", "-c", &script])).await;
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        serde_json::from_str(&ran.stdout).unwrap()
    }

    fn assert_nothing_is_left(&self) {
        assert_eq!(self.repo.git(&["worktree", "list"]).lines().count(), 1);
        assert_eq!(fs::read_dir(self.dir.path().join("tmp")).unwrap().count(), 0);
    }
}

async fn run(command: &mut Command) -> Ran {
    let output = command.output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[tokio::test]
#[ignore = "needs git"]
async fn it_names_the_culprit_despite_a_flake_and_leaves_the_users_tree_alone() {
    let project = Project::new();
    let Project { repo, commits, .. } = &project;
    fs::write(repo.tree.join("serial"), "staged").unwrap();
    repo.git(&["add", "serial"]);
    fs::write(repo.tree.join("serial"), "edited").unwrap();
    fs::write(repo.tree.join("untracked"), "").unwrap();
    let state = || [repo.git(&["status", "-sb"]), repo.git(&["diff"]), repo.git(&["reflog"])];
    let before = state();

    // The first healthy run fails. Only the ignored folder `build` remembers that; all else must be as committed.
    let script = r#"
        echo noise; read -r n < serial
        [ "$(git rev-parse HEAD)" = "$BUILDWRIGHT_COMMIT" ] && [ -z "$(git status -s)" ] || exit 125
        echo spoilt > serial; touch litter; git add serial
        [ $n -lt 7 ] && ! mkdir build"#;
    let mut bisect = project.command("--good :/Change.0 --bad HEAD", &["sh", "-c", script]);
    // As in a hook.
    bisect.env("GIT_DIR", repo.tree.join(".git")).env("GIT_WORK_TREE", &repo.tree);
    let ran = run(bisect.env("GIT_INDEX_FILE", repo.tree.join(".git/index"))).await;

    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    assert!(ran.stderr.contains("(12 of 12) Change 12\nnoise\n  failed"), "{}", ran.stderr);
    let account = commits.iter().enumerate().fold(ran.stdout, |text, (serial, hash)| {
        let name = format!("<{serial}>");
        text.replace(hash, &name)
            .replace(hash.parse::<protocol::CommitHash>().unwrap().short(), &name)
    });
    insta::assert_snapshot!(account, @r"
    The culprit is <7> (confidence 99.8%).
      Change 7
      by Test

    Evidence from 14 runs, oldest commit first:
      <0> (the good commit)
        passed before the search
      <2> (2 of 12) Change 2
        passed once
      <4> (4 of 12) Change 4
        passed once
      <5> (5 of 12) Change 5
        passed once
      <6> (6 of 12) Change 6
        passed once, failed once
      <7> (7 of 12) Change 7
        failed 4 times
      <8> (8 of 12) Change 8
        failed once
      <9> (9 of 12) Change 9
        failed once
      <12> (12 of 12) Change 12
        failed before the search, failed 3 times
    ");
    assert_eq!(state(), before);
    project.assert_nothing_is_left();
}

#[tokio::test]
#[ignore = "needs git"]
async fn every_ending_is_reported_as_json() {
    let project = Project::new();
    let commits = &project.commits;
    for (flags, script, outcome, suspects) in [
        ("", "[ $n -lt 7 ] || kill -SEGV $$", "culprit", &commits[7..8]),
        ("", "true", "flaky", &[]),
        ("", "false", "machine", &[]),
        ("", "case $n in 5|6) exit 125;; esac; [ $n -lt 6 ]", "inconclusive", &commits[5..8]),
        ("--max-runs 1", "false", "inconclusive", &commits[1..]),
    ] {
        let count = format!(r#"echo >> "$NOTES/runs"; {script}"#);
        let mut report = project.search(flags, &count).await;
        let log = project.dir.path().join("runs");
        let runs = fs::read(&log).unwrap().len();
        fs::remove_file(log).unwrap();

        let confidence = report["confidence"].take().as_f64().unwrap();
        assert!((0.0..=1.0).contains(&confidence) && (confidence >= 0.99) == flags.is_empty());
        let commit = suspects.first().filter(|_| outcome == "culprit");
        let expected = json!({"outcome": outcome, "commit": commit, "confidence": null, "runs": runs, "suspects": suspects});
        assert_eq!(report, expected, "{script}");
    }
    project.assert_nothing_is_left();
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_hint_saves_runs_and_a_flaky_history_or_more_confidence_costs_them() {
    let project = Project::new();
    let runs = async |flags| {
        let report = project.search(flags, "[ $n -lt 7 ]").await;
        assert_eq!(report["commit"], project.commits[7]);
        report["runs"].as_u64().unwrap()
    };
    let usual = runs("").await;
    assert!(runs("--hint /elsewhere/lib/queue.c").await < usual);
    assert!(runs("--history 30/100").await > usual);
    assert!(runs("--confidence 0.99999").await > usual);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_merge_answers_for_its_branch() {
    let project = Project::new();
    let repo = &project.repo;
    repo.git(&["switch", "--quiet", "--create", "side", "HEAD~3"]);
    repo.commit("Break it", &[("broken", "")]);
    repo.git(&["switch", "--quiet", "main"]);
    repo.git(&["merge", "--quiet", "--no-edit", "side"]);
    let merge = repo.git(&["rev-parse", "HEAD"]);
    repo.commit("Change nothing", &[]);

    let report = project.search("--hint broken", "[ ! -e broken ]").await;
    assert_eq!(report["commit"], merge);
    assert!(report["runs"].as_u64() <= Some(5), "the hint was missed: {report}");
    let ran = run(&mut project.command("--good side --bad main", &["true"])).await;
    assert_eq!(ran.code, Some(2));
    let advice =
        format!("not a first-parent ancestor of --bad main; if {}", &project.commits[9][..7]);
    assert!(ran.stderr.contains(&advice), "{}", ran.stderr);
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_interrupt_ends_the_command_and_cleans_up() {
    let project = Project::new();
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let script = "rm .git; (trap '' TERM; echo started >&2; exec sleep 600) & wait";
        let mut bisect = project.command("--good HEAD~2 --bad HEAD", &["sh", "-c", script]);
        let mut bisect = bisect.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut stderr = BufReader::new(bisect.stderr.take().unwrap());
        let mut said = String::new();
        while !said.contains("started") {
            assert_ne!(stderr.read_line(&mut said).await.unwrap(), 0, "{said}");
        }
        kill(Pid::from_raw(bisect.id().unwrap().cast_signed()), signal).unwrap();

        // `sleep` holds the pipe open for as long as it lives.
        timeout(PATIENCE, stderr.read_to_string(&mut said)).await.unwrap().unwrap();
        assert_eq!(bisect.wait().await.unwrap().code(), Some(1));
        assert!(said.contains("error: interrupted; still suspect: "), "{said}");
        project.assert_nothing_is_left();
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn bad_input_gets_an_error_that_names_the_cause() {
    let project = Project::new();
    let range = "--good HEAD~2 --bad HEAD";
    for (flags, program, code, cause) in [
        ("--good v9 --bad HEAD", "true", 2, "--good \"v9\" names no commit"),
        ("--good HEAD~ --bad HEAD:serial", "true", 2, "--bad \"HEAD:serial\" names no commit"),
        ("--good=--all --bad HEAD", "true", 2, "--good \"--all\" names no commit"),
        ("--good main --bad HEAD", "true", 2, "the same commit"),
        ("--good HEAD --bad HEAD~2", "true", 2, "swapped"),
        (&format!("{range} --history 3"), "true", 2, "such as 3/100"),
        (&format!("{range} --history 5/3"), "true", 2, "more failures than runs"),
        (&format!("{range} --confidence 99"), "true", 2, "below 1"),
        (&format!("{range} --confidence NaN"), "true", 2, "below 1"),
        (&format!("{range} --max-runs 0"), "true", 2, "--max-runs"),
        (range, "no-such-program", 1, "cannot start no-such-program"),
        (range, "./check.sh", 1, "needs its full path"),
    ] {
        let ran = run(&mut project.command(flags, &[program])).await;
        assert_eq!((ran.code, &*ran.stdout), (Some(code), ""), "{flags}");
        assert!(ran.stderr.contains(cause), "{flags}: {}", ran.stderr);
    }
    let mut outside = project.command(range, &["true"]);
    let ran = run(outside.current_dir("/")).await;
    assert!(ran.code == Some(2) && ran.stderr.contains("must run in a git repository"));
    project.assert_nothing_is_left();
}
