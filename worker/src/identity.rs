//! Who a worker is: its coordinator, its name and its token.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::home::Home;
use crate::host;

pub const TOKEN_VARIABLE: &str = "BUILDWRIGHT_WORKER_TOKEN";

/// In bytes. Proxies refuse headers that are much longer.
const MAX_TOKEN: usize = 4096;

/// What `init` remembers.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub coordinator: Url,
    pub name: String,
}

impl Identity {
    pub fn load(home: &Home) -> anyhow::Result<Option<Self>> {
        let path = home.identity();
        let unreadable = || format!("cannot read {}", path.display());
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => serde_json::from_str(trimmed(&text.with_context(unreadable)?))
                .with_context(unreadable),
        }
    }

    pub fn save(&self, home: &Home) -> anyhow::Result<()> {
        let path = home.identity();
        fs::write(&path, serde_json::to_string_pretty(self)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

pub fn parse_coordinator(text: &str) -> Result<Url, &'static str> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("give the dashboard's address, starting with http:// or https://")
}

pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let valid = text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "._+-".contains(letter));
    valid
        .then(|| text.to_owned())
        .ok_or("a name starts with a letter or digit, and goes on with those or . _ + -")
}

/// A token of 256 random bits.
pub fn new_token() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow!("the system gave no random bytes: {error}"))?;
    Ok(hex::encode(bytes))
}

pub fn parse_token(text: &str) -> anyhow::Result<String> {
    let token = trimmed(text);
    ensure!(!token.is_empty(), "the token is empty");
    ensure!(token.len() <= MAX_TOKEN, "the token is longer than {MAX_TOKEN} bytes");
    ensure!(!token.contains(char::is_control), "a token is one line of UTF-8 text");
    Ok(token.to_owned())
}

pub fn read_token(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let mut text = String::new();
        File::open(path)?.take(2 * MAX_TOKEN as u64).read_to_string(&mut text)?;
        parse_token(&text)
    };
    read().with_context(|| format!("cannot read a token from {}", path.display()))
}

/// An existing token is kept, because the coordinator may already know it.
pub fn read_or_make_token(path: &Path) -> anyhow::Result<String> {
    let token = new_token()?;
    match host::create_private(path).and_then(|mut file| writeln!(file, "{token}")) {
        Ok(()) => Ok(token),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => read_token(path),
        Err(error) => Err(error).with_context(|| format!("cannot write {}", path.display())),
    }
}

fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}
