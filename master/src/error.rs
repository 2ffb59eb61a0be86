//! Why an action or a view was not served.

/// Each holds a sentence for whoever asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The token or the session is missing or unknown.
    #[error("{0}")]
    Unauthorized(String),
    /// Its role is too low.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    /// `server.keep` has pruned it.
    #[error("{0}")]
    Gone(String),
    /// The request can never work as it stands.
    #[error("{0}")]
    Invalid(String),
    /// The request does not fit the present state.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    QueueFull(String),
    #[error("{0}")]
    TooOften(String),
    /// A repository or its forge cannot be reached.
    #[error("{0}")]
    Unreachable(String),
    #[error("The coordinator cannot reach its database. Running builds go on; try again shortly.")]
    DatabaseAway,
    /// What holds the answer is away for now.
    #[error("{0}")]
    Unavailable(String),
    /// We failed. The cause is for the coordinator's log, and not for whoever asked.
    #[error(transparent)]
    Internal(anyhow::Error),
}

/// Marks an error that says nothing of the work that met it, which can be tried again when the database is back.
#[derive(Debug, thiserror::Error)]
#[error("the coordinator cannot reach its database")]
pub struct Away;

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        if error.is::<Away>() { Self::DatabaseAway } else { Self::Internal(error) }
    }
}

impl Error {
    pub(crate) fn no_build(id: protocol::BuildId) -> Self {
        Self::NotFound(format!("There is no build {id}."))
    }

    pub(crate) fn no_incident(id: domain::incident::IncidentId) -> Self {
        Self::NotFound(format!("There is no incident {id}."))
    }

    pub(crate) fn no_repository(name: &str) -> Self {
        Self::NotFound(format!("There is no repository `{name}`."))
    }

    pub(crate) fn no_worker(name: &str) -> Self {
        Self::NotFound(format!("There is no worker `{name}`."))
    }

    pub(crate) fn no_builder(name: &str) -> Self {
        Self::NotFound(format!("There is no builder `{name}`."))
    }
}
