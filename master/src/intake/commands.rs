//! Obeys the commands in comments. What a comment does, its reaction and its end are one transaction.

use anyhow::{Context, Result, ensure};
use domain::access::Actor;
use domain::audit::{Action, Agent, Via};
use domain::build::State;
use domain::command::{self, Command};
use domain::config::Builder;
use domain::name::BuilderName;
use domain::pull::{Head, PullRequest, Trust};
use domain::report::Message;
use domain::{pipeline, schedule, trigger};
use jiff::{SignedDuration, Timestamp};

use super::pulls::Pulls;
use crate::error::Away;
use crate::git::Comparison;
use crate::store::{StoredComment, Tx};
use crate::{heads, outgoing, queue};

/// How long a command may wait for the forge or the git server before it is refused.
const PATIENCE: SignedDuration = SignedDuration::from_mins(30);
const QUEUE_IS_FULL: &str = "a builder's queue is full";
const CONFLICTS_WITH_BASE: &str = "the pull request conflicts with its base";
const NO_BUILDER_APPLIES: &str = "no builder applies to the pull request";

enum Ruling {
    /// With the pull request's head, if it has or needs one.
    Obey(Vec<Command>, Option<Box<Target>>),
    Refuse(String),
}

/// The head that a comment's commands apply to.
struct Target {
    head: Head,
    /// For a `retry`: the comparison with the base branch's tip, if that has moved.
    moved_base: Option<Comparison>,
    is_draft: bool,
}

impl<'a> Pulls<'a> {
    /// False while one has to wait.
    pub(super) async fn answer_comments(&mut self) -> Result<bool> {
        let comments = self.coordinator.store.read().await?.due_comments(self.repository).await?;
        let mut all_answered = true;
        for comment in comments {
            match self.rule(&comment).await {
                Ok(ruling) => self.answer(&comment, ruling).await?,
                Err(error) if error.is::<Away>() => return Err(error),
                Err(error) if Timestamp::now().duration_since(comment.seen_at) > PATIENCE => {
                    self.answer(&comment, Ruling::Refuse(format!("{error:#}"))).await?;
                }
                Err(_) => all_answered = false,
            }
        }
        Ok(all_answered)
    }

    /// `Err` means "not now".
    async fn rule(&mut self, comment: &StoredComment) -> Result<Ruling> {
        let refuse = |why: &str| Ok(Ruling::Refuse(why.to_owned()));
        let commands = match command::parse(&comment.lines) {
            Ok(commands) => commands,
            Err(mistake) => return refuse(&mistake.to_string()),
        };
        let mut db = self.coordinator.store.read().await?;
        let pull = db.pull_request(self.repository, comment.pull_request).await?;
        drop(db);
        let Some(pull) = pull.filter(|pull| pull.open) else {
            return refuse("the pull request is not open");
        };
        for command in &commands {
            match command {
                Command::Try(name) if self.builder(name).is_none() => {
                    return refuse(&format!("the repository has no builder {name}"));
                }
                Command::Approve(commit) if *commit != pull.commit => {
                    return refuse(&format!("its head is {}", pull.commit));
                }
                _ => {}
            }
        }
        if !self.is_entitled(comment, &pull, &commands).await? {
            return refuse("that takes write access");
        }
        // Between cancels, each would be a new set of builds.
        if commands.contains(&Command::Retry) && self.memory.rights.is_flooding(&comment.author) {
            return refuse("too many commands came at once");
        }
        if let Some(name) = self.shut_out(&pull, &commands).await? {
            return refuse(&format!("no worker's entry admits this commit for {name}"));
        }
        let target = self.prepare(&pull, &commands).await?;
        Ok(Ruling::Obey(commands, target.map(Box::new)))
    }

    async fn is_entitled(
        &mut self,
        comment: &StoredComment,
        pull: &PullRequest,
        commands: &[Command],
    ) -> Result<bool> {
        let is_author =
            !comment.author.is_empty() && comment.author.eq_ignore_ascii_case(&pull.author);
        if is_author && !commands.iter().any(Command::needs_write_access) {
            return Ok(true);
        }
        let rights = &mut self.memory.rights;
        ensure!(rights.may_ask_about(&comment.author), "too many commands came at once");
        let can_write = rights.can_write(self.forge, &comment.author).await;
        can_write.context("the forge does not say whether its author can write")
    }

    /// A builder that a `try` needs, and that would wait for ever.
    async fn shut_out(
        &mut self,
        pull: &PullRequest,
        commands: &[Command],
    ) -> Result<Option<BuilderName>> {
        let config = self.config;
        let tried = commands.iter().filter_map(|command| match command {
            Command::Try(name) => self.builder(name),
            Command::Retry | Command::Cancel | Command::Approve(_) => None,
        });
        let needed = pipeline::with_upstream(config, tried, |_| true);
        let first_at = |trust| {
            let mut builders = needed.iter().filter_map(|name| config.builders.get(name));
            builders.find(|it| schedule::is_shut_out(config, it, trust)).map(|it| it.name.clone())
        };
        let (if_trusted, otherwise) = (first_at(Trust::Trusted), first_at(Trust::Untrusted));
        if if_trusted.is_some() || otherwise.is_none() {
            return Ok(if_trusted);
        }
        ensure!(self.admit(pull).await?, "the forge does not say whether the commit is trusted");
        let trust =
            self.coordinator.store.read().await?.trust(self.repository, &pull.commit).await?;
        Ok(first_at(trust))
    }

