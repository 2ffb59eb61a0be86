//! Which workers may run a pull request.

use super::{Candidate, Credit};
use crate::config::{Builder, Config};
use crate::pull::Trust;

/// Whether some worker admits commits of this trust and, as far as its entry tells, is meant for the builder.
pub fn takes_pull_requests(config: &Config, builder: &Builder, trust: Trust) -> bool {
    let (capabilities, warm) = Default::default();
    let mut admitting =
        config.workers.iter().filter(|(_, entry)| entry.pull_requests.admits(trust));
    admitting.any(|(name, entry)| {
        let never_seen = Candidate {
            name,
            entry,
            facts: None,
            absence: None,
            capabilities: &capabilities,
            warm: &warm,
            occupants: Vec::new(),
            credit: Credit::default(),
        };
        never_seen.is_meant_for(builder)
    })
}

/// Whether an approval is all that stands between such a commit and a worker.
pub fn awaits_approval(config: &Config, builder: &Builder, trust: Trust) -> bool {
    !takes_pull_requests(config, builder, trust)
        && takes_pull_requests(config, builder, Trust::Approved)
}

/// Whether no worker's entry would take a pull request's commit of this trust, even with an approval.
pub fn is_shut_out(config: &Config, builder: &Builder, trust: Trust) -> bool {
    !takes_pull_requests(config, builder, trust.clamp(Trust::Approved, Trust::Trusted))
}
