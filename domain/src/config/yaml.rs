//! The only module that knows serde_yaml.
//!
//! serde can tell what kind a value is or give its text, but not both: `1.10` arrives as the number 1.1. So a first
//! pass takes the document's [`Shape`], and a second asks for each scalar as text. That text is borrowed from the file
//! unless it has escapes or several lines, so its address is its place.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::limits;
use super::mistake::Mistake;
use super::node::{Entries, Entry, Node, Span, Value, text_weight};
use super::traps;

/// Returns nothing if the text is not YAML. `budget` is the number of values that may still be read.
pub fn parse(
    file: usize,
    text: &str,
    budget: &Cell<usize>,
    mistakes: &mut Vec<Mistake>,
) -> Option<Node> {
    if let Some(mistake) = traps::before_parsing(file, text, syntax_error_at) {
        mistakes.push(mistake);
        return None;
    }
    let start = Span { file, start: 0, end: 0 };
    let yaml = || serde_yaml::Deserializer::from_str(text);
    let parsed = Survey { budget, depth: 0 }.deserialize(yaml()).and_then(|shape| {
        let mut place = Place { text, last: start, mistakes };
        Fill { shape: &shape, key_at: None, place: &mut place }.deserialize(yaml())
    });
    let explain = |error: serde_yaml::Error| {
        let offset = error.location().map(|location| location.index());
        mistakes.push(traps::explain(file, text, offset, &error.to_string()));
    };
    parsed.map_err(explain).ok()
}

fn syntax_error_at(text: &str) -> Option<usize> {
    Some(serde_yaml::from_str::<IgnoredAny>(text).err()?.location()?.index())
}

enum Shape {
    Null,
    Text,
    List(Vec<Shape>),
    /// With the shape of each value.
    Map(Vec<Shape>),
}

/// The first pass. It expands aliases, so it is also where their bombs are stopped.
#[derive(Clone, Copy)]
struct Survey<'a> {
    budget: &'a Cell<usize>,
    depth: usize,
}

impl Survey<'_> {
    fn spend<E: de::Error>(self, weight: usize) -> Result<(), E> {
        let left = self.budget.get().checked_sub(weight);
        self.budget.set(left.ok_or_else(|| E::custom(traps::TOO_MANY_VALUES))?);
        Ok(())
    }

    fn inside<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == limits::DEPTH {
            return Err(E::custom(traps::TOO_DEEP));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Survey<'_> {
    type Value = Shape;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Shape, D::Error> {
        self.spend(1)?;
        yaml.deserialize_any(self)
    }
}

macro_rules! these_are_text {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, _: $type) -> Result<Shape, E> {
            Ok(Shape::Text)
        })*
    };
}

impl<'de> Visitor<'de> for Survey<'_> {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    these_are_text!(visit_bool: bool, visit_f64: f64);
    these_are_text!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Shape, E> {
        self.spend(text_weight(text)).map(|()| Shape::Text)
    }

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_none<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, _: A) -> Result<Shape, A::Error> {
        Err(de::Error::custom(traps::TAG))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Shape, A::Error> {
        let inside = self.inside()?;
        let items = std::iter::from_fn(|| list.next_element_seed(inside).transpose());
        items.collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Shape, A::Error> {
        let inside = self.inside()?;
        let mut values = Vec::new();
        while let Some(key) = map.next_key_seed(inside)? {
            if matches!(key, Shape::List(_) | Shape::Map(_)) {
                return Err(de::Error::custom(traps::COMPLEX_KEY));
            }
            values.push(map.next_value_seed(inside)?);
        }
        Ok(Shape::Map(values))
    }
}

struct Place<'a> {
    text: &'a str,
    /// The last place that was known, which stands in where the next is not.
    last: Span,
    mistakes: &'a mut Vec<Mistake>,
}

/// The second pass.
struct Fill<'a, 'b> {
    shape: &'a Shape,
    key_at: Option<Span>,
    place: &'a mut Place<'b>,
}

impl<'de> DeserializeSeed<'de> for Fill<'_, '_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Node, D::Error> {
        match self.shape {
            Shape::Null => yaml.deserialize_any(self),
            Shape::Text => yaml.deserialize_str(self),
            Shape::List(_) => yaml.deserialize_seq(self),
            Shape::Map(_) => yaml.deserialize_map(self),
        }
    }
}

impl<'a> Fill<'a, '_> {
    fn inner_shapes(&self) -> &'a [Shape] {
        match self.shape {
            Shape::List(shapes) | Shape::Map(shapes) => shapes,
            Shape::Null | Shape::Text => &[],
        }
    }

    fn node(self, first_inside: Option<Span>, value: Value) -> Node {
        Node { at: self.key_at.or(first_inside).unwrap_or(self.place.last), value }
    }
}

impl<'de> Visitor<'de> for Fill<'_, '_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(self.node(None, Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(self.node(None, Value::Null))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        let Place { text: whole, last, .. } = self.place;
        if whole.as_bytes().as_ptr_range().contains(&text.as_ptr()) {
            last.start = text.as_ptr().addr() - whole.as_ptr().addr();
            last.end = last.start + text.len();
        }
        Ok(Node { at: *last, value: Value::Text(text.to_owned()) })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        for shape in self.inner_shapes() {
            items.extend(list.next_element_seed(Fill {
                shape,
                key_at: None,
                place: self.place,
            })?);
        }
        Ok(self.node(items.first().map(|item| item.at), Value::List(items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut entries = Entries::new();
        for shape in self.inner_shapes() {
            let key = Fill { shape: &Shape::Text, key_at: None, place: self.place };
            let Some(Node { at: key_at, value: Value::Text(key) }) = map.next_key_seed(key)? else {
                break;
            };
            let node =
                map.next_value_seed(Fill { shape, key_at: Some(key_at), place: self.place })?;
            match entries.get(&key) {
                Some(first) => {
                    self.place.mistakes.push(Mistake::duplicate("key", &key, key_at, first.key_at));
                }
                None => drop(entries.insert(key, Entry { key_at, node })),
            }
        }
        let first = entries.first().map(|(_, entry)| entry.key_at);
        let entries = apply_merge_key(entries, self.place.mistakes);
        Ok(self.node(first, Value::Map(entries)))
    }
}

/// As YAML defines `<<`: a map's own keys win, then those of the earlier anchor, and nothing merges more deeply.
fn apply_merge_key(mut own: Entries, mistakes: &mut Vec<Mistake>) -> Entries {
    let Some(merge) = own.shift_remove("<<") else { return own };
    let mut merged = Entries::new();
    for source in merge.node.items() {
        if !matches!(source.value, Value::Map(_)) {
            let mistake = Mistake::new(merge.key_at, "`<<` takes a map or a list of maps");
            mistakes.push(mistake.help("an alias is written `*name`"));
        }
        for (key, entry) in source.entries() {
            merged.entry(key.to_owned()).or_insert_with(|| entry.clone());
        }
    }
    merged.extend(own);
    merged
}
