//! Collects the result files that a step's command wrote.

mod lit;
mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytesize::ByteSize;
use protocol::{Origin, Part, Run, Text, limits};
use tokio_util::sync::CancellationToken;

use crate::files::{self, blocking};
use crate::host;
use crate::process::Invocation;
use crate::recorder::Recorder;
use crate::workspace::Workspace;
use search::{Glob, Grounds};

/// It lies in the workspace, which is all that a wrapped command can be sure to reach.
const LIT_FILE: &str = ".buildwright-lit.json";
const LIT_NAME: &str = "lit.json";

/// Made before the command runs, so that it can tell what the command wrote.
pub struct Collector {
    grounds: Grounds,
    /// Each with its name in notes.
    globs: Vec<(String, Glob)>,
    lit_file: Option<PathBuf>,
    before: BTreeMap<PathBuf, Stamp>,
}

/// Differs after any write.
#[derive(PartialEq, Eq)]
struct Stamp {
    size: u64,
    changed: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self { size: metadata.len(), changed: host::last_change(&metadata)? })
    }

    /// How long a write could still get the same time, since file systems' clocks move in ticks.
    fn rest_of_tick(&self) -> Duration {
        let coarse = self.changed.duration_since(UNIX_EPOCH).is_ok_and(|it| it.subsec_nanos() == 0);
        let tick = Duration::from_millis(if coarse { 2_000 } else { 20 });
        tick.saturating_sub(self.changed.elapsed().unwrap_or_default())
    }
}

struct Harvest {
    /// Each with its name.
    files: Vec<(String, PathBuf)>,
    notes: Vec<String>,
}

impl Collector {
    /// `None` if the step has no results. `fill` fills in a glob's variables.
    pub async fn prepare(
        run: &Run,
        workspace: &Workspace,
        invocation: &mut Invocation,
        fill: impl Fn(&[Part]) -> PathBuf,
    ) -> Option<Self> {
        if run.results.is_empty() && !run.lit_results {
            return None;
        }
        let lit_file = run.lit_results.then(|| workspace.root.join(LIT_FILE));
        if let Some(file) = &lit_file {
            lit::ask_for_results(invocation, file);
        }
        let glob = |Text(parts): &Text| match &parts[..] {
            // Kept out of the pattern, because the worker's own path may hold wildcards.
            [Part::Path(base), rest @ ..] if rest.is_empty() || fill(rest).has_root() => {
                let rest = fill(rest);
                let pattern = rest.strip_prefix("/").unwrap_or(&rest).to_owned();
                let name = base.under(Path::new("")).join(&pattern).display().to_string();
                (name, Glob { bases: vec![workspace.path(base)], pattern })
            }
            _ => {
                let bases = vec![workspace.path(&run.dir), workspace.root.clone()];
                (fill(parts).display().to_string(), Glob { bases, pattern: fill(parts) })
            }
        };
        let globs = run.results.iter().map(glob).collect();
        let (root, checkouts) = (workspace.root.clone(), workspace.checkouts.clone());

        let collector = blocking(move || {
            let trees = checkouts.iter().filter_map(|(dir, origin)| {
                let Origin::Folder(tree) = origin else { return None };
                Some((dunce::canonicalize(tree).ok()?, dir.under(Path::new(""))))
            });
            let grounds = Grounds([(root, PathBuf::new())].into_iter().chain(trees).collect());
            let mut collector = Self { grounds, globs, lit_file, before: BTreeMap::new() };
            collector.remove_lit_file();
            collector.before = collector.stamps();
            collector
        })
        .await;
        if let Some(pause) = collector.before.values().map(Stamp::rest_of_tick).max() {
            tokio::time::sleep(pause).await;
        }
        Some(collector)
    }

    /// Sends the files, unless or until the build is cancelled.
    pub async fn collect(self, recorder: &mut Recorder, cancel: &CancellationToken) {
        let this = Arc::new(self);
        if !cancel.is_cancelled() {
            let searcher = this.clone();
            blocking(move || searcher.harvest()).await.send(recorder, cancel).await;
        }
        blocking(move || this.remove_lit_file()).await;
    }

