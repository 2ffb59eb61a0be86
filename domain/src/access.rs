//! Who may read, and who may do what.

use std::fmt;

use crate::config::{Config, Readers, Role};
use crate::name::{RepositoryName, WorkerName};

/// Somebody who has proved who they are. It displays as the bare name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Actor {
    /// By its name in `tokens`.
    Token(String),
    /// An account on a forge.
    Login(String),
    /// Whoever can send the coordinator a signal.
    Host,
}

impl Actor {
    /// A name that no actor of another kind can have.
    pub fn label(&self) -> String {
        match self {
            Self::Token(name) => format!("token {name}"),
            Self::Login(login) => format!("@{login}"),
            Self::Host => self.to_string(),
        }
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(name) | Self::Login(name) => name.fmt(f),
            Self::Host => f.write_str("SIGHUP"),
        }
    }
}

/// The default is a stranger's: none.
#[derive(Clone, Debug, Default)]
pub struct Rights {
    /// What holds everywhere.
    role: Option<Role>,
    /// Where write access makes them an operator.
    repositories: Vec<RepositoryName>,
    /// The workers that they own.
    workers: Vec<WorkerName>,
}

impl Rights {
    pub fn of_role(role: Role) -> Self {
        Self { role: Some(role), ..Self::default() }
    }

    /// `repositories` are those of [`on_sign_in_forge`] that the account may write to.
    pub fn of_login(config: &Config, login: &str, repositories: Vec<RepositoryName>) -> Self {
        let Some(sign_in) = &config.server.sign_in else { return Self::default() };
        let is_them = |name: &str| name.eq_ignore_ascii_case(login);
        let owns = |owner: &String| owner.strip_prefix('@').is_some_and(is_them);
        let owned = config.workers.iter().filter(|(_, entry)| entry.owners.iter().any(owns));
        let workers: Vec<_> = owned.map(|(name, _)| name.clone()).collect();
        // An account alone is not enough, since on a public forge anybody can have one.
        let reads = sign_in.admits_anybody
            || sign_in.viewers.iter().any(|name| is_them(name))
            || repositories.contains(&sign_in.repository)
            || !workers.is_empty();
        let is_admin = sign_in.admins.iter().any(|name| is_them(name));
        let role = is_admin.then_some(Role::Admin).or(reads.then_some(Role::Viewer));
        Self { role, repositories, workers }
    }

    pub fn role(&self) -> Option<Role> {
        self.role
    }

    pub fn may_read(&self, readers: Readers) -> bool {
        readers == Readers::Public || self.role.is_some()
    }

    pub fn operates_somewhere(&self) -> bool {
        self.role >= Some(Role::Operator) || !self.repositories.is_empty()
    }

    /// No write access reaches a builder that has no repository.
    pub fn may_operate(&self, repository: Option<&RepositoryName>) -> bool {
        self.role >= Some(Role::Operator)
            || repository.is_some_and(|name| self.repositories.contains(name))
    }

    pub fn may_manage(&self, worker: &str) -> bool {
        self.is_admin() || self.workers.iter().any(|name| name.as_str() == worker)
    }

    pub fn is_admin(&self) -> bool {
        self.role == Some(Role::Admin)
    }
}

/// The repositories on the forge that people sign in with. On any other, the same login may be somebody else's.
pub fn on_sign_in_forge(config: &Config) -> Vec<&RepositoryName> {
    let api = |name: &RepositoryName| Some(&config.repositories.get(name)?.forge.as_ref()?.api_url);
    let wanted = config.server.sign_in.as_ref().and_then(|sign_in| api(&sign_in.repository));
    config.repositories.keys().filter(|name| wanted.is_some() && api(name) == wanted).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(viewers: &str) -> Config {
        let github = "kind: github, token: {env: T}";
        let yaml = format!(
            "server:
               sign_in: {{repository: a, client_id: c, client_secret: {{env: S}}, admins: '@Root', viewers: {viewers}}}
             repositories:
               a: {{url: a, forge: {{repo: o/a, {github}}}}}
               b: {{url: b, forge: {{repo: o/b, {github}}}}}
               elsewhere: {{url: e, forge: {{repo: o/a, {github}, api_url: 'https://example.org/api/v3'}}}}
               plain: {{url: p}}
             workers:
               gpu: {{token_sha256: '{}', owners: ['@Lab', bare, mail@example.org]}}
             builders: {{}}",
            "1".repeat(64)
        );
        crate::config::from_text(&yaml.replace("\n             ", "\n")).unwrap()
    }

    fn rights(config: &Config, login: &str, writes: &[&str]) -> Rights {
        Rights::of_login(config, login, writes.iter().map(|name| name.parse().unwrap()).collect())
    }

    #[test]
    fn an_account_alone_reads_nothing_private_unless_the_file_says_so() {
        let (named, open) = (config("auditor"), config("'*'"));
        let reads = |login, writes| rights(&named, login, writes).may_read(Readers::SignedIn);
        assert!(reads("root", &[]) && reads("AUDITOR", &[]) && reads("lab", &[]));
        assert!(reads("writer", &["a"]));
        assert!(!reads("writer", &["b"]) && !reads("stranger", &[]) && !reads("bare", &[]));

        let stranger = rights(&open, "stranger", &[]);
        assert!(stranger.may_read(Readers::SignedIn) && !stranger.operates_somewhere());
    }

    #[test]
    fn write_access_and_ownership_reach_no_further_than_their_own_subject() {
        let config = config("auditor");
        let [a, b] = ["a", "b"].map(|name| name.parse::<RepositoryName>().unwrap());
        assert_eq!(on_sign_in_forge(&config), [&a, &b]);

        let writer = rights(&config, "writer", &["a"]);
        assert!(writer.may_operate(Some(&a)) && !writer.may_operate(Some(&b)));
        assert!(!writer.may_operate(None) && !writer.may_manage("gpu"));
        let owner = rights(&config, "LAB", &[]);
        assert!(owner.may_manage("gpu") && !owner.may_manage("cpu") && !owner.operates_somewhere());
        let admin = rights(&config, "root", &[]);
        assert!(admin.may_operate(None) && admin.may_manage("cpu"));
    }
}
