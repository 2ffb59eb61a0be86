//! Single values: texts, numbers, durations, names and choices.

use std::fmt::Display;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use diagnose::Kind;
use email_address::EmailAddress;
use protocol::{OnFailure, Shell, Submodules, TokenHash};
use serde_json::{Value as Json, json};
use strum::VariantNames;
use url::{Host, Url};

use super::mistake::Mistake;
use super::node::{Node, Value};
use super::read::{Read, Reader};
use super::recipe::Clean;
use super::schema::Schema;
use super::{Cron, ForgeKind, MailTls, Notify, PullRequests, Readers, Role, Sender};
use crate::build::Cause;
use crate::name::{self, BuilderName, RepositoryName, WorkerName};

/// The text of a single value, exactly as it was written.
pub fn text<'a>(node: &'a Node, reader: &mut Reader) -> Option<&'a str> {
    let mistake =
        |what: &str| Mistake::new(node.at, format!("expected a single value, found {what}"));
    match &node.value {
        Value::Text(text) if text.contains('\0') => reader.refuse(mistake("a NUL character")),
        Value::Text(text) => Some(text),
        Value::Map(_) => reader.refuse(mistake("a map").help("text with `: ` in it needs quotes")),
        Value::List(_) => {
            reader.refuse(mistake("a list").help(
                "a list for CMake is written `a;b`, and text that starts with `[` needs quotes",
            ))
        }
        Value::Null | Value::Removed => reader.refuse(mistake("nothing")),
    }
}

/// Reads a single value in which nothing is substituted. The error of `parse` is shown as help.
pub fn parsed<T, E: Display>(
    node: &Node,
    reader: &mut Reader,
    what: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Option<T> {
    let text = text(node, reader)?;
    if text.contains("${{") {
        let help = "it works in commands, targets, `env`, `cmake`, `results` and a step's `dir`; `matrix` anywhere in a builder";
        return reader.refuse(Mistake::new(node.at, "`${{ }}` is not substituted here").help(help));
    }
    let mistake =
        |help: E| Mistake::new(node.at, format!("`{text}` is not {what}")).help(help.to_string());
    parse(text).map_err(|help| reader.report(mistake(help))).ok()
}

macro_rules! scalars {
    ($($type:ty, $what:literal, $parse:expr;)*) => {$(
        impl Read for $type {
            fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
                parsed(node, reader, $what, $parse)
            }

            fn schema(_: &mut Schema) -> Json {
                Schema::scalar()
            }
        }
    )*};
}

pub(super) use scalars;

scalars! {
    String, "text", String::from_str;
    u32, "a whole number", |text| text.trim().parse().map_err(|_| "it is written in digits alone");
    i32, "a whole number", |text| text.trim().parse().map_err(|_| "it is like `10` or `-1`");
    NonZeroU32, "a count", |text| text.trim().parse().map_err(|_| "a count is a whole number from 1 up");
    Duration, "a duration", duration;
    ByteSize, "a size", |text| text.trim().parse().map_err(|_| "a size is like `500MB`, `64GB` or `2GiB`");
    Url, "a web address", web_address;
    Host, "a host", host;
    NonZeroU16, "a port", |text| text.trim().parse().map_err(|_| "a port is a number from 1 to 65535");
    Sender, "a mail address", sender;
    TokenHash, "a token's SHA-256", |text| {
        text.trim().parse().map_err(|error| format!("{error}; `buildwright token` makes one"))
    };
    BuilderName, "a builder's name", str::parse;
    RepositoryName, "a repository's name", str::parse;
    WorkerName, "a worker's name", str::parse;
    StageName, "a stage's name", |text| name::check(text).map(|()| Self(text.to_owned()));
    StepName, "a step's name", step_name;
    Variable, "an environment variable's name", variable;
    Reference, "a branch, a tag or a hash", reference;
    ForgeRepo, "a repository on a forge", forge_repo;
    Cron, "a time for `cron`", Cron::new;
}

pub struct StageName(pub String);
pub struct StepName(pub String);
pub struct Variable(pub String);
pub struct Reference(pub String);
pub struct ForgeRepo(pub String);

fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
    // In lower case, because `5M` is meant as minutes and not as months.
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(duration) if duration.is_zero() || duration > YEAR => {
            Err("a duration is more than zero and at most a year")
        }
        Ok(duration) => Ok(duration),
        Err(_) => Err("a duration has a unit, like `500ms`, `90s`, `20m` or `2h`"),
    }
}

fn web_address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("an address is like `https://ci.example.org`")?;
    if url.query().is_some() || url.fragment().is_some() || url.password().is_some() {
        return Err("this address can have no password, `?` or `#`");
    }
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

fn host(text: &str) -> Result<Host, &'static str> {
    let text = text.trim();
    let host = text.parse().map(Host::Ipv6).or_else(|_| Host::parse(text));
    host.map_err(|_| "it is like `smtp.example.org`, and the port goes in `port`")
}

