//! YAML as a tree that keeps each value's text and place.

use indexmap::IndexMap;

/// Bytes of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// An index into [`Reader::files`](super::read::Reader::files).
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Where a mistake in it is shown. For a list or a map that is its key, if it has one.
    pub at: Span,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// A null that has removed an inherited key.
    Removed,
    Text(String),
    List(Vec<Node>),
    Map(Entries),
}

pub type Entries = IndexMap<String, Entry>;

#[derive(Clone, Debug)]
pub struct Entry {
    pub key_at: Span,
    pub node: Node,
}

/// What a text counts for against the limits on size, beyond the 1 of any value.
pub fn text_weight(text: &str) -> usize {
    text.len() / 64
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_removed(&self) -> bool {
        matches!(self.value, Value::Removed)
    }

    /// The entries of a map. Anything else has none.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let entries = match &self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        };
        let entries = entries.into_iter().flatten().map(|(key, entry)| (key.as_str(), entry));
        entries.filter(|(_, entry)| !entry.node.is_removed())
    }

    pub fn entries_mut(&mut self) -> Option<&mut Entries> {
        match &mut self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Map(entries) => Some(&entries.get(key)?.node).filter(|node| !node.is_removed()),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        Some(&mut self.entries_mut()?.get_mut(key)?.node)
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn items_mut(&mut self) -> &mut [Self] {
        match self {
            Self { value: Value::List(items), .. } => items,
            _ => std::slice::from_mut(self),
        }
    }

    /// Roughly, the number of values in it.
    pub fn weight(&self) -> usize {
        1 + match &self.value {
            Value::Null | Value::Removed => 0,
            Value::Text(text) => text_weight(text),
            Value::List(items) => items.iter().map(Self::weight).sum(),
            Value::Map(entries) => {
                entries.iter().map(|(key, entry)| text_weight(key) + entry.node.weight()).sum()
            }
        }
    }

    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null | Value::Removed => "nothing",
            Value::Text(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }
}
