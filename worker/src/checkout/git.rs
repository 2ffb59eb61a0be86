//! Runs the `git` program for a step.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use protocol::Ending;
use tokio::time::timeout;

use super::fallback::Fallback;
use super::remote::Remote;
use crate::files::{self, blocking};
use crate::process::{Bounds, Invocation, Process};
use crate::recorder::Recorder;
use crate::workspace::Workspace;

/// The pauses before the second and third try of something that needs the network.
pub const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

/// With somewhere else to fetch from, an origin has this long to begin: a firewall that drops packets never says no.
const FIRST_WORD: Duration = Duration::from_secs(15);
/// And a transfer over HTTP may stand still for a minute.
const IMPATIENT: [&str; 4] = ["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60"];

/// How much of git's output is kept to be read, in bytes.
const MAX_ANSWER: usize = 64 << 10;

const SETTINGS: [&str; 8] = [
    "advice.detachedHead=false",
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.longpaths=true",
    // Whatever goes to the background is killed with the step.
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    // Checkouts borrow objects that no ref of the mirror need reach.
    "gc.pruneExpire=never",
    "init.defaultRefFormat=files",
];

const ENVIRONMENT: [(&str, &str); 6] = [
    ("LC_ALL", "C"),
    // Nobody is there to answer a prompt.
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
];

/// These would point git at another repository, as when the worker is started from a hook.
const UNSET: [&str; 6] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];

#[derive(Debug)]
pub enum Trouble {
    /// Git or the file system said no, in these words. A repair or another try may help.
    Failed(String),
    /// The step is over: it was cancelled, it ran out of time, or there is no git.
    Ended(Ending),
}

impl Trouble {
    /// `what` completes "cannot …".
    pub fn into_ending(self, what: &str) -> Ending {
        match self {
            Self::Failed(reason) => Ending::Unable(format!("cannot {what}: {reason}")),
            // A stalled transfer is not the fault of the code under test.
            Self::Ended(Ending::Silent(idle)) => {
                Ending::Unable(format!("cannot {what}: {}", no_progress(idle)))
            }
            Self::Ended(ending) => ending,
        }
    }
}

impl From<Ending> for Trouble {
    fn from(ending: Ending) -> Self {
        Self::Ended(ending)
    }
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Whether something worked, unless the step is over.
pub fn worked<T>(result: Result<T, Trouble>) -> Result<bool, Trouble> {
    match result {
        Ok(_) => Ok(true),
        Err(Trouble::Failed(_)) => Ok(false),
        Err(ended) => Err(ended),
    }
}

/// Git is always told where its repository is. If that were broken, a search would go on to one that is not ours.
#[derive(Clone)]
pub struct Repository {
    pub dir: PathBuf,
    git_dir: &'static str,
}

impl Repository {
    pub fn bare(dir: PathBuf) -> Self {
        Self { dir, git_dir: "." }
    }

    pub fn working(dir: PathBuf) -> Self {
        Self { dir, git_dir: ".git" }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.join(self.git_dir).join(name)
    }

    /// Removes the locks of a git that was killed. The caller has the repository to itself.
    pub async fn remove_stale_locks(&self) {
        let git_dir = self.dir.join(self.git_dir);
        let _ = blocking(move || remove_locks(&git_dir)).await;
    }
}

fn remove_locks(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            if entry.file_name() != "objects" {
                remove_locks(&path)?;
            }
        } else if path.extension().is_some_and(|extension| extension == "lock") {
            files::remove(&path)?;
        }
    }
    Ok(())
}

/// Whom a git command talks to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Server {
    Origin,
    Coordinator,
}

pub struct Git<'a> {
    pub recorder: &'a mut Recorder,
    pub workspace: &'a Workspace,
    pub bounds: &'a Bounds,
    pub(super) remote: Remote,
    pub(super) fallback: Option<Fallback<'a>>,
}

impl<'a> Git<'a> {
    pub fn new(recorder: &'a mut Recorder, workspace: &'a Workspace, bounds: &'a Bounds) -> Self {
        Self { recorder, workspace, bounds, remote: Remote::default(), fallback: None }
    }

    /// Runs git with its output in the step's log.
    pub(super) async fn show(&mut self, at: &Repository, args: &[&str]) -> Result<(), Trouble> {
        self.run(self.invocation(at, args), true, Duration::MAX).await.map(drop)
    }

    /// Runs git out of sight, and returns what it printed.
    pub(super) async fn ask(&mut self, at: &Repository, args: &[&str]) -> Result<String, Trouble> {
        self.run(self.invocation(at, args), false, Duration::MAX).await
    }

