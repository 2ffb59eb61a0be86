//! A repository's address, with its credentials kept apart.

use std::path::Path;

use url::{Position, Url};

#[derive(Clone, Debug, Default)]
pub struct Remote {
    /// Without credentials: fit for logs, and for a checkout's configuration.
    pub url: String,
    /// A git setting that puts the credentials back, for every repository on that host.
    pub credentials: Option<String>,
    /// How the credentials may appear in what git prints.
    secrets: Vec<String>,
    pub is_local: bool,
}

impl Remote {
    pub fn new(address: &str) -> Self {
        // Git's rule: a colon before the first slash means a host.
        let before_slash = address.split('/').next().unwrap_or_default();
        if Path::new(address).is_absolute() || !before_slash.contains(':') {
            let path = std::path::absolute(address).unwrap_or_else(|_| address.into());
            return Self { url: path.display().to_string(), is_local: true, ..Self::default() };
        }
        match Url::parse(address) {
            Ok(url) if has_secret(&url) => Self::with_credentials(&url),
            _ => {
                let is_local = address.starts_with("file://");
                Self { url: address.to_owned(), is_local, ..Self::default() }
            }
        }
    }

    fn with_credentials(url: &Url) -> Self {
        let (scheme, host) = (url.scheme(), &url[Position::BeforeHost..Position::BeforePath]);
        let user_info = &url[Position::BeforeUsername..Position::BeforeHost];
        Self {
            url: format!("{scheme}://{}", &url[Position::BeforeHost..]),
            credentials: Some(format!(
                "url.{scheme}://{user_info}{host}/.insteadOf={scheme}://{host}/"
            )),
            secrets: vec![format!("//{user_info}"), format!("//{}@", url.username())],
            is_local: false,
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "//"))
    }
}

/// Over HTTP a token often stands in the place of the user's name.
fn has_secret(url: &Url) -> bool {
    url.password().is_some() || (url.scheme().starts_with("http") && !url.username().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_kept_out_of_the_address_and_of_messages() {
        let remote = Remote::new("https://bot:s=cret@example.org:8443/a/b.git");

        assert_eq!(remote.url, "https://example.org:8443/a/b.git");
        assert_eq!(
            remote.credentials.as_deref().unwrap(),
            "url.https://bot:s%3Dcret@example.org:8443/.insteadOf=https://example.org:8443/"
        );
        assert_eq!(remote.scrub("for 'https://bot@example.org'"), "for 'https://example.org'");
        assert_eq!(Remote::new("https://token@example.org/a").url, "https://example.org/a");
    }

    #[test]
    fn only_paths_and_file_addresses_are_local() {
        for local in ["/srv/a.git", "../a", "./a:b", "file:///srv/a", "--upload-pack=x"] {
            let remote = Remote::new(local);
            assert!(remote.is_local && !remote.url.starts_with('-'), "{local}");
        }
        for distant in ["git@example.org:a/b", "ssh://git@example.org/a", "https://example.org/a"] {
            let remote = Remote::new(distant);
            assert_eq!((remote.is_local, remote.url.as_str()), (false, distant));
        }
    }
}
