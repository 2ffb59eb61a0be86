//! Values that can be written in more than one form, such as a word or a map.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use bytesize::ByteSize;
use protocol::Command;
use serde_json::{Value as Json, json};

use super::mistake::Mistake;
use super::node::{Entries, Entry, Node, Span, Value};
use super::phrase::Phrase;
use super::read::{At, Read, Reader};
use super::schema::Schema;
use super::{Cron, Needs, Probes, Secret, keys};

/// A builder or a template. It is read only once it is merged with what it extends.
pub struct Inherits;

impl Read for Inherits {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        match node.value {
            Value::Map(_) => Some(Self),
            _ => reader.mismatch(node, "a map with the keys of a builder"),
        }
    }

    fn schema(schema: &mut Schema) -> Json {
        schema.inheriting::<keys::Builder>()
    }
}

/// A builder's name, which is read only once its matrix is filled in.
pub struct Unread;

impl Read for Unread {
    fn read(_: &Node, _: &mut Reader) -> Option<Self> {
        Some(Self)
    }

    fn schema(_: &mut Schema) -> Json {
        Schema::scalar()
    }
}

pub struct SecretForm(pub Secret);

impl Read for SecretForm {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let mistake = Mistake::new(node.at, "a secret is `{env: NAME}` or `{file: PATH}`");
        if node.entries().count() != 1 {
            return reader.refuse(mistake.help("the configuration never holds a secret itself"));
        }
        let keys::Secret { env, file } = reader.read(node)?;
        env.map(|name| Secret::Env(name.0)).or(file.map(Secret::File)).map(Self)
    }

    fn schema(schema: &mut Schema) -> Json {
        keys::Secret::schema(schema)
    }
}

/// Absent for `probes: false`.
pub struct ProbesForm(pub Option<Probes>);

impl Read for ProbesForm {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let default = Probes::default();
        if node.text().is_some() {
            return reader.read(node).map(|wanted: bool| Self(wanted.then_some(default)));
        }
        let keys::Probes { max_runs, max_time } = reader.read(node)?;
        Some(Self(Some(Probes {
            max_runs: max_runs.map_or(default.max_runs, NonZeroU32::get),
            max_time: max_time.unwrap_or(default.max_time),
        })))
    }

    fn schema(schema: &mut Schema) -> Json {
        json!({"anyOf": [keys::Probes::schema(schema), bool::schema(schema)]})
    }
}

/// Empty for `checkout: false`.
pub struct Checkouts(pub Vec<At<keys::Checkout>>);

impl Read for Checkouts {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        if node.text().is_none() {
            return reader.read(node).map(Self);
        }
        let default = Node { at: node.at, value: Value::Map(Entries::new()) };
        if reader.read(node)? { reader.read(&default).map(Self) } else { Some(Self(Vec::new())) }
    }

    fn schema(schema: &mut Schema) -> Json {
        json!({"anyOf": [Vec::<keys::Checkout>::schema(schema), bool::schema(schema)]})
    }
}

pub struct CompilerForm(pub At<keys::Compiler>);

impl Read for CompilerForm {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        match node.value {
            Value::Text(_) => reader.read(&map_of("stage", node.at, node.value.clone())),
            _ => reader.read(node),
        }
        .map(Self)
    }

    fn schema(schema: &mut Schema) -> Json {
        json!({"anyOf": [keys::Compiler::schema(schema), Schema::scalar()]})
    }
}

/// A map, or only its `at`.
pub struct CronForm(pub Cron);

impl Read for CronForm {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let keys::Cron { at: mut cron, branch } = match node.value {
            Value::Text(_) => reader.read(&map_of("at", node.at, node.value.clone())),
            _ => reader.read(node),
        }?;
        cron.branch = branch.map(|name| name.0.trim_start_matches("refs/heads/").to_owned());
        Some(Self(cron))
    }

    fn schema(schema: &mut Schema) -> Json {
        json!({"anyOf": [keys::Cron::schema(schema), Schema::scalar()]})
    }
}

pub fn map_of(key: &str, at: Span, value: Value) -> Node {
    let entry = Entry { key_at: at, node: Node { at, value } };
    Node { at, value: Value::Map(Entries::from([(key.to_owned(), entry)])) }
}

/// A step: a map, or only the name of a kind that needs no value.
pub struct StepForm {
    pub keys: At<keys::Step>,
    /// None of it was dropped as a mistake.
    pub whole: bool,
}

impl StepForm {
    const BARE: [&str; 3] = ["configure", "build", "install"];
    const WITH_VALUE: [&str; 4] = ["check", "lit", "run", "annotated"];

    pub fn kinds() -> impl Iterator<Item = &'static str> {
        Self::BARE.into_iter().chain(Self::WITH_VALUE)
    }
}

impl Read for StepForm {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let before = reader.reported();
        let keys = match node.text() {
            None => reader.read(node)?,
            Some(kind) if Self::BARE.contains(&kind) => {
                reader.read(&map_of(kind, node.at, Value::Null))?
            }
            Some(kind) if Self::WITH_VALUE.contains(&kind) => {
                let mistake = Mistake::new(node.at, format!("`{kind}` needs a value"));
                return reader.refuse(mistake.help(format!("write `{kind}: …`")));
            }
            Some(command) if command.contains([' ', '/']) => {
                let mistake = Mistake::new(node.at, format!("unknown step `{command}`"));
                return reader
                    .refuse(mistake.help(format!("a command is written `run: {command}`")));
            }
            Some(kind) => return reader.unknown(node.at, "step", kind, Self::kinds()),
        };
        Some(Self { keys, whole: reader.reported() == before })
    }

    fn schema(schema: &mut Schema) -> Json {
        json!({"anyOf": [{"enum": Self::BARE}, keys::Step::schema(schema)]})
    }
}

