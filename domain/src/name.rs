//! The names that a configuration gives to things.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const LONGEST: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error(
    "a name starts with a letter or digit, and has at most {LONGEST} letters, digits, `.`, `_`, `+` and `-`"
)]
pub struct NotAName;

/// A name is safe as it stands in a path, an address, a shell command and Markdown's code.
pub fn check(text: &str) -> Result<(), NotAName> {
    let valid = text.len() <= LONGEST
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|next| next.is_ascii_alphanumeric() || "._+-".contains(next));
    if valid { Ok(()) } else { Err(NotAName) }
}

macro_rules! name {
    ($name:ident) => {
        #[derive(
            Clone,
            Debug,
            PartialEq,
            Eq,
            PartialOrd,
            Ord,
            Hash,
            Serialize,
            Deserialize,
            utoipa::ToSchema,
        )]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = NotAName;

            fn from_str(text: &str) -> Result<Self, NotAName> {
                check(text).map(|()| Self(text.to_owned()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = NotAName;

            fn try_from(text: String) -> Result<Self, NotAName> {
                text.parse()
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name!(BuilderName);
name!(RepositoryName);
name!(WorkerName);

impl WorkerName {
    /// The worker of `serve --with-worker` and of `run`.
    pub fn local() -> Self {
        Self("local".to_owned())
    }
}
