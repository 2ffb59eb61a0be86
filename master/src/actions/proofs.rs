//! Proofs of a role. An action asks for the proof that it needs, so none can skip the check.

use std::fmt;

use domain::access::{Actor, Rights};
use domain::audit::{Agent, Via};
use domain::config::{Readers, Role};
use domain::name::RepositoryName;

use crate::Error;

/// Whoever sent a request, with the rights that they have at this moment. The default is a stranger.
#[derive(Clone, Default)]
pub struct Caller {
    pub(super) identity: Identity,
    pub(super) rights: Rights,
    pub(super) via: Via,
    /// The forge did not say whether they have write access, so they may have more rights than these.
    pub(super) is_in_doubt: bool,
}

#[derive(Clone, Default)]
pub(super) enum Identity {
    #[default]
    Missing,
    UnknownToken,
    EndedSession,
    Known(Actor),
}

/// Somebody who may start, retry, cancel and correct, in at least one repository.
pub struct Operator {
    pub(super) agent: Agent,
    rights: Rights,
}

/// Somebody who may pause, resume and clean one worker: its owner, or an admin.
pub struct Keeper {
    pub(super) agent: Agent,
    pub(super) worker: String,
}

/// Somebody who may do everything.
pub struct Admin {
    pub(super) agent: Agent,
}

impl Caller {
    pub fn actor(&self) -> Option<&Actor> {
        match &self.identity {
            Identity::Known(actor) => Some(actor),
            Identity::Missing | Identity::UnknownToken | Identity::EndedSession => None,
        }
    }

    pub fn rights(&self) -> &Rights {
        &self.rights
    }

    pub fn check_reading(&self, readers: Readers) -> Result<(), Error> {
        if self.rights.may_read(readers) {
            return Ok(());
        }
        let lack = "has no write access to the project, and is not in `server.sign_in.viewers`";
        self.require(false, Role::Viewer, lack).map(drop)
    }

    pub fn operator(&self) -> Result<Operator, Error> {
        let lack = "has no write access to any of the repositories";
        let agent = self.require(self.rights.operates_somewhere(), Role::Operator, lack)?;
        Ok(Operator { agent, rights: self.rights.clone() })
    }

    pub fn keeper(&self, worker: &str) -> Result<Keeper, Error> {
        let lack = "is neither an owner of this worker nor an admin";
        let agent = self.require(self.rights.may_manage(worker), Role::Admin, lack)?;
        Ok(Keeper { agent, worker: worker.to_owned() })
    }

    pub fn admin(&self) -> Result<Admin, Error> {
        let lack = "is not in `server.sign_in.admins`";
        Ok(Admin { agent: self.require(self.rights.is_admin(), Role::Admin, lack)? })
    }

    /// A refusal says that a token needs the role `needed`, or what an account would `lack`.
    fn require(&self, is_allowed: bool, needed: Role, lack: &str) -> Result<Agent, Error> {
        let unknown = |why: &str| Err(Error::Unauthorized(why.to_owned()));
        match (&self.identity, self.rights.role()) {
            (Identity::Missing, _) => {
                unknown("This needs a sign-in, or the header `Authorization: Bearer TOKEN`.")
            }
            (Identity::UnknownToken, _) => unknown("The token is unknown."),
            (Identity::EndedSession, _) => unknown("The session has ended. Sign in again."),
            (Identity::Known(actor), _) if is_allowed => {
                Ok(Agent { actor: actor.clone(), via: self.via })
            }
            (Identity::Known(Actor::Token(name)), Some(role)) => Err(Error::Forbidden(format!(
                "The token `{name}` has the role {role}, and this needs {needed}."
            ))),
            (Identity::Known(login), _) if self.is_in_doubt && needed != Role::Admin => {
                Err(Error::Unreachable(format!(
                    "The forge does not say whether `{login}` has write access. Try again in a minute, or use a token."
                )))
            }
            (Identity::Known(login), _) => {
                Err(Error::Forbidden(format!("The account `{login}` {lack}.")))
            }
        }
    }
}

impl Operator {
    /// Each action calls this as soon as it knows the repository concerned.
    pub(super) fn check(&self, repository: Option<&RepositoryName>) -> Result<(), Error> {
        match repository {
            _ if self.rights.may_operate(repository) => Ok(()),
            Some(name) => Err(Error::Forbidden(format!(
                "The account `{self}` is not known to have write access to the repository `{name}`."
            ))),
            None => Err(Error::Forbidden(
                "The builder has no repository, so this needs an admin or an operator's token."
                    .into(),
            )),
        }
    }
}

impl Admin {
    /// Whoever can send the coordinator a signal.
    pub fn of_the_host() -> Self {
        Self { agent: Agent { actor: Actor::Host, via: Via::Signal } }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.agent.actor.fmt(f)
    }
}
