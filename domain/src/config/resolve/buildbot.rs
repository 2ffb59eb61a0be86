//! The keys that keep a Buildbot's links working.

use std::collections::HashMap;

use url::Url;

use super::expand::Builders;
use crate::build::BuildNumber;
use crate::buildbot::{Claim, FIRST_OWN_ID};
use crate::config::keys;
use crate::config::mistake::Mistake;
use crate::config::read::{At, Reader};

pub fn server(old: At<Url>, ours: Option<&Url>, reader: &mut Reader) -> Option<Url> {
    let rest = ours.and_then(|ours| old.as_str().strip_prefix(ours.as_str()));
    if matches!(rest, Some("" | "buildbot/")) {
        let mistake = Mistake::new(old.at, "this address leads back here, so old links would loop");
        return reader.refuse(mistake.help("give the address that Buildbot has moved to"));
    }
    Some(old.value)
}

pub fn claim(keys: &keys::Buildbot, reader: &mut Reader) -> Option<Claim> {
    let id = i64::from(keys.id.get());
    if id >= FIRST_OWN_ID {
        let message = format!("a Buildbot id is at most {}", FIRST_OWN_ID - 1);
        return reader.refuse(Mistake::new(keys.id.at, message).help("higher ones are our own"));
    }
    Some(Claim { id, last_build: BuildNumber(keys.last_build.into()) })
}

pub fn check(builders: &Builders, reader: &mut Reader) {
    let mut holders = HashMap::new();
    for (name, builder) in &builders.all {
        let Some(Claim { id, .. }) = builder.buildbot else { continue };
        if let Some(first) = holders.insert(id, name) {
            let message = format!("`{first}` and `{name}` both claim the Buildbot id {id}");
            let mistake = Mistake::new(builders.places[name], message);
            reader.report(mistake.also(builders.places[first], "the other is here"));
        }
    }
}
