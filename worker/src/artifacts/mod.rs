//! The steps that keep a build's artifacts, and unpack another's.
//!
//! An archive is a tar file of workspace-relative paths, compressed with zstd. On its way it rests in a file without a
//! name, so that not even a crash leaves it behind.

mod ledger;
mod links;
mod meter;
mod pack;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod select;
mod tree;
mod unpack;

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Seek};

use protocol::{Archive, Artifacts, BuildId, Ending, StepOutcome};
use sha2::{Digest, Sha256};

use crate::files::blocking;
use crate::process::Bounds;
use crate::recorder::{Finish, Recorder};
use crate::transfer::{self, Client};
use crate::workspace::Workspace;
use ledger::Ledger;
use meter::amount;

pub struct Courier<'a> {
    pub build: BuildId,
    /// Absent when the plan is run without a coordinator.
    pub coordinator: Option<&'a Client>,
    pub workspace: &'a Workspace,
    pub recorder: &'a mut Recorder,
    pub bounds: &'a Bounds,
}

impl Courier<'_> {
    pub async fn run(mut self, artifacts: &Artifacts) -> Finish {
        let finish = match (artifacts, self.coordinator) {
            (Artifacts::Keep { globs, largest }, Some(client)) => {
                self.keep(client, globs, *largest).await
            }
            (Artifacts::Keep { .. }, None) => Ok(Finish::new(StepOutcome::Skipped, Ending::Done)),
            (Artifacts::Unpack { build, archive }, Some(client)) => {
                self.unpack(client, *build, archive).await
            }
            (Artifacts::Unpack { build, .. }, None) => Err(Ending::Unable(format!(
                "only a coordinator has the artifacts of build {build}"
            ))),
        };
        finish.unwrap_or_else(Into::into)
    }

    async fn keep(
        &mut self,
        client: &Client,
        globs: &[String],
        largest: u64,
    ) -> Result<Finish, Ending> {
        let (root, globs, bounds) =
            (self.workspace.root.clone(), globs.to_vec(), self.bounds.clone());
        let mut file = self.spool().await?;
        let packed = blocking(move || {
            let packed = pack::pack(&root, &globs, largest, &mut file, &bounds)?;
            io::Result::Ok((packed, describe(&mut file, &bounds)?, file))
        })
        .await;
        self.bounds.check()?;
        let (packed, archive, file) = match packed {
            Ok(all) => all,
            // Another machine would do no better.
            Err(error) if meter::is_excess(&error) => {
                self.say(format!("error: {error}")).await;
                return Ok(Finish::new(StepOutcome::Failed, Ending::Done));
            }
            Err(error) => {
                return Err(Ending::Unable(format!("cannot pack the artifacts: {error}")));
            }
        };

        for warning in &packed.warnings {
            self.say(format!("warning: {warning}")).await;
        }
        let (entries, before, after) =
            (entries(packed.entries), amount(packed.bytes), amount(archive.size));
        self.say(format!("Sending {entries}: {before}, compressed to {after}")).await;
        transfer::upload(
            client,
            self.build,
            (&mut file.into(), &archive),
            self.recorder,
            self.bounds,
        )
        .await?;
        self.say(format!("Kept with the SHA-256 {}", archive.sha256)).await;
        let outcome =
            if packed.warnings.is_empty() { StepOutcome::Passed } else { StepOutcome::Warnings };
        Ok(Finish::new(outcome, Ending::Done))
    }

    async fn unpack(
        &mut self,
        client: &Client,
        source: BuildId,
        archive: &Archive,
    ) -> Result<Finish, Ending> {
        self.say(format!("Fetching the artifacts of build {source}: {}", amount(archive.size)))
            .await;
        let mut file = self.spool().await?.into();
        let largest = transfer::download(
            client,
            source,
            (&mut file, archive.size),
            self.recorder,
            self.bounds,
        )
        .await?;

        let (file, archive, bounds) = (file.into_std().await, archive.clone(), self.bounds.clone());
        let (root, ledger) = (self.workspace.root.clone(), Ledger::of(self.workspace));
        let unpacked = blocking(move || {
            let file = verified(file, &archive, &bounds)?;
            unpack::unpack(&root, file, largest, ledger.begin(&root)?, &bounds)
        })
        .await;
        self.bounds.check()?;
        let unable = |error| {
            Ending::Unable(format!("cannot unpack the artifacts of build {source}: {error}"))
        };
        self.say(format!("Unpacked {}", entries(unpacked.map_err(unable)?))).await;
        Ok(Ending::Done.into())
    }

    async fn spool(&self) -> Result<File, Ending> {
        let folder = self.workspace.home.records();
        blocking(move || {
            let unable =
                |error| Ending::Unable(format!("cannot write to {}: {error}", folder.display()));
            tempfile::tempfile_in(&folder).map_err(unable)
        })
        .await
    }

    /// A file's name cannot forge a line.
    async fn say(&mut self, line: String) {
        self.recorder.output(line.replace(char::is_control, " ") + "\n").await;
    }
}

fn entries(count: u64) -> String {
    format!("{count} {}", if count == 1 { "entry" } else { "entries" })
}

/// The size and hash of all of `file`, which is left at its start.
fn describe(file: &mut File, bounds: &Bounds) -> io::Result<Archive> {
    file.rewind()?;
    let (mut reader, mut hash, mut size) =
        (BufReader::with_capacity(1 << 20, &*file), Sha256::new(), 0);
    while let bytes @ [_, ..] = reader.fill_buf()? {
        meter::check(bounds)?;
        hash.update(bytes);
        let length = bytes.len();
        reader.consume(length);
        size += length as u64;
    }
    file.rewind()?;
    Ok(Archive { size, sha256: hex::encode(hash.finalize()) })
}

fn verified(mut file: File, expected: &Archive, bounds: &Bounds) -> io::Result<File> {
    let (found, expected) = (describe(&mut file, bounds)?.sha256, &expected.sha256);
    if !found.eq_ignore_ascii_case(expected) {
        let damage = format!("the archive is damaged: its SHA-256 is {found}, not {expected}");
        return Err(io::Error::new(ErrorKind::InvalidData, damage));
    }
    Ok(file)
}

#[cfg(test)]
#[cfg(unix)]
mod tests;