    fn remove_lit_file(&self) {
        let _ = self.lit_file.as_deref().map(files::remove);
    }

    fn stamps(&self) -> BTreeMap<PathBuf, Stamp> {
        let found = self.globs.iter().filter_map(|(_, glob)| glob.search(&self.grounds).ok());
        let files = found.flat_map(|matches| matches.files);
        files.filter_map(|file| Stamp::of(&file).map(|stamp| (file, stamp))).collect()
    }

    fn harvest(&self) -> Harvest {
        let (mut files, mut notes, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        if let Some(file) = self.lit_file.iter().find(|file| file.symlink_metadata().is_ok()) {
            seen.insert(file.clone());
            files.push((LIT_NAME.to_owned(), file.clone()));
        }
        for (shown, glob) in &self.globs {
            let matches = match glob.search(&self.grounds) {
                Ok(matches) => matches,
                Err(error) => {
                    notes.push(format!("`{shown}` is not a glob: {}", error.kind()));
                    continue;
                }
            };
            if matches.strayed {
                notes.push(format!("`{shown}` leads out of the workspace, where nothing is read"));
            } else if matches.files.is_empty() {
                notes.push(format!("no file matches `{shown}`"));
            }
            let unseen = matches.files.into_iter().filter(|file| seen.insert(file.clone()));
            let named = unseen.filter_map(|file| Some((self.grounds.name(&file)?, file)));
            let (stale, fresh): (Vec<_>, Vec<_>) = named.partition(|(_, file)| self.is_stale(file));
            notes.extend(left_out(&stale, "not written by this step"));
            files.extend(fresh);
        }
        Harvest { files, notes }
    }

    fn is_stale(&self, file: &Path) -> bool {
        self.before.get(file).is_some_and(|before| Stamp::of(file).as_ref() == Some(before))
    }
}

impl Harvest {
    async fn send(mut self, recorder: &mut Recorder, cancel: &CancellationToken) {
        let surplus = self.files.split_off(self.files.len().min(limits::RESULT_FILES));
        let reason = format!("past the limit of {} result files", limits::RESULT_FILES);
        self.notes.extend(left_out(&surplus, &reason));
        let mut room = limits::RESULT_BYTES;
        for (name, path) in self.files {
            let sent = cancel.run_until_cancelled(send_file(&name, path, &mut room, recorder));
            match sent.await {
                Some(Ok(())) => {}
                Some(Err(error)) => self.notes.push(format!("cannot collect `{name}`: {error}")),
                None => break,
            }
        }
        recorder.note_on_results(self.notes);
    }
}

fn left_out(files: &[(String, PathBuf)], reason: &str) -> Option<String> {
    match files {
        [] => None,
        [(name, _)] => Some(format!("`{name}` is left out: it was {reason}")),
        [(name, _), rest @ ..] => {
            Some(format!("`{name}` and {} more are left out: they were {reason}", rest.len()))
        }
    }
}

async fn send_file(
    name: &str,
    path: PathBuf,
    room: &mut u64,
    recorder: &mut Recorder,
) -> io::Result<()> {
    let available = *room;
    let mut file = blocking(move || open(&path, available)).await?;
    *room -= file.limit();
    let mut is_first = true;
    loop {
        let piece;
        (file, piece) = blocking(move || {
            let mut piece = Vec::new();
            let read = (&mut file).take(limits::CHUNK as u64).read_to_end(&mut piece);
            read.map(|_| (file, piece))
        })
        .await?;
        if piece.is_empty() {
            return if is_first { Err(io::Error::other("it is empty")) } else { Ok(()) };
        }
        if std::mem::take(&mut is_first) {
            recorder.start_result_file(name).await;
        }
        recorder.result_bytes(piece.into()).await;
    }
}

/// The file as long as it is now.
fn open(path: &Path, room: u64) -> io::Result<io::Take<File>> {
    if !path.symlink_metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = host::open_as_is(path)?;
    let size = file.metadata()?.len();
    if size > room {
        let limit = ByteSize(limits::RESULT_BYTES);
        return Err(io::Error::other(format!("a step's result files may have {limit} in all")));
    }
    Ok(file.take(size))
}
