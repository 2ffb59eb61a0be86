//! Plain text for mail and chat. Strangers' text is kept to one line or indented, so it cannot pass for ours.

mod incident;
mod stale_tree;
mod trouble;
mod worker;

use diagnose::plain;

pub use self::incident::{culprit_notice, incident_notice};
pub use self::stale_tree::create_stale_tree_notice;
pub use self::trouble::trouble_notice;
pub use self::worker::worker_notice;

const SUBJECT: &str = "[Buildwright]";

/// Those of a worker's or a builder's `owners` that get mail. The others are logins.
pub fn addresses(owners: &[String]) -> impl Iterator<Item = &str> {
    let owners = owners.iter().map(|owner| owner.trim());
    owners.filter(|owner| owner.contains('@') && !owner.starts_with('@'))
}

fn indented(text: &str) -> String {
    let text = plain(text);
    let lines = text.trim_matches('\n').lines();
    Vec::from_iter(lines.map(|line| format!("    {line}").trim_end().to_owned())).join("\n")
}

fn body(paragraphs: Vec<String>) -> String {
    paragraphs.join("\n\n") + "\n"
}
