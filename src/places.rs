//! Checks the arguments that say where an installation is. No message quotes one, as a URL may hold a password.

use std::path::Path;

use crate::Usage;

/// Absent for SQLite. An environment file's `NAME=` means that too.
pub fn database(given: Option<String>) -> Result<Option<String>, Usage> {
    match given.filter(|url| !url.is_empty()) {
        Some(url) if !url.starts_with("postgres://") && !url.starts_with("postgresql://") => Err(Usage(
            "--database takes a postgres:// or postgresql:// URL, as does BUILDWRIGHT_DATABASE; leave both out for \
             SQLite"
                .into(),
        )),
        url => Ok(url),
    }
}

/// A URL is a valid path, and would quietly make a folder such as `./s3:`.
pub fn check_folder(argument: &str, path: &Path) -> Result<(), Usage> {
    let text = path.to_string_lossy();
    match text.split_once("://") {
        Some((scheme, _)) if !scheme.contains('/') => {
            Err(Usage(format!("{argument} takes a folder on this machine, and not a URL")))
        }
        _ => Ok(()),
    }
}
