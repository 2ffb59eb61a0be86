//! The keys of `server.keep`. A slip here deletes history, so whatever can be read in two ways is refused.

use std::time::Duration;

use bytesize::ByteSize;
use serde_json::{Value as Json, json};

use super::forms::map_of;
use super::node::{Node, Value};
use super::read::{Read, Reader, record};
use super::schema::Schema;
use super::values::parsed;
use crate::keep::{self, Limit};

record!(Keep, "`keep`" {
    /// Builds' output: an age such as `90d`, or `age` and `size`. Default: as long as their builds.
    logs: Option<OrAge<KeptFiles>>,
    /// Builds' artifacts: an age such as `14d`, or `age` and `size`. Default: as long as their builds.
    artifacts: Option<OrAge<KeptFiles>>,
    /// Builds, with their incidents, pull requests and reports: an age such as `2y`. Default: for ever.
    builds: Option<OrAge<KeptRows>>,
    /// The audit log: an age such as `5y`. Default: for ever.
    audit: Option<OrAge<KeptRows>>,
});

record!(KeptFiles, "a limit on files" {
    /// How long after its build's end a file goes.
    age: Option<Age>,
    /// How much all of them may take, as stored. Past it the oldest go.
    size: Option<Size>,
});

record!(KeptRows, "a limit on history" {
    /// How long after its end an entry goes.
    age: Age,
});

impl From<Keep> for keep::Keep {
    fn from(Keep { logs, artifacts, builds, audit }: Keep) -> Self {
        let files = |keys: Option<OrAge<KeptFiles>>| {
            keys.map_or_else(Limit::default, |OrAge(KeptFiles { age, size })| Limit {
                age: age.map(|age| age.0),
                size: size.map(|size| size.0),
            })
        };
        let rows = |keys: Option<OrAge<KeptRows>>| keys.map(|keys| keys.0.age.0);
        Self {
            logs: files(logs),
            artifacts: files(artifacts),
            builds: rows(builds),
            audit: rows(audit),
        }
    }
}

/// A map, or only its `age`.
pub struct OrAge<T>(T);

impl<T: Read> Read for OrAge<T> {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        match node.value {
            Value::Text(_) => reader.read(&map_of("age", node.at, node.value.clone())),
            _ => reader.read(node),
        }
        .map(Self)
    }

    fn schema(schema: &mut Schema) -> Json {
        json!({"anyOf": [T::schema(schema), Schema::scalar()]})
    }
}

/// Unlike other durations, it may be years.
pub struct Age(Duration);

impl Read for Age {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        parsed(node, reader, "an age", age).map(Self)
    }

    fn schema(_: &mut Schema) -> Json {
        Schema::scalar()
    }
}

fn age(written: &str) -> Result<Duration, String> {
    let text = written.trim().to_lowercase();
    if text.split(|next: char| !next.is_alphabetic()).any(|unit| unit == "m") {
        return Err("`m` could be either, so write `min` or `months`".to_owned());
    }
    match humantime::parse_duration(&text) {
        Ok(age) if age.is_zero() => Err("an age is more than zero".to_owned()),
        Ok(age) => Ok(age),
        Err(_) if size(&text).is_ok() => {
            Err(format!("for logs and artifacts a size is written `{{size: {}}}`", written.trim()))
        }
        Err(_) => Err("an age has a unit, like `90d`, `6months` or `2y`".to_owned()),
    }
}

pub struct Size(u64);

impl Read for Size {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        parsed(node, reader, "a size", size).map(Self)
    }

    fn schema(_: &mut Schema) -> Json {
        Schema::scalar()
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    let size = text.trim().parse::<ByteSize>().ok().filter(|_| text.contains(char::is_alphabetic));
    match size.map(|size| size.as_u64()) {
        Some(0) => Err("a size is more than zero"),
        Some(size) => Ok(size),
        None => Err("a size has a unit, like `500GB` or `2TiB`"),
    }
}