    /// Does what needs git, and is safe to repeat: gives the pull request a head, and looks for a later base.
    async fn prepare(
        &mut self,
        pull: &PullRequest,
        commands: &[Command],
    ) -> Result<Option<Target>> {
        let (mut head, mut moved_base) = (self.current_head(pull).await?, None);
        let tries = commands.iter().any(|command| matches!(command, Command::Try(_)));
        match &mut head {
            Some(head) if commands.contains(&Command::Retry) => {
                moved_base = self.compare_with_moved_base(head, pull).await?;
            }
            Some(head) if tries && !head.conflicts.is_empty() => {
                self.pin_afresh(head, pull).await?;
            }
            None if commands.iter().any(|command| *command != Command::Cancel) => {
                self.admit(pull).await?;
                if tries || trigger::tests_pull_requests(self.config, self.repository) {
                    head = Some(self.head(pull).await?);
                }
            }
            _ => {}
        }
        Ok(head.map(|head| Target { head, moved_base, is_draft: pull.draft }))
    }

    async fn answer(&mut self, comment: &StoredComment, ruling: Ruling) -> Result<()> {
        let is_obeyed = matches!(ruling, Ruling::Obey(..));
        let agent = Agent { actor: Actor::Login(comment.author.clone()), via: Via::Comment };
        let page = format!("pulls/{}/{}", self.repository, comment.pull_request.0);
        let mut tx = self.coordinator.store.write().await?;
        let refusal = match ruling {
            Ruling::Refuse(why) => Some(why),
            Ruling::Obey(commands, mut target) => {
                let mut first_error = None;
                for command in &commands {
                    let error = self.obey(&mut tx, command, comment, target.as_deref_mut()).await?;
                    tx.audit(agent.commanded(command).on(page.clone()).refused(error)).await?;
                    first_error = first_error.or(error);
                }
                first_error.map(str::to_owned)
            }
        };
        let (repository, &StoredComment { id, pull_request, ref author, .. }) =
            (self.repository, comment);
        tx.close_comment(repository, id).await?;
        // A flood gets neither reactions nor a line each in the log and the audit trail.
        if self.memory.rights.spend(author) {
            if !is_obeyed {
                let deed = agent.did(Action::Command).on(page).with(comment.lines.join("; "));
                tx.audit(deed.refused(refusal.as_deref())).await?;
            }
            let (repository, accepted) = (repository.clone(), refusal.is_none());
            let about = format!("{author:?} on {repository}#{}", pull_request.0);
            match refusal {
                None => tracing::info!(%repository, "obeyed {about}: {:?}", comment.lines),
                Some(why) => tracing::warn!(%repository, "refused a command of {about}: {why}"),
            }
            let reaction = Message::Reaction { repository, pull_request, comment: id, accepted };
            outgoing::post(&mut tx, self.config, &reaction).await?;
        }
        tx.commit().await?;
        self.coordinator.wake.outbox.raise();
        if is_obeyed {
            queue::announce(self.coordinator).await?;
        }
        Ok(())
    }

    /// Returns the reason if the command could not take effect.
    async fn obey(
        &self,
        tx: &mut Tx,
        command: &Command,
        comment: &StoredComment,
        target: Option<&mut Target>,
    ) -> Result<Option<&'static str>> {
        match (command, target) {
            (Command::Approve(commit), _) => {
                tx.raise_trust(self.repository, commit, Trust::Approved).await.map(|()| None)
            }
            (Command::Cancel, _) => {
                if let Some(last) = tx.last_head(self.repository, comment.pull_request).await? {
                    heads::cancel(tx, &last, &format!("Cancelled by {}.", comment.author)).await?;
                }
                Ok(None)
            }
            (Command::Retry, Some(target)) => self.retry_head(tx, target).await,
            (Command::Try(name), Some(Target { head, .. })) => {
                let builder = self.builder(name).context("a builder is gone")?;
                if !heads::try_builder(tx, self.config, head, builder).await? {
                    return Ok(Some(QUEUE_IS_FULL));
                }
                Ok((!head.conflicts.is_empty()).then_some(CONFLICTS_WITH_BASE))
            }
            (Command::Retry | Command::Try(_), None) => Ok(Some(NO_BUILDER_APPLIES)),
        }
    }

    /// Returns the reason if a queue is full, or if no build of the head is queued or running afterwards.
    async fn retry_head(&self, tx: &mut Tx, target: &mut Target) -> Result<Option<&'static str>> {
        let Target { head, moved_base, is_draft } = target;
        let has_capacity = match moved_base.as_ref().filter(|it| it.base != head.base_commit) {
            Some(comparison) => {
                heads::retry_on_new_base(tx, self.config, head, comparison, *is_draft).await?
            }
            None => !head.conflicts.is_empty() || heads::retry(tx, self.config, head).await?,
        };
        let builds = tx.builds_of_head(head.id).await?;
        Ok(if !has_capacity {
            Some(QUEUE_IS_FULL)
        } else if !head.conflicts.is_empty() {
            Some(CONFLICTS_WITH_BASE)
        } else if builds.iter().any(|it| it.state != State::Finished && it.probe_of.is_none()) {
            None
        } else if !head.deferred.is_empty() {
            Some("the remaining builders do not build drafts")
        } else if builds.is_empty() {
            Some(NO_BUILDER_APPLIES)
        } else {
            Some("no builder needs a rerun, and the base branch has not moved")
        })
    }

    /// The one of that very name, or else one that differs only in case.
    fn builder(&self, name: &BuilderName) -> Option<&'a Builder> {
        let alike = trigger::builders_of(self.config, self.repository)
            .filter(|builder| builder.name.as_str().eq_ignore_ascii_case(name.as_str()));
        alike.min_by_key(|builder| builder.name != *name)
    }
}
