//! Addresses that take a query.

use domain::name::RepositoryName;
use master::views::Hit;
use protocol::CommitHash;
use url::form_urlencoded::Serializer;

use crate::pages::Frame;

pub fn console(
    frame: &Frame,
    repository: &RepositoryName,
    branch: &str,
    from: &CommitHash,
) -> String {
    let query = [("repository", repository.as_str()), ("branch", branch), ("from", from.as_str())];
    page(frame, "console", query)
}

pub fn hit(frame: &Frame, hit: &Hit) -> String {
    match hit {
        Hit::PullRequest { repository, number, .. } => frame.pull(repository, number),
        Hit::Commit { repository, commit } => frame.commit(repository, &commit.hash),
        Hit::Build { id, .. } => frame.build(id),
        Hit::Builder { name } => frame.builder(name),
        Hit::Worker { name } => frame.worker(name),
        Hit::Test { name } => frame.test(name),
        Hit::Failure(found) => format!("{}?failure={}", frame.build(&found.build), found.position),
    }
}

/// Leaves out the empty values.
pub fn page<'a>(
    frame: &Frame,
    path: &str,
    query: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> String {
    let given = query.into_iter().filter(|(_, value)| !value.is_empty());
    let query = Serializer::new(String::new()).extend_pairs(given).finish();
    format!("{}{path}{}{query}", frame.root, if query.is_empty() { "" } else { "?" })
}
