//! A builder's `matrix`, and the combinations that it stands for.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::combination::{self, Combination};
use super::limits;
use super::mistake::Mistake;
use super::node::{Node, Span, Value};
use super::read::{Read, Reader};
use super::schema::Schema;

const EXCLUDE: &str = "exclude";

pub struct Matrix {
    at: Span,
    axes: Vec<(String, Vec<Node>)>,
    exclude: Vec<Node>,
}

impl Read for Matrix {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        if !matches!(node.value, Value::Map(_)) {
            return reader.mismatch(node, "a map such as `{os: [linux, windows]}`");
        }
        let before = reader.reported();
        let mut matrix = Self { at: node.at, axes: Vec::new(), exclude: Vec::new() };
        for (key, entry) in node.entries() {
            if key == EXCLUDE {
                matrix.exclude =
                    reader.read::<Vec<Exclusion>>(&entry.node).map_or_else(Vec::new, |all| {
                        all.into_iter().map(|exclusion| exclusion.0).collect()
                    });
            } else if let Some(values) = axis(key, entry.key_at, &entry.node, reader) {
                matrix.axes.push((key.to_owned(), values));
            }
        }
        if let Some((at, _)) = combination::references(node, reader).first() {
            reader.report(Mistake::new(*at, "a matrix cannot refer to itself"));
        }
        (reader.reported() == before).then_some(matrix)
    }

    fn schema(_: &mut Schema) -> Json {
        let exclude = json!({
            "description": "Combinations to drop, each with the values of some keys.",
            "anyOf": [{"type": ["object", "null"]}, {"type": "array", "items": {"type": "object"}}],
        });
        json!({"type": "object", "properties": {EXCLUDE: exclude}})
    }
}

fn axis(key: &str, at: Span, values: &Node, reader: &mut Reader) -> Option<Vec<Node>> {
    let is_plain = |next: char| next.is_ascii_alphanumeric() || "_-".contains(next);
    if key.is_empty() || !key.chars().all(is_plain) {
        let mistake = Mistake::new(at, format!("`{key}` cannot be a key of a matrix"));
        return reader.refuse(mistake.help("a key has letters, digits, `_` and `-`"));
    }
    if values.items().is_empty() {
        return reader.refuse(Mistake::new(at, format!("`{key}` has no values")));
    }
    let values: Vec<Choice> = reader.read(values)?;
    Some(values.into_iter().map(|value| value.0).collect())
}

/// One value of a key: anything but a null.
struct Choice(Node);

impl Read for Choice {
    fn read(node: &Node, _: &mut Reader) -> Option<Self> {
        Some(Self(node.clone()))
    }

    fn schema(_: &mut Schema) -> Json {
        json!(true)
    }
}

struct Exclusion(Node);

impl Read for Exclusion {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        match node.value {
            Value::Map(_) => Some(Self(node.clone())),
            _ => reader.mismatch(node, "a combination such as `{os: windows}`"),
        }
    }

    fn schema(_: &mut Schema) -> Json {
        json!({"type": "object"})
    }
}

impl Matrix {
    /// What [`Self::combinations`] costs, in values looked at. A matrix that is too large is refused.
    pub fn weight(&self, reader: &mut Reader) -> Option<usize> {
        let sizes = self.axes.iter().map(|(_, values)| values.len());
        let count = sizes.clone().fold(1, usize::saturating_mul);
        if count > limits::COMBINATIONS {
            let sizes = Vec::from_iter(sizes.map(|size| size.to_string())).join(" × ");
            let mistake = Mistake::new(self.at, format!("this matrix has {sizes} combinations"));
            let help = format!("the limit is {}, before `exclude`", limits::COMBINATIONS);
            return reader.refuse(mistake.help(help));
        }
        Some(count * (self.axes.len() + self.exclude.iter().map(Node::weight).sum::<usize>()))
    }

