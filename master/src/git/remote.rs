//! Where a mirror is fetched from, and how git signs in there.

use tokio::process::Command;
use url::Origin;

/// Answers git's request for a password from the environment, and stores nothing. Both forges ignore the user's name
/// for any token but an App's.
const HELPER: &str = r#"!f() { if [ "$1" = get ]; then printf 'username=x-access-token\npassword=%s\n' "$BUILDWRIGHT_FORGE_TOKEN"; fi; }; f"#;

pub struct Remote {
    pub url: String,
    pub sign_in: SignIn,
}

pub enum SignIn {
    /// With whatever git has been set up to use.
    UsersOwn,
    Token {
        origin: Origin,
        token: String,
    },
    /// Why there is no token. A public repository can be fetched all the same.
    Failed(String),
}

impl Remote {
    /// A credential helper, since git would take an extra header along to wherever it is redirected.
    pub(super) fn sign_in(&self, git: &mut Command) {
        if let SignIn::Token { origin, token } = &self.sign_in {
            let key = format!("credential.{}.helper", origin.ascii_serialization());
            // The empty value drops the user's helpers, which would be told to store the token.
            git.args(["-c", &format!("{key}="), "-c", &format!("{key}={HELPER}")]);
            git.env("BUILDWRIGHT_FORGE_TOKEN", token);
        }
    }

    /// Words a failed fetch, with no token in it.
    pub(super) fn explain(&self, said: &str) -> String {
        match &self.sign_in {
            SignIn::UsersOwn => said.to_owned(),
            SignIn::Token { token, .. } => said.replace(token, "***"),
            SignIn::Failed(why) => format!("{said} (it had no token, as {why})"),
        }
    }
}
