//! Reads a tree into types, and goes on past a mistake so that one report can show them all.

use std::cmp::Ordering;
use std::ops::Deref;
use std::path::Path;

use serde_json::{Value as Json, json};

use super::mistake::{self, File, Invalid, Mistake};
use super::node::{Node, Span, Value};
use super::schema::Schema;
use super::{combination, hint, limits};

#[derive(Default)]
pub struct Reader {
    pub files: Vec<File>,
    warnings: Vec<String>,
    mistakes: Vec<Mistake>,
    overflowed: bool,
    /// Counts every call of `report`, even for a mistake that is already known.
    reported: usize,
    /// How many of `mistakes` are from earlier rounds of `repeating`. Each hides any later one at its place.
    settled: usize,
    skips_matrix: bool,
}

/// Something that a configuration can say. A type that reads a value also describes it, so the two cannot part.
pub trait Read: Sized {
    /// Returns nothing only after it has reported why.
    fn read(node: &Node, reader: &mut Reader) -> Option<Self>;

    fn schema(schema: &mut Schema) -> Json;

    /// What it is when its key is left out. By default the key is required.
    fn absent() -> Option<Self> {
        None
    }

    /// Whether `read` knows what to do with a null.
    const TAKES_NULL: bool = false;
}

impl Reader {
    pub fn read<T: Read>(&mut self, node: &Node) -> Option<T> {
        if matches!(node.value, Value::Null) && !T::TAKES_NULL {
            let mistake = self.missing_value(node.at);
            return self.refuse(mistake);
        }
        if node.text().is_some_and(|text| self.skips(text)) {
            return None;
        }
        T::read(node, self)
    }

    /// Reads what belongs to no combination, and passes over whatever needs one.
    pub fn without_matrix<T: Read>(&mut self, node: &Node) -> Option<T> {
        self.skips_matrix = true;
        let value = self.read(node);
        self.skips_matrix = false;
        value
    }

    fn skips(&self, text: &str) -> bool {
        self.skips_matrix && combination::is_mentioned(text)
    }

    /// For one text that is met many times, as by a matrix: each place gets a mistake in only one of the rounds.
    pub fn repeating<T>(
        &mut self,
        rounds: impl IntoIterator<Item = T>,
        mut round: impl FnMut(T, &mut Self),
    ) {
        for (index, item) in rounds.into_iter().enumerate() {
            self.settled = if index == 0 { 0 } else { self.mistakes.len() };
            round(item, self);
        }
        self.settled = 0;
    }

    /// A template's mistake is met once for each builder, and reported once.
    pub fn report(&mut self, mistake: Mistake) {
        self.reported += 1;
        if self.knows(&mistake) {
            return;
        }
        if self.mistakes.len() < limits::MISTAKES {
            self.mistakes.push(mistake);
        } else {
            self.overflowed = true;
        }
    }

    pub fn refuse<T>(&mut self, mistake: Mistake) -> Option<T> {
        self.report(mistake);
        None
    }

    pub fn mismatch<T>(&mut self, node: &Node, expected: &str) -> Option<T> {
        self.refuse(Mistake::new(node.at, format!("expected {expected}, found {}", node.kind())))
    }

    /// Reports a name that is none of the `valid` ones.
    pub fn unknown<'a, T>(
        &mut self,
        at: Span,
        what: &str,
        name: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Option<T> {
        let mistake = Mistake::new(at, format!("unknown {what} `{name}`"));
        // The search takes long among many names, and past the limit nobody would see its result.
        if self.overflowed || self.knows(&mistake) {
            return self.refuse(mistake);
        }
        self.refuse(mistake.help(hint::suggest(name, &Vec::from_iter(valid))))
    }

    pub fn warn(&mut self, at: Span, message: &str) {
        match self.warnings.len().cmp(&limits::WARNINGS) {
            Ordering::Less => self.warnings.push(mistake::warning(at, message, &self.files)),
            Ordering::Equal => self.warnings.push("there are more warnings than these".to_owned()),
            Ordering::Greater => {}
        }
    }

    /// Grows with every mistake, so that a caller can tell whether what it has read is whole.
    pub fn reported(&self) -> usize {
        self.reported
    }

    /// Where the relative paths that are written at this place start.
    pub fn folder(&self, at: Span) -> &Path {
        &self.files[at.file].folder
    }

    pub fn finish<T>(self, value: Option<T>) -> Result<(T, Vec<String>), Invalid> {
        match value {
            Some(value) if self.mistakes.is_empty() => Ok((value, self.warnings)),
            _ => Err(Invalid::report(self.mistakes, self.overflowed, &self.files)),
        }
    }

    fn knows(&self, mistake: &Mistake) -> bool {
        self.mistakes.iter().enumerate().any(|(index, old)| {
            old.at == mistake.at && (index < self.settled || old.message == mistake.message)
        })
    }

    /// Whether this is the `y` of `{A: x,y}`.
    fn is_after_comma(&self, at: Span) -> bool {
        let text = &self.files[at.file].text;
        text[..at.start].trim_end().ends_with(',')
            && text[at.end..].trim_start().starts_with([',', '}'])
    }

    fn missing_value(&self, at: Span) -> Mistake {
        if self.is_after_comma(at) {
            let text = &self.files[at.file].text;
            return Mistake::new(at, format!("`{}` has no value", &text[at.start..at.end])).help(
                "inside `{ }` a comma starts the next key, so a value with one needs quotes: {A: \"x,y\"}",
            );
        }
        Mistake::new(at, "a value is missing here").help(
            "`null`, `~` or nothing at all only removes an inherited key; empty text is written \"\"",
        )
    }
}

