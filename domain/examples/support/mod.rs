//! Stands in for the workers, the store and git in the `replay` and `simulation` programs. Every decision is `domain`'s.

pub mod branch;
pub mod builds;
pub mod fault;

use protocol::CommitHash;

/// Minutes since the history began.
pub type Time = f64;

/// History is linear, so a commit is its index.
pub fn to_hash(commit: usize) -> CommitHash {
    format!("{commit:040}").parse().expect("the text has 40 digits")
}

pub fn to_index(hash: &CommitHash) -> usize {
    hash.as_str().parse().expect("the hash was made from an index")
}
