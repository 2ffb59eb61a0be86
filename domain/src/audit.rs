//! The audit trail: who did what.

use serde::Serialize;
use utoipa::ToSchema;

use crate::access::Actor;
use crate::command::Command;

/// Who acts, and by which way they came in.
#[derive(Clone, Debug)]
pub struct Agent {
    pub actor: Actor,
    pub via: Via,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::EnumString,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Via {
    #[default]
    Page,
    Api,
    Signal,
    Comment,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Start,
    Retry,
    Cancel,
    Try,
    Approve,
    Correct,
    Pause,
    Resume,
    Clean,
    Reload,
    SignIn,
    SignOut,
    /// A comment's commands, where they were refused.
    Command,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Deed {
    /// An [`Actor::label`].
    pub actor: String,
    pub via: Via,
    pub action: Action,
    /// The path of its page, such as `builds/7`.
    pub target: Option<String>,
    pub detail: Option<String>,
    /// Why it did not take effect.
    pub refusal: Option<String>,
}

impl Agent {
    pub fn did(&self, action: Action) -> Deed {
        let (actor, via) = (self.actor.label(), self.via);
        Deed { actor, via, action, target: None, detail: None, refusal: None }
    }

    pub fn commanded(&self, command: &Command) -> Deed {
        match command {
            Command::Retry => self.did(Action::Retry),
            Command::Cancel => self.did(Action::Cancel),
            Command::Try(builder) => self.did(Action::Try).with(builder),
            Command::Approve(commit) => self.did(Action::Approve).with(commit),
        }
    }
}

impl Deed {
    /// Characters kept of a detail or a refusal, which may quote a stranger.
    const LONGEST: usize = 500;

    pub fn on(self, target: String) -> Self {
        Self { target: Some(target), ..self }
    }

    pub fn with(self, detail: impl ToString) -> Self {
        Self { detail: Some(Self::cut(&detail.to_string())), ..self }
    }

    pub fn refused(self, why: Option<&str>) -> Self {
        Self { refusal: why.map(Self::cut), ..self }
    }

    fn cut(text: &str) -> String {
        text.chars().take(Self::LONGEST).collect()
    }
}