/// A value, with its place for mistakes that show only later.
#[derive(Clone, Debug)]
pub struct At<T> {
    pub at: Span,
    pub value: T,
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Read> Read for At<T> {
    const TAKES_NULL: bool = T::TAKES_NULL;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        Some(Self { at: node.at, value: T::read(node, reader)? })
    }

    fn schema(schema: &mut Schema) -> Json {
        T::schema(schema)
    }
}

impl<T: Read> Read for Option<T> {
    const TAKES_NULL: bool = T::TAKES_NULL;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        T::read(node, reader).map(Some)
    }

    fn schema(schema: &mut Schema) -> Json {
        T::schema(schema)
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

/// A single value is a list of one.
impl<T: Read> Read for Vec<T> {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        Some(node.items().iter().filter_map(|item| reader.read(item)).collect())
    }

    fn schema(schema: &mut Schema) -> Json {
        let item = T::schema(schema);
        json!({"anyOf": [{"type": "array", "items": schema.or_matrix(item.clone())}, item]})
    }

    fn absent() -> Option<Self> {
        Some(Vec::new())
    }
}

/// A map whose keys the user chooses, in the order written.
pub struct Map<K, V>(pub Vec<(At<K>, V)>);

impl<K: Read, V: Read> Read for Map<K, V> {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        if !matches!(node.value, Value::Map(_)) {
            return reader.mismatch(node, "a map");
        }
        let entries = node.entries().filter_map(|(key, entry)| {
            let value = reader.read(&entry.node);
            // The key of `{A: x,y z}` is one mistake, not two.
            if value.is_none() && matches!(entry.node.value, Value::Null) {
                return None;
            }
            let key = Node { at: entry.key_at, value: Value::Text(key.to_owned()) };
            reader.read(&key).zip(value)
        });
        Some(Self(entries.collect()))
    }

    fn schema(schema: &mut Schema) -> Json {
        json!({"type": "object", "additionalProperties": schema.entry::<V>()})
    }

    fn absent() -> Option<Self> {
        Some(Self(Vec::new()))
    }
}

/// The values of a map with fixed keys, on their way into a [`record!`].
pub struct Fields<'a> {
    at: Span,
    what: &'static str,
    values: Vec<(&'static str, &'a Node)>,
}

impl<'a> Fields<'a> {
    pub fn new(
        node: &'a Node,
        what: &'static str,
        keys: &[&'static str],
        reader: &mut Reader,
    ) -> Option<Self> {
        if !matches!(node.value, Value::Map(_)) {
            return reader.mismatch(node, &format!("a map with the keys of {what}"));
        }
        let mut values = Vec::new();
        for (name, entry) in node.entries() {
            if let Some(key) = keys.iter().find(|key| **key == name) {
                values.push((*key, &entry.node));
            } else if reader.skips(name) {
                continue;
            } else if matches!(entry.node.value, Value::Null) && reader.is_after_comma(entry.key_at)
            {
                reader.report(reader.missing_value(entry.key_at));
            } else {
                reader.unknown::<()>(entry.key_at, "key", name, keys.iter().copied());
                // Taking the slip for what was meant finds the mistakes below it, and spares "is missing".
                let meant = hint::nearest(name, keys.iter().copied());
                let meant = meant.filter(|key| {
                    node.get(key).is_none() && strsim::osa_distance(key, &name.to_lowercase()) <= 2
                });
                values.extend(meant.map(|key| (key, &entry.node)));
            }
        }
        Some(Self { at: node.at, what, values })
    }

    /// An optional key with a wrong value counts as absent, so that the rest can still be checked.
    pub fn take<T: Read>(&self, key: &str, reader: &mut Reader) -> Option<T> {
        match self.values.iter().find(|(name, _)| *name == key) {
            Some((_, node)) => reader.read(node).or_else(T::absent),
            None => T::absent().or_else(|| {
                reader.refuse(Mistake::new(self.at, format!("{} needs `{key}`", self.what)))
            }),
        }
    }
}

/// The key that a field stands for, such as `ref` for `r#ref`.
pub const fn key_name(field: &'static str) -> &'static str {
    match field.as_bytes() {
        [b'r', b'#', ..] => field.split_at(2).1,
        [b'_', ..] => field.split_at(1).1,
        _ => field,
    }
}

/// Declares a map with fixed keys. Each field is a key, and its doc comment is the key's description in the schema.
macro_rules! record {
    ($(#[doc = $doc:literal])* $name:ident, $what:literal { $($(#[doc = $about:literal])+ $key:ident: $type:ty,)* }) => {
        $(#[doc = $doc])*
        pub struct $name {
            $($(#[doc = $about])+ pub $key: $type,)*
        }

        impl $name {
            pub const KEYS: &[&str] = &[$($crate::config::read::key_name(stringify!($key))),*];
        }

        impl $crate::config::read::Read for $name {
            fn read(
                node: &$crate::config::node::Node,
                reader: &mut $crate::config::read::Reader,
            ) -> Option<Self> {
                let fields = $crate::config::read::Fields::new(node, $what, Self::KEYS, reader)?;
                $(let $key = fields.take($crate::config::read::key_name(stringify!($key)), reader);)*
                Some(Self { $($key: $key?),* })
            }

            fn schema(schema: &mut $crate::config::schema::Schema) -> serde_json::Value {
                schema.record(stringify!($name), |schema| {
                    vec![$(schema.key::<$type>($crate::config::read::key_name(stringify!($key)), concat!($($about),+))),*]
                })
            }
        }
    };
}

pub(super) use record;
