//! The bare repository that holds a remote's objects for all workspaces.

use std::fs;
use std::path::Path;
use std::time::Duration;

use protocol::CommitHash;
use sha2::{Digest, Sha256};

use super::git::{Git, RETRY_PAUSES, Repository, Server, Trouble, worked};
use crate::files::{self, Lock, blocking};
use crate::transfer::{Outage, Setback, within};

pub struct Mirror {
    pub repository: Repository,
    /// Where this checkout's last fetch is kept, which tells the remote what we already have.
    own_ref: String,
    /// What to fetch from a server that hands out no commit by its hash.
    detour: String,
}

impl Mirror {
    pub fn new(git: &Git, checkout: &Path) -> Self {
        let name = format!("{}.git", digest(git.remote.url.as_bytes()));
        Self {
            repository: Repository::bare(git.workspace.home.mirrors().join(name)),
            own_ref: format!("refs/checkouts/{}", digest(checkout.as_os_str().as_encoded_bytes())),
            detour: "+refs/*:refs/remote/*".to_owned(),
        }
    }

    /// The same mirror, to fetch a pull request's head, which may be far behind its base.
    pub fn for_head(&self, head_ref: Option<&str>) -> Self {
        let own_ref = format!("{}-head", self.own_ref);
        let detour = head_ref.map_or(self.detour.clone(), |name| format!("+{name}:{own_ref}"));
        Self { repository: self.repository.clone(), own_ref, detour }
    }

