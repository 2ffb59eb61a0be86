//! Webhooks. All that one can do is to bring a poll forward, so nothing in it is believed.

use std::borrow::Cow;
use std::collections::HashMap;

use bytes::Bytes;
use domain::config::ForgeKind;
use domain::name::RepositoryName;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use ring::hmac;
use serde::de::IgnoredAny;
use url::form_urlencoded;

use crate::{Coordinator, Error, secret};

/// In bytes. GitHub sends no larger event.
pub const LARGEST_HOOK: usize = 25 << 20;
const EVENTS: [&str; 6] =
    ["push", "create", "delete", "pull_request", "issue_comment", "merge_group"];

/// A delivery whose headers are in order, so that its body is worth reading.
pub struct Hook {
    repository: RepositoryName,
    kind: ForgeKind,
    secret: String,
    signature: Vec<u8>,
    is_form: bool,
    is_of_interest: bool,
}

impl Coordinator {
    pub async fn expect_hook(&self, repository: &str, headers: &HeaderMap) -> Result<Hook, Error> {
        let config = self.config();
        let Some((repository, entry)) = config.repositories.get_key_value(repository) else {
            return Err(Error::no_repository(repository));
        };
        let signer =
            entry.forge.as_ref().and_then(|it| Some((it.kind, it.webhook_secret.as_ref()?)));
        let Some((kind, secret)) = signer else {
            return Err(Error::Unauthorized(format!(
                "The repository `{repository}` has no forge.webhook_secret, so it takes no webhooks."
            )));
        };
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let giteas = |name| header(name).filter(|_| kind == ForgeKind::Gitea);
        let signature = giteas("x-gitea-signature")
            .or_else(|| header("x-hub-signature-256")?.strip_prefix("sha256="))
            .and_then(|digits| hex::decode(digits).ok())
            .filter(|signature| !signature.is_empty())
            .ok_or_else(|| {
                Error::Unauthorized(
                    "The webhook has no SHA-256 signature. Give it the secret.".into(),
                )
            })?;
        let event = giteas("x-gitea-event").or(header("x-github-event"));
        let media_type = header(CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
        Ok(Hook {
            repository: repository.clone(),
            kind,
            secret: secret::read(secret).await.map_err(anyhow::Error::from)?,
            signature,
            is_form: media_type.starts_with("application/x-www-form-urlencoded"),
            is_of_interest: event.is_some_and(|event| EVENTS.contains(&event)),
        })
    }

    /// Tells whether its event is one that we poll for.
    pub async fn take_hook(&self, hook: Hook, body: Bytes) -> Result<bool, Error> {
        let hook = crate::blocking(move || Ok(hook.check(&body).map(|()| hook))).await??;
        if hook.is_of_interest {
            let hints = self.wake.polls.of(&hook.repository);
            hints.git.raise();
            hints.forge.raise();
        }
        Ok(hook.is_of_interest)
    }
}

impl Hook {
    fn check(&self, body: &[u8]) -> Result<(), Error> {
        // GitHub signs a form as it sends it, and Gitea the JSON inside.
        let is_signed = match self.kind {
            ForgeKind::GitHub => self.signs(body),
            ForgeKind::Gitea => self.signs(&self.payload(body)),
        };
        if !is_signed {
            return Err(Error::Unauthorized(
                "The signature does not match. The webhook's secret must be forge.webhook_secret."
                    .into(),
            ));
        }
        serde_json::from_slice::<HashMap<String, IgnoredAny>>(&self.payload(body))
            .map(drop)
            .map_err(|error| Error::Invalid(format!("The payload is not a JSON object: {error}.")))
    }

    /// `curl -d` calls plain JSON a form too.
    fn payload<'a>(&self, body: &'a [u8]) -> Cow<'a, [u8]> {
        let field = || form_urlencoded::parse(body).find(|(name, _)| name == "payload");
        match self.is_form.then(field).flatten() {
            Some((_, json)) => json.into_owned().into_bytes().into(),
            None => body.into(),
        }
    }

    fn signs(&self, bytes: &[u8]) -> bool {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes());
        hmac::verify(&key, bytes, &self.signature).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn githubs_documented_signature_is_verified_and_no_part_of_it() {
        let digits = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let hook = |digits: &str| Hook {
            repository: "r".parse().unwrap(),
            kind: ForgeKind::GitHub,
            secret: "It's a Secret to Everybody".to_owned(),
            signature: hex::decode(digits).unwrap(),
            is_form: false,
            is_of_interest: true,
        };
        assert!(hook(digits).signs(b"Hello, World!"));
        assert!(!hook(digits).signs(b"Hello, World?"));
        assert!(!hook(&digits[..32]).signs(b"Hello, World!"));
    }
}
