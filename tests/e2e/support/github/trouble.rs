//! What goes wrong with the fake GitHub.

use std::time::Duration;

use super::{GitHub, RateLimit};

impl GitHub {
    /// While it lasts, every request to the API gets a 503 and a page of HTML.
    pub fn set_outage(&self, outage: bool) {
        self.change(|state| state.outage = outage);
    }

    /// The next write takes effect, and is answered with a 502.
    pub fn lose_next_reply(&self) {
        self.change(|state| state.lose_reply_to = Some(String::new()));
    }

    /// The same for the next write of a comment.
    pub fn lose_next_reply_to_a_comment(&self) {
        self.change(|state| state.lose_reply_to = Some("comment".to_owned()));
    }

    /// Waits for a request that creates a comment. It takes effect after `time`, whether or not its sender is there.
    pub async fn delay_next_comment(&self, time: Duration) {
        self.change(|state| state.delay = Some(time));
        self.until(|github| github.state.borrow().delay.is_none().then_some(())).await;
    }

    pub fn rate_limit(&self, kind: RateLimit, time: Duration) {
        self.change(|state| state.limit(kind, time));
    }

    /// Those that the App has been given so far.
    pub fn expire_installation_tokens(&self) {
        self.change(|state| {
            state.installation_tokens.values_mut().for_each(|end| *end = <_>::default())
        });
    }
}
