//! The coordinator's mirror, which serves a repository that is private, out of reach, or has lost the commit.

use std::env;

use crate::process::Invocation;
use crate::transfer::{Client, Setback};

/// Only the git that talks to the coordinator has it. Anybody on the host can read a command line.
const HEADER_VARIABLE: &str = "BUILDWRIGHT_GIT_AUTHORIZATION";

/// Git is to trust the authorities that the worker does.
const AUTHORITIES: [(&str, &str); 2] =
    [("SSL_CERT_FILE", "GIT_SSL_CAINFO"), ("SSL_CERT_DIR", "GIT_SSL_CAPATH")];

#[derive(Clone)]
pub struct Fallback<'a> {
    client: &'a Client,
    pub url: String,
}

impl<'a> Fallback<'a> {
    pub fn new(client: &'a Client, repository: &str) -> Self {
        Self { client, url: client.mirror_url(repository) }
    }

    pub async fn probe(&self) -> Result<(), Setback> {
        self.client.probe_mirror(&self.url).await
    }

    /// Gives a git command the worker's token, for this address alone.
    pub fn authorize(&self, git: &mut Invocation) {
        let url = &self.url;
        let options = [
            format!("--config-env=http.{url}.extraHeader={HEADER_VARIABLE}"),
            // A redirect would take the token elsewhere, and so would a proxy that the WebSocket does not use.
            "-c".into(),
            format!("http.{url}.followRedirects=false"),
            "-c".into(),
            format!("http.{url}.proxy="),
            "-c".into(),
            "credential.helper=".into(),
        ];
        git.args.splice(..0, options.map(Into::into));
        git.set(HEADER_VARIABLE, format!("Authorization: Bearer {}", self.client.token()));
        git.set("GIT_TRACE_REDACT", "1");
        for (ours, gits) in AUTHORITIES {
            if let Some(place) = env::var_os(ours) {
                git.set(gits, place);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_is_in_no_argument() {
        let coordinator = "https://user:password@example.org/ci/".parse().unwrap();
        let client = Client::new(&coordinator, "w", "s3cret");
        let (fallback, mut git) =
            (Fallback::new(&client, "llvm"), Invocation::new("git", ".".as_ref()));

        fallback.authorize(&mut git);

        assert_eq!(fallback.url, "https://example.org/ci/api/v1/workers/w/repositories/llvm");
        assert!(!format!("{:?}", git.args).contains("s3cret"));
        assert_eq!(git.get(HEADER_VARIABLE).unwrap(), "Authorization: Bearer s3cret");
    }
}
