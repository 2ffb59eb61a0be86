//! What people do on the fake GitHub. It holds no commits: a test pushes `refs/pull/N/head` to its own repository.

use super::state::now;
use super::{GitHub, PullRequest};

impl GitHub {
    pub fn open(&self, number: i64, author: &str, base: &str, head: &str) {
        self.add_pull_request(PullRequest::open(number, author, base, head));
    }

    pub fn open_draft(&self, number: i64, author: &str, base: &str, head: &str) {
        let pull = PullRequest::open(number, author, base, head);
        self.add_pull_request(PullRequest { is_draft: true, ..pull });
    }

    /// Pull request `number`, which may never have been seen open, was merged into `branch` as `commit`.
    pub fn merged(&self, number: i64, commit: &str, branch: &str) {
        let mut merged = PullRequest::merged(number, commit, branch);
        if let Some(open) = self.change(|state| state.pull_requests.remove(&number)) {
            merged = PullRequest { author: open.author, head: open.head, ..merged };
        }
        self.add_pull_request(merged);
    }

    pub fn add_pull_request(&self, pull: PullRequest) {
        self.change(|state| state.pull_requests.insert(pull.number, pull));
    }

    pub fn push(&self, number: i64, head: &str) {
        self.update(number, |pull| pull.head = head.to_owned());
    }

    pub fn retarget(&self, number: i64, base: &str) {
        self.update(number, |pull| pull.branch = base.to_owned());
    }

    pub fn add_to_stack(&self, number: i64, stack_base: &str) {
        self.update(number, |pull| pull.stack_base = Some(stack_base.to_owned()));
    }

    pub fn mark_ready(&self, number: i64) {
        self.update(number, |pull| pull.is_draft = false);
    }

    pub fn close(&self, number: i64) {
        self.update(number, |pull| pull.is_open = false);
    }

    pub fn reopen(&self, number: i64) {
        self.update(number, |pull| pull.is_open = true);
    }

    /// Gives the comment's id. A number that no pull request has is an issue's.
    pub fn comment(&self, number: i64, author: &str, body: &str) -> i64 {
        self.change(|state| state.add_comment(number, author, body).id)
    }

    pub fn stranger_comments(&self, number: i64, body: &str) {
        self.comment(number, "stranger", body);
    }

    pub fn edit_comment(&self, id: i64, body: &str) {
        self.change(|state| state.edit_comment(id, body).unwrap());
    }

    pub fn delete_comment(&self, id: i64) {
        self.change(|state| state.comments.retain(|comment| comment.id != id));
    }

    /// Everybody else may read.
    pub fn give_write_access(&self, login: &str) {
        self.change(|state| state.writers.push(login.to_owned()));
    }

    pub fn take_write_access(&self, login: &str) {
        self.change(|state| state.writers.retain(|writer| writer != login));
    }

    pub fn lock(&self, number: i64) {
        self.change(|state| state.locked.push(number));
    }

    /// Its old name redirects from now on.
    pub fn rename_repository(&self, to: &str) {
        self.change(|state| state.repo = to.to_owned());
    }

    fn update(&self, number: i64, update: impl FnOnce(&mut PullRequest)) {
        self.change(|state| {
            let pull = state.pull_requests.get_mut(&number).unwrap();
            update(pull);
            pull.updated_at = now();
        });
    }
}
