//! Commits' whole messages.

use anyhow::Result;
use domain::buildbot::Message;
use protocol::CommitHash;

use super::History;

/// In bytes.
const LONGEST_NAME: usize = 500;
const LONGEST_MESSAGE: usize = 16_000;

impl History {
    pub fn messages(&self, commits: &[CommitHash]) -> Result<Vec<Message>> {
        let text = |bytes: &[u8], most: usize| {
            String::from_utf8_lossy(&bytes[..bytes.len().min(most)]).trim().to_owned()
        };
        let message = |hash| {
            let commit = self.commit(hash)?;
            let committer = text(commit.committer().name_bytes(), LONGEST_NAME);
            Ok(Message { committer, text: text(commit.message_bytes(), LONGEST_MESSAGE) })
        };
        commits.iter().map(message).collect()
    }
}