    /// As [`Self::ask`], for a command whose exit status 1 means no.
    pub(super) async fn ask_whether(
        &mut self,
        at: &Repository,
        args: &[&str],
        env: &[(&str, &str)],
    ) -> Result<(bool, String), Trouble> {
        let mut invocation = self.invocation(at, args);
        env.iter().for_each(|(name, value)| invocation.set(name, value));
        match self.follow(invocation, false, Duration::MAX).await? {
            (Ending::Exited(1), printed) => Ok((false, printed)),
            ended => succeeded(ended).map(|printed| (true, printed)),
        }
    }

    /// Runs `git COMMAND -- URL WANTED` with the server's address.
    pub(super) async fn call(
        &mut self,
        server: Server,
        at: &Repository,
        (command, wanted): (&[&str], &str),
        shown: bool,
    ) -> Result<(), Trouble> {
        let to = |url| self.invocation(at, &[command, &["--", url, wanted]].concat());
        let (mut invocation, first_word) = match (&self.fallback, server) {
            (None, _) => {
                return self.run(to(&self.remote.url), shown, Duration::MAX).await.map(drop);
            }
            (Some(_), Server::Origin) => (to(&self.remote.url), FIRST_WORD),
            (Some(fallback), Server::Coordinator) => {
                let mut invocation = to(&fallback.url);
                fallback.authorize(&mut invocation);
                (invocation, Duration::MAX)
            }
        };
        invocation.args.splice(..0, IMPATIENT.map(Into::into));
        match self.run(invocation, shown, first_word).await {
            // There is another server to try.
            Err(Trouble::Ended(Ending::Silent(idle))) => Err(Trouble::Failed(no_progress(idle))),
            result => result.map(drop),
        }
    }

    /// Tells the log why the worker does something unusual.
    pub(super) async fn note(&mut self, sentence: &str) {
        self.recorder.output(format!("buildwright: {sentence}\n")).await;
    }

    async fn run(
        &mut self,
        invocation: Invocation,
        shown: bool,
        first_word: Duration,
    ) -> Result<String, Trouble> {
        succeeded(self.follow(invocation, shown, first_word).await?)
    }

    async fn follow(
        &mut self,
        invocation: Invocation,
        shown: bool,
        first_word: Duration,
    ) -> Result<(Ending, String), Trouble> {
        let mut process = Process::start(invocation, &self.workspace.mark, self.bounds).await?;
        let (mut unread, mut printed) = (Vec::new(), String::new());
        let Ok(mut output) = timeout(first_word, process.output()).await else {
            process.halt();
            process.ending().await;
            return Err(Ending::Silent(first_word).into());
        };
        loop {
            unread.extend_from_slice(output.as_deref().unwrap_or_default());
            // Whole lines only, so that no secret is cut in two.
            let whole = match memchr::memrchr2(b'\n', b'\r', &unread) {
                _ if output.is_none() || unread.len() > MAX_ANSWER => unread.len(),
                line_end => line_end.map_or(0, |at| at + 1),
            };
            let lines = self.remote.scrub(&String::from_utf8_lossy(&unread[..whole]));
            unread.drain(..whole);
            printed.push_str(&lines);
            printed.drain(..printed.ceil_char_boundary(printed.len().saturating_sub(MAX_ANSWER)));
            if shown {
                self.recorder.output(lines).await;
            }
            if output.is_none() {
                break;
            }
            output = process.output().await;
        }
        Ok((process.ending().await, printed))
    }

    fn invocation(&self, at: &Repository, args: &[&str]) -> Invocation {
        let mut invocation = Invocation::new("git", &at.dir);
        // Somebody else's repository must not pull this host's files in as a submodule.
        let local = self.remote.is_local.then_some("protocol.file.allow=always");
        let settings = SETTINGS.into_iter().chain(local).chain(self.remote.credentials.as_deref());
        let words = settings.flat_map(|setting| ["-c", setting]).chain(["--git-dir", at.git_dir]);
        invocation.args = words.chain(args.iter().copied()).map(Into::into).collect();
        invocation.env.extend(UNSET.map(|name| (name.to_owned(), None)));
        for (name, value) in ENVIRONMENT {
            invocation.set(name, value);
        }
        invocation
    }
}

fn succeeded((ending, printed): (Ending, String)) -> Result<String, Trouble> {
    match ending {
        Ending::Exited(0) => Ok(printed),
        Ending::Exited(_) | Ending::Signalled(_) => Err(Trouble::Failed(complaint(&printed))),
        ending => Err(ending.into()),
    }
}

fn no_progress(idle: Duration) -> String {
    format!("git made no progress for {idle:?}")
}

/// Git's first error, which names the cause, or else its last words.
fn complaint(printed: &str) -> String {
    let mut lines = printed.split(['\n', '\r']).filter(|line| !line.is_empty());
    let error = lines.clone().find_map(|line| {
        ["fatal: ", "error: ", "ssh: "].iter().find_map(|label| line.strip_prefix(label))
    });
    error.or_else(|| lines.next_back()).unwrap_or("git failed without a word").to_owned()
}
