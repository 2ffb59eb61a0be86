//! The secret in a browser's cookie, and the values that only its holder can know.

use protocol::TokenHash;
use ring::hmac;

use crate::{Error, random};

const BYTES: usize = 32;

#[derive(Clone)]
pub struct BrowserKey([u8; BYTES]);

impl BrowserKey {
    pub fn random() -> Result<Self, Error> {
        Ok(Self(random::bytes()?))
    }

    pub fn from_cookie(value: &str) -> Option<Self> {
        hex::FromHex::from_hex(value).ok().map(Self)
    }

    pub fn to_cookie(&self) -> String {
        hex::encode(self.0)
    }

    /// What our forms carry. Another site can have a browser send the cookie, but cannot read it or them.
    pub fn csrf_token(&self) -> String {
        self.derive("csrf")
    }

    pub fn has_csrf_token(&self, token: &str) -> bool {
        self.derives("csrf", token)
    }

    /// All that the database holds.
    pub(crate) fn hash(&self) -> TokenHash {
        TokenHash::of(&self.to_cookie())
    }

    /// A value that tells nothing of the key, or of the value for another `purpose`.
    pub(crate) fn derive(&self, purpose: &str) -> String {
        hex::encode(hmac::sign(&self.for_hmac(), purpose.as_bytes()))
    }

    /// Compares in constant time.
    pub(crate) fn derives(&self, purpose: &str, value: &str) -> bool {
        let is_right =
            |tag: Vec<u8>| hmac::verify(&self.for_hmac(), purpose.as_bytes(), &tag).is_ok();
        hex::decode(value).is_ok_and(is_right)
    }

    fn for_hmac(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, &self.0)
    }
}
