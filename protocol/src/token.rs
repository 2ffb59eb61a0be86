//! Tokens are only ever stored as their hash, so a configuration can be public.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};

/// How a launched worker's token starts. It is good for one build, and a refusal of it is final.
pub const ONE_TIME_TOKEN: &str = "bw-once-";

/// A token's SHA-256. Comparing two needs no constant time: timing reveals only the hash, which is public.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenHash([u8; 32]);

#[derive(Debug, thiserror::Error)]
#[error("a token's SHA-256 is 64 hexadecimal digits")]
pub struct NotATokenHash;

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

impl FromStr for TokenHash {
    type Err = NotATokenHash;

    fn from_str(text: &str) -> Result<Self, NotATokenHash> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| NotATokenHash)
    }
}

impl fmt::Display for TokenHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_what_sha256sum_prints_in_either_case() {
        let printed = "2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae";
        assert_eq!(TokenHash::of("foo").to_string(), printed);
        assert_eq!(printed.to_uppercase().parse::<TokenHash>().unwrap(), TokenHash::of("foo"));
        assert!("2c26b4".parse::<TokenHash>().is_err());
    }
}