    /// The commit that `revision` names, fetched unless it is a hash that the mirror has.
    pub async fn obtain(&self, git: &mut Git<'_>, revision: &str) -> Result<CommitHash, Trouble> {
        if let Some(commit) = self.pinned(git, revision).await? {
            return Ok(commit);
        }
        let (_lock, waited) = self.lock(git).await?;
        if waited && let Some(commit) = self.pinned(git, revision).await? {
            return Ok(commit);
        }
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let failure = match self.fetch(git, revision).await {
                Err(failure @ Trouble::Failed(_)) => failure,
                result => return result,
            };
            let Some(pause) = pauses.next() else { return Err(failure) };
            // The cheap cures come first: checking a large mirror takes minutes.
            if pauses.len() == 0 && self.may_be_at_fault(git, revision).await? {
                self.discard_if_broken(git, "--connectivity-only").await?;
            }
            git.bounds.pause(pause).await?;
        }
    }

    /// Checks every object. If one is bad or missing, the mirror is fetched anew and the answer is true.
    pub async fn repair(&self, git: &mut Git<'_>, commit: &CommitHash) -> Result<bool, Trouble> {
        let _lock = self.lock(git).await?;
        // The commit may be left from a fetch that was cut short, in which case no ref leads the check to it.
        let pin = ["update-ref", &self.own_ref, commit.as_str()];
        let pinned = worked(git.ask(&self.repository, &pin).await)?;
        let discarded = self.discard_if_broken(git, "--full").await?;
        if discarded || !pinned {
            self.fetch(git, commit.as_str()).await?;
        }
        Ok(discarded || !pinned)
    }

    async fn pinned(
        &self,
        git: &mut Git<'_>,
        revision: &str,
    ) -> Result<Option<CommitHash>, Trouble> {
        if revision.parse::<CommitHash>().is_err() || !self.exists().await {
            return Ok(None);
        }
        match self.resolve(git, revision).await {
            Err(Trouble::Failed(_)) => Ok(None),
            result => result.map(Some),
        }
    }

    async fn exists(&self) -> bool {
        let head = self.repository.file("HEAD");
        blocking(move || head.exists()).await
    }

    async fn resolve(&self, git: &mut Git<'_>, name: &str) -> Result<CommitHash, Trouble> {
        let peeled = format!("{name}^{{commit}}");
        let answer = git.ask(&self.repository, &["rev-parse", "--verify", &peeled]).await?;
        let commit = answer.lines().find_map(|line| line.parse().ok());
        commit.ok_or_else(|| Trouble::Failed("only repositories with SHA-1 hashes work".into()))
    }

    /// Also says whether somebody else had the lock first.
    async fn lock(&self, git: &Git<'_>) -> Result<(Lock, bool), Trouble> {
        let mut waited = false;
        loop {
            let path = self.repository.dir.with_extension("lock");
            if let Some(lock) = blocking(move || Lock::try_take(&path)).await? {
                return Ok((lock, waited));
            }
            waited = true;
            git.bounds.pause(Duration::from_millis(20)).await?;
        }
    }

    /// Tries the origin once, and then the coordinator's mirror, for which it waits as long as it must.
    async fn fetch(&self, git: &mut Git<'_>, revision: &str) -> Result<CommitHash, Trouble> {
        let fetched = self.fetch_from(git, Server::Origin, revision).await;
        let (Err(Trouble::Failed(at_origin)), Some(fallback)) = (&fetched, git.fallback.clone())
        else {
            return fetched;
        };
        let origin = &git.remote.url;
        git.note(&format!("cannot fetch from {origin}; fetching from the coordinator's mirror"))
            .await;
        let mut outage = Outage::default();
        let at_coordinator = loop {
            let (failure, state) = match within(git.bounds, fallback.probe()).await? {
                Ok(()) => match self.fetch_from(git, Server::Coordinator, revision).await {
                    Err(Trouble::Failed(why)) => (why, within(git.bounds, fallback.probe()).await?),
                    result => return result,
                },
                Err(setback) => (String::new(), Err(setback)),
            };
            match state {
                Ok(()) => break failure,
                Err(Setback::Refused(_, why)) => break why,
                Err(Setback::Outage(why)) => outage.wait(&why, git.recorder, git.bounds).await?,
            }
            // The origin may be back first. Ever rarer tries keep the log short.
            if outage.tries() > 2 && outage.tries().is_power_of_two() {
                match self.fetch_from(git, Server::Origin, revision).await {
                    Err(Trouble::Failed(_)) => {}
                    result => return result,
                }
            }
        };
        Err(Trouble::Failed(format!(
            "{at_origin}; and from the coordinator's mirror: {at_coordinator}"
        )))
    }

    async fn fetch_from(
        &self,
        git: &mut Git<'_>,
        server: Server,
        revision: &str,
    ) -> Result<CommitHash, Trouble> {
        if !self.exists().await {
            let dir = self.repository.dir.clone();
            blocking(move || files::remove(&dir).and_then(|()| fs::create_dir_all(&dir))).await?;
            git.ask(&self.repository, &["init", "--quiet", "--bare", "--template="]).await?;
        }
        self.repository.remove_stale_locks().await;
        match self.fetch_refs(git, server, &format!("+{revision}:{}", self.own_ref)).await {
            // Some servers hand out only what a ref names.
            Err(Trouble::Failed(reason)) if reason.contains("unadvertised object") => {
                self.fetch_refs(git, server, &self.detour).await?;
                self.resolve(git, revision).await
            }
            Err(trouble) => Err(trouble),
            Ok(()) => self.resolve(git, &self.own_ref).await,
        }
    }

    async fn fetch_refs(
        &self,
        git: &mut Git<'_>,
        server: Server,
        refspec: &str,
    ) -> Result<(), Trouble> {
        // Progress keeps a long transfer from counting as silence.
        let fetch = ["fetch", "--progress", "--no-tags", "--update-shallow"];
        git.call(server, &self.repository, (&fetch, refspec), true).await
    }

    /// Neither an outage nor a misspelt ref is worth the time that a check of the mirror takes.
    async fn may_be_at_fault(&self, git: &mut Git<'_>, revision: &str) -> Result<bool, Trouble> {
        let look_up: (&[&str], _) = match revision.parse::<CommitHash>() {
            Ok(_) => (&["ls-remote"], "HEAD"),
            Err(_) => (&["ls-remote", "--exit-code"], revision),
        };
        let opens = worked(git.ask(&self.repository, &["rev-parse", "--git-dir"]).await)?;
        let mut at_fault = !opens;
        for server in
            git.fallback.as_ref().map(|_| Server::Coordinator).into_iter().chain([Server::Origin])
        {
            at_fault =
                at_fault || worked(git.call(server, &self.repository, look_up, false).await)?;
        }
        Ok(at_fault)
    }

    async fn discard_if_broken(&self, git: &mut Git<'_>, depth: &str) -> Result<bool, Trouble> {
        let check = ["fsck", "--progress", "--no-dangling", depth];
        if self.exists().await && worked(git.ask(&self.repository, &check).await)? {
            return Ok(false);
        }
        git.note("the worker's mirror is damaged; fetching it anew").await;
        let dir = self.repository.dir.clone();
        blocking(move || files::remove(&dir)).await?;
        Ok(true)
    }
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}
