//! Resolves and checks `server.read` and `server.sign_in`.

use indexmap::IndexMap;

use crate::config::mistake::Mistake;
use crate::config::node::Span;
use crate::config::read::{At, Reader};
use crate::config::{Readers, Repository, SignIn, keys};
use crate::name::RepositoryName;

const ANYBODY: &str = "*";

type Repositories = IndexMap<RepositoryName, Repository>;

pub fn readers(key: At<Readers>, has_way_in: bool, reader: &mut Reader) -> Readers {
    if key.value == Readers::SignedIn && !has_way_in && reader.reported() == 0 {
        let mistake = Mistake::new(key.at, "nobody could sign in, so nobody could read");
        reader.report(mistake.help("add `server.sign_in`, or an entry in `tokens`"));
    }
    key.value
}

pub fn sign_in(
    At { at, value: keys }: At<keys::SignIn>,
    repositories: &Repositories,
    reader: &mut Reader,
) -> Option<SignIn> {
    let repository = repository(at, keys.repository, repositories, reader);
    let (anybody, viewers): (Vec<_>, Vec<_>) =
        keys.viewers.into_iter().partition(|name| name.value == ANYBODY);
    let (admins, viewers) = (logins(keys.admins, reader), logins(viewers, reader));
    Some(SignIn {
        repository: repository?,
        client_id: keys.client_id.trim().to_owned(),
        client_secret: keys.client_secret.0,
        admins,
        viewers,
        admits_anybody: !anybody.is_empty(),
    })
}

fn repository(
    at: Span,
    named: Option<At<String>>,
    repositories: &Repositories,
    reader: &mut Reader,
) -> Option<RepositoryName> {
    // A forge that seems to be missing may only have been dropped as a mistake.
    if reader.reported() > 0 {
        return None;
    }
    let with_forge = repositories.iter().filter(|(_, repository)| repository.forge.is_some());
    let names: Vec<_> = with_forge.map(|(name, _)| name.as_str()).collect();
    match (named, names.as_slice()) {
        (_, []) => reader.refuse(
            Mistake::new(at, "`sign_in` needs a repository with a `forge`")
                .help("without one, leave `sign_in` out: people sign in with one of `tokens`"),
        ),
        (None, [only]) => only.parse().ok(),
        (None, [first, ..]) => reader.refuse(
            Mistake::new(at, "several repositories have a forge, so `sign_in` must name one")
                .help(format!("try `repository: {first}`")),
        ),
        (Some(name), _) if names.contains(&name.value.as_str()) => name.value.parse().ok(),
        (Some(name), _) => {
            reader.unknown(name.at, "repository with a forge", &name.value, names.iter().copied())
        }
    }
}

fn logins(names: Vec<At<String>>, reader: &mut Reader) -> Vec<String> {
    let login = |At { at, value }: At<String>| {
        let login = value.strip_prefix('@').unwrap_or(&value);
        let is_plain = |next: char| next.is_ascii_alphanumeric() || "._-".contains(next);
        if login.is_empty() || !login.chars().all(is_plain) {
            let mistake = Mistake::new(at, format!("`{value}` is not a login"));
            return reader.refuse(mistake.help("name one account on the forge, as \"@login\""));
        }
        Some(login.to_owned())
    };
    names.into_iter().filter_map(login).collect()
}

#[cfg(test)]
mod tests {
    use crate::config::{self, Secret};

    const FORGE: &str = "{url: u, forge: {kind: github, repo: o/r, token: {env: T}}}";
    const CLIENT: &str = "client_id: c, client_secret: {env: S}";

    fn file(server: &str, repositories: &str) -> String {
        format!("server: {{{server}}}\nrepositories: {{{repositories}}}\nbuilders: {{}}")
    }

    #[test]
    fn the_only_forge_is_implied_and_the_client_secret_is_kept_from_steps() {
        let server = format!("sign_in: {{{CLIENT}, admins: ['@a', b]}}");
        let config = config::from_text(&file(&server, &format!("x: {{url: u}}, y: {FORGE}")));
        let config = config.unwrap();
        assert!(config.secrets().any(|secret| *secret == Secret::Env("S".to_owned())));
        let sign_in = config.server.sign_in.unwrap();
        assert_eq!(sign_in.repository.as_str(), "y");
        assert_eq!(sign_in.admins, ["a", "b"]);
    }

    #[test]
    fn a_mistake_in_the_sign_in_settings_is_named() {
        let (one, two) = (format!("main: {FORGE}"), format!("a: {FORGE}, b: {FORGE}"));
        let with = |keys: &str| format!("sign_in: {{{CLIENT}, {keys}}}");
        for (server, repositories, said) in [
            ("read: signed_in".to_owned(), &*one, "nobody could sign in"),
            (with(""), "a: {url: u}", "needs a repository with a `forge`"),
            (with(""), &two, "must name one"),
            (with("repository: mian"), &one, "`main`"),
            (with("admins: '*'"), &one, "`*` is not a login"),
            (with("viewers: a@example.org"), &one, "is not a login"),
            (with("admins: '@acme/team'"), &one, "is not a login"),
        ] {
            let error = config::from_text(&file(&server, repositories)).unwrap_err().to_string();
            assert!(error.contains(said), "{server}: {error}");
        }
    }
}