fn sender(text: &str) -> Result<Sender, &'static str> {
    let text = text.trim();
    let named = text.strip_suffix('>').and_then(|text| text.rsplit_once('<'));
    let (name, address) = named.unwrap_or(("", text));
    if !EmailAddress::is_valid(address) || address.contains('<') || text.contains(char::is_control)
    {
        return Err("it is like `ci@example.org` or `Buildwright <ci@example.org>`");
    }
    let name = name.trim().trim_matches('"');
    Ok(Sender { name: (!name.is_empty()).then(|| name.to_owned()), address: address.to_owned() })
}

fn step_name(text: &str) -> Result<StepName, &'static str> {
    let name = text.trim();
    let valid = (1..=200).contains(&name.chars().count()) && !name.contains(char::is_control);
    valid.then(|| StepName(name.to_owned())).ok_or("a name is one line of 1 to 200 characters")
}

pub fn variable(text: &str) -> Result<Variable, &'static str> {
    let valid = text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
    let help = "a name has letters, digits and `_`, and does not start with a digit";
    valid.then(|| Variable(text.to_owned())).ok_or(help)
}

fn reference(text: &str) -> Result<Reference, &'static str> {
    let forbidden =
        |next: char| next.is_whitespace() || next.is_control() || "~^:?*[\\".contains(next);
    let valid = !text.is_empty() && !text.starts_with(['-', '+']) && !text.contains(forbidden);
    valid.then(|| Reference(text.to_owned())).ok_or("it is one name, like `main` or `release/21.x`")
}

fn forge_repo(text: &str) -> Result<ForgeRepo, &'static str> {
    let is_part = |part: &str| {
        !part.trim_matches('.').is_empty()
            && part.chars().all(|next| next.is_ascii_alphanumeric() || "._-".contains(next))
    };
    let valid = text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name));
    valid.then(|| ForgeRepo(text.to_owned())).ok_or("it is written `owner/name`")
}

/// Absolute once read: a relative one starts at the file that names it.
impl Read for PathBuf {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let text: String = reader.read(node)?;
        let mut path = reader.folder(node.at).to_owned();
        for component in Path::new(&text).components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(path.pop()),
                other => path.push(other),
            }
        }
        Some(path)
    }

    fn schema(_: &mut Schema) -> Json {
        Schema::scalar()
    }
}

/// Anything that git can fetch.
pub struct GitUrl(pub String);

impl Read for GitUrl {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let url = parsed(node, reader, "a repository's address", |text| {
            let text = text.trim();
            let valid =
                !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_control);
            valid.then(|| text.to_owned()).ok_or("it is a URL, `user@host:path` or a local path")
        })?;
        // Git's own rule: it is remote if a colon comes before any slash.
        if url.split('/').next().is_some_and(|head| head.contains(':')) {
            return Some(Self(url));
        }
        Some(Self(reader.read::<PathBuf>(node)?.display().to_string()))
    }

    fn schema(_: &mut Schema) -> Json {
        Schema::scalar()
    }
}

/// Reads one of a few words, in any letter case.
fn choice<T: Copy>(node: &Node, reader: &mut Reader, words: &[(&str, T)]) -> Option<T> {
    let text: String = reader.read(node)?;
    let word = text.trim().to_lowercase().replace('-', "_");
    match words.iter().find(|(name, _)| *name == word) {
        Some(&(_, value)) => Some(value),
        None => reader.unknown(node.at, "value", &text, words.iter().map(|(name, _)| *name)),
    }
}

fn choice_schema<T>(words: &[(&str, T)]) -> Json {
    let offered: Vec<Json> = words
        .iter()
        .map(|(name, _)| name.parse::<bool>().map_or(json!(name), Json::Bool))
        .collect();
    let any_case = |(name, _): &(&str, T)| -> String {
        let letter = |next: char| match next {
            '_' => "[-_]".to_owned(),
            _ => format!("[{next}{}]", next.to_ascii_uppercase()),
        };
        name.chars().map(letter).collect()
    };
    let pattern = format!("^({})$", words.iter().map(any_case).collect::<Vec<_>>().join("|"));
    json!({"anyOf": [{"enum": offered}, {"type": "string", "pattern": pattern}]})
}

fn variants<T: VariantNames + FromStr>() -> Vec<(&'static str, T)> {
    T::VARIANTS.iter().filter_map(|name| Some((*name, name.parse().ok()?))).collect()
}

macro_rules! choices {
    ($($type:ty = $words:expr;)*) => {$(
        impl Read for $type {
            fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
                choice(node, reader, &$words)
            }

            fn schema(_: &mut Schema) -> Json {
                choice_schema::<Self>(&$words)
            }
        }
    )*};
}

choices! {
    Role = variants();
    Readers = variants();
    ForgeKind = variants();
    MailTls = variants();
    PullRequests = variants();
    Notify = variants();
    Cause = variants();
    Clean = variants();
    Kind = variants();
    OnFailure = [("halt", Self::Halt), ("continue", Self::Continue), ("warn", Self::Warn)];
    Shell = [("bash", Self::Bash), ("sh", Self::Sh), ("cmd", Self::Cmd), ("pwsh", Self::Pwsh)];
    Submodules = [("true", Self::Recursive), ("false", Self::None), ("recursive", Self::Recursive)];
    bool = [("true", true), ("false", false), ("yes", true), ("no", false), ("on", true), ("off", false)];
}