    /// In the order written, so the last key changes fastest.
    pub fn combinations(&self, reader: &mut Reader) -> Option<Vec<Combination<'_>>> {
        if self.axes.is_empty() {
            let mistake = Mistake::new(self.at, "this matrix has no keys");
            return reader.refuse(mistake.help("it is like `{os: [linux, windows]}`"));
        }
        let count: usize = self.axes.iter().map(|(_, values)| values.len()).product();
        let mut all = Vec::from_iter((0..count).map(|index| self.combination(index)));
        for exclusion in &self.exclude {
            if !all.iter().any(|combination| excludes(exclusion, combination)) {
                explain_no_match(exclusion, &all, reader);
            }
        }
        all.retain(|combination| !self.exclude.iter().any(|it| excludes(it, combination)));
        if all.is_empty() {
            return reader.refuse(Mistake::new(self.at, "`exclude` drops every combination"));
        }
        Some(all)
    }

    fn combination(&self, mut index: usize) -> Combination<'_> {
        let values = self.axes.iter().rev().map(|(key, values)| {
            let value = &values[index % values.len()];
            index /= values.len();
            (key.as_str(), value)
        });
        Vec::from_iter(values).into_iter().rev().collect()
    }
}

/// A map's keys with their values, where `{gpu: {arch: x}}` is the same as `{gpu.arch: x}`.
fn conditions(exclusion: &Node) -> Vec<(String, Span, &Node)> {
    let mut all = Vec::new();
    for (key, entry) in exclusion.entries() {
        match conditions(&entry.node) {
            inner if inner.is_empty() => all.push((key.to_owned(), entry.key_at, &entry.node)),
            inner => all.extend(
                inner.into_iter().map(|(path, at, value)| (format!("{key}.{path}"), at, value)),
            ),
        }
    }
    all
}

fn excludes(exclusion: &Node, combination: &Combination<'_>) -> bool {
    let holds = |(path, _, wanted): &(String, Span, &Node)| {
        combination.get(path).is_some_and(|value| matches(wanted, value))
    };
    conditions(exclusion).iter().all(holds)
}

/// A list gives alternatives, and a map needs only some of the value's keys.
fn matches(wanted: &Node, value: &Node) -> bool {
    match (&wanted.value, &value.value) {
        (Value::Text(wanted), Value::Text(value)) => wanted == value,
        (Value::Null, Value::Null) => true,
        (Value::List(one), Value::List(other)) if one.len() == other.len() => {
            one.iter().zip(other).all(|(wanted, value)| matches(wanted, value))
                || one.iter().any(|wanted| matches(wanted, value))
        }
        (Value::List(alternatives), _) => alternatives.iter().any(|wanted| matches(wanted, value)),
        (Value::Map(_), Value::Map(_)) => wanted
            .entries()
            .all(|(key, entry)| value.get(key).is_some_and(|value| matches(&entry.node, value))),
        _ => false,
    }
}

fn explain_no_match(exclusion: &Node, all: &[Combination<'_>], reader: &mut Reader) {
    const NOTHING: &str = "this `exclude` matches no combination";
    for (path, key_at, wanted) in conditions(exclusion) {
        let values = Vec::from_iter(all.iter().filter_map(|combination| combination.get(&path)));
        if values.is_empty() {
            let keys = BTreeSet::from_iter(all.iter().flat_map(Combination::paths));
            reader.unknown::<()>(key_at, "matrix key", &path, keys.iter().map(String::as_str));
            return;
        }
        if !values.iter().any(|value| matches(wanted, value)) {
            let texts = BTreeSet::from_iter(values.iter().filter_map(|value| value.text()));
            let written = wanted.items().first().and_then(Node::text).unwrap_or_default();
            let help = match values[0].entries().next() {
                Some((key, _)) => format!("`{path}` is a map, so name a key of it: `{path}.{key}`"),
                None => super::suggest(written, &Vec::from_iter(texts)),
            };
            return reader.report(Mistake::new(wanted.at, NOTHING).help(help));
        }
    }
    reader.report(Mistake::new(exclusion.at, NOTHING).help("none has all of these values"));
}