/// The targets of a step that needs none. To give such a step options, its value is left empty.
pub struct Bare(pub Vec<Phrase>);

impl Read for Bare {
    const TAKES_NULL: bool = true;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        match &node.value {
            Value::Null => Some(Self(Vec::new())),
            Value::Text(text) if text.eq_ignore_ascii_case("true") => Some(Self(Vec::new())),
            Value::Map(entries) if entries.is_empty() => Some(Self(Vec::new())),
            Value::Map(_) => reader.refuse(
                Mistake::new(node.at, "expected targets or nothing, found a map")
                    .help("a step's options stand beside its kind, not under it"),
            ),
            _ => reader.read(node).map(Self),
        }
    }

    fn schema(schema: &mut Schema) -> Json {
        json!({"anyOf": [Vec::<Phrase>::schema(schema), {"type": "object", "additionalProperties": false}]})
    }
}

pub enum Argv {
    Shell(Phrase),
    List(Vec<Phrase>),
}

impl Read for Argv {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        require_program(node, reader)?;
        match node.value {
            Value::List(_) => reader.read(node).map(Self::List),
            _ => reader.read(node).map(Self::Shell),
        }
    }

    fn schema(schema: &mut Schema) -> Json {
        Vec::<Phrase>::schema(schema)
    }
}

/// A command that belongs to no build, so nothing is substituted in it.
pub struct Health(pub Command);

impl Read for Health {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        require_program(node, reader)?;
        let mut words = reader.read::<Vec<String>>(node)?.into_iter().map(Into::into);
        Some(Self(match node.value {
            Value::List(_) => Command::Exec(words.collect()),
            _ => Command::Shell(words.next()?),
        }))
    }

    fn schema(schema: &mut Schema) -> Json {
        Vec::<String>::schema(schema)
    }
}

pub(super) fn require_program(command: &Node, reader: &mut Reader) -> Option<()> {
    let program = command.items().first();
    if program.is_none_or(|program| program.text().is_some_and(|text| text.trim().is_empty())) {
        return reader.refuse(Mistake::new(command.at, "this command is empty"));
    }
    Some(())
}

/// Facts that workers spell in lower case.
const LOWER_CASE: [&str; 4] = ["os", "arch", "gpu_vendor", "gpu_arch"];

fn spelled(fact: &str, value: String) -> String {
    if LOWER_CASE.contains(&fact) { value.to_lowercase() } else { value }
}

fn entries<'a>(
    node: &'a Node,
    reader: &mut Reader,
) -> Option<impl Iterator<Item = (&'a str, &'a Node)> + use<'a>> {
    match node.value {
        Value::Map(_) => Some(node.entries().map(|(key, entry)| (key, &entry.node))),
        _ => reader.mismatch(node, "a map"),
    }
}

pub struct Labels(pub BTreeMap<String, String>);

impl Read for Labels {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let labels = entries(node, reader)?.filter_map(|(label, node)| {
            let value = match label {
                "cpus" | "gpus" => reader.read::<u32>(node)?.to_string(),
                "memory" | "disk" => reader.read::<ByteSize>(node)?.as_u64().to_string(),
                _ => spelled(label, reader.read(node)?),
            };
            Some((label.to_owned(), value))
        });
        Some(Self(labels.collect()))
    }

    fn schema(_: &mut Schema) -> Json {
        json!({"type": "object", "additionalProperties": Schema::scalar()})
    }
}

impl Needs {
    /// What a builder can ask of any worker, beside its labels.
    pub(super) const KEYS: [(&str, &str); 9] = [
        ("os", "`linux`, `windows` or `macos`."),
        ("arch", "Such as `x86_64`, `aarch64` or `ppc64le`."),
        ("worker", "The worker's name."),
        ("gpu_vendor", "`amd` or `nvidia`."),
        ("gpu_arch", "Such as `gfx90a` or `sm_90`."),
        ("cpus", "At least this many CPUs."),
        ("memory", "At least this much memory, such as `64GB`."),
        ("disk", "At least this much free disk."),
        ("gpus", "Devices that the build has to itself."),
    ];
}

impl Read for Needs {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let mut needs = Self::default();
        let size = |size: Option<ByteSize>| size.map_or(0, |size| size.as_u64());
        for (key, node) in entries(node, reader)? {
            match key {
                "cpus" => needs.cpus = reader.read(node).unwrap_or_default(),
                "gpus" => needs.gpus = reader.read(node).unwrap_or_default(),
                "memory" => needs.memory = size(reader.read(node)),
                "disk" => needs.disk = size(reader.read(node)),
                _ if node.items().is_empty() => {
                    reader.report(Mistake::new(node.at, "no worker can match an empty list"));
                }
                _ => {
                    let values: Vec<String> = reader.read(node).unwrap_or_default();
                    let values = values.into_iter().map(|value| spelled(key, value));
                    needs.one_of.insert(key.to_owned(), values.collect());
                }
            }
        }
        Some(needs)
    }

    fn schema(schema: &mut Schema) -> Json {
        let values = schema.entry::<Vec<String>>();
        let described = |(key, about): (&str, &str)| {
            (key.to_owned(), json!({"description": about, "allOf": [values]}))
        };
        let known = serde_json::Map::from_iter(Self::KEYS.map(described));
        json!({"type": "object", "properties": known, "additionalProperties": values})
    }
}
