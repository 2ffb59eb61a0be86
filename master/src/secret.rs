//! Reads the secrets that a configuration only points to.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::{env, io};

use domain::config::{Config, Secret};
use tokio::fs::File;
use tokio::io::AsyncReadExt;
use tokio::sync::watch;

/// Far more than any token or key.
const LONGEST: u64 = 64_000;
/// Those that hold secrets which the configuration does not name.
const OWN_VARIABLES: [&str; 5] = [
    "BUILDWRIGHT_DATABASE",
    "BUILDWRIGHT_TOKEN",
    "BUILDWRIGHT_WORKER_TOKEN",
    "PGPASSWORD",
    "PGSSLKEY",
];

#[derive(Debug, thiserror::Error)]
#[error("{} {problem}", describe(.secret))]
pub struct SecretError {
    secret: Secret,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("is not set for the coordinator")]
    Unset,
    #[error("is empty")]
    Empty,
    #[error("is longer than {LONGEST} bytes")]
    TooLong,
    #[error("is not UTF-8 text")]
    NotText,
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
}

/// The secret as it is now, without the white space and the byte order mark that editors add.
pub async fn read(secret: &Secret) -> Result<String, SecretError> {
    let text = match secret {
        Secret::Env(name) => read_variable(name),
        Secret::File(path) => read_file(path).await,
    };
    let trimmed = text.and_then(|text| match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(Problem::Empty),
        trimmed => Ok(trimmed.to_owned()),
    });
    trimmed.map_err(|problem| SecretError { secret: secret.clone(), problem })
}

/// Warns of the secrets of each new configuration that cannot be read, since their first use may be days away.
pub(crate) async fn watch(mut configs: watch::Receiver<Arc<Config>>) {
    configs.mark_changed();
    while configs.changed().await.is_ok() {
        let config = configs.borrow_and_update().clone();
        for secret in BTreeSet::from_iter(config.secrets()) {
            if let Err(error) = read(secret).await {
                tracing::warn!("a secret is missing: {error}");
            }
        }
    }
}

/// The coordinator's variables that neither `launch` commands nor the local worker's steps may inherit.
pub fn variables(config: &Config) -> impl Iterator<Item = String> {
    config.secrets().filter_map(Secret::variable).cloned().chain(OWN_VARIABLES.map(str::to_owned))
}

/// Where the secret is kept, for a sentence.
pub fn describe(secret: &Secret) -> String {
    match secret {
        Secret::Env(name) => format!("the environment variable {name}"),
        Secret::File(path) => format!("the file {}", path.display()),
    }
}

fn read_variable(name: &str) -> Result<String, Problem> {
    env::var_os(name).ok_or(Problem::Unset)?.into_string().map_err(|_| Problem::NotText)
}

async fn read_file(path: &Path) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    File::open(path).await?.take(LONGEST + 1).read_to_end(&mut bytes).await?;
    if bytes.len() as u64 > LONGEST {
        return Err(Problem::TooLong);
    }
    String::from_utf8(bytes).map_err(|_| Problem::NotText)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read_saved(bytes: &[u8]) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let secret = read(&Secret::File(file.path().to_owned())).await;
        secret.map_err(|error| error.to_string().replace(file.path().to_str().unwrap(), "F"))
    }

    #[tokio::test]
    async fn a_file_reads_the_same_however_it_was_saved() {
        for saved in ["s3cret", "s3cret\n", "\u{feff}s3cret\r\n\r\n", "\n s3cret "] {
            assert_eq!(read_saved(saved.as_bytes()).await.unwrap(), "s3cret");
        }
    }

    #[tokio::test]
    async fn a_secret_that_cannot_be_used_is_named_with_the_reason() {
        assert_eq!(read_saved(b"\n").await.unwrap_err(), "the file F is empty");
        assert_eq!(read_saved(b"\xff\xfes\0").await.unwrap_err(), "the file F is not UTF-8 text");
        let endless = read_saved(&[b'x'; 100_000]).await.unwrap_err();
        assert_eq!(endless, "the file F is longer than 64000 bytes");
        let unset = read(&Secret::Env("NO_SUCH_SECRET".to_owned())).await.unwrap_err().to_string();
        assert_eq!(unset, "the environment variable NO_SUCH_SECRET is not set for the coordinator");
    }
}
