//! One combination of a matrix, and `${{ matrix.NAME }}`.
//!
//! It is filled into the tree before anything is merged or read, so it works in every key and value. What cannot be
//! filled in stays, and is a mistake only if it is still there once the builder has overridden its templates.

use std::ops::Range;

use indexmap::IndexMap;

use super::mistake::Mistake;
use super::node::{Entries, Entry, Node, Span, Value, text_weight};
use super::phrase::locate;
use super::read::Reader;

/// The default is that of a builder without a matrix.
#[derive(Default)]
pub struct Combination<'a>(IndexMap<&'a str, &'a Node>);

impl<'a> FromIterator<(&'a str, &'a Node)> for Combination<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a Node)>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<'a> Combination<'a> {
    /// `path` is like `os` or `gpu.arch`.
    pub fn get(&self, path: &str) -> Option<&'a Node> {
        let mut keys = path.split('.');
        let first = *self.0.get(keys.next()?)?;
        keys.try_fold(first, Node::get)
    }

    /// The paths to offer somebody who wrote a wrong one.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|(key, value)| {
            let inner = value.entries().map(move |(inner, _)| format!("{key}.{inner}"));
            [key.to_string()].into_iter().chain(inner)
        })
    }

    /// A path at which the two have different texts.
    pub fn difference(&self, other: &Self) -> Option<String> {
        self.paths().find(|path| {
            let text = |combination: &Self| combination.get(path).and_then(Node::text);
            text(self).zip(text(other)).is_some_and(|(ours, theirs)| ours != theirs)
        })
    }

    /// A copy of `node` with the values in it. Nothing, if those would weigh more than `budget`.
    pub fn fill(&self, node: &Node, budget: &mut usize, reader: &mut Reader) -> Option<Node> {
        let value = match &node.value {
            Value::Text(text) => match self.whole(text) {
                Some(Node { value: Value::Null, .. }) => Value::Removed,
                Some(value) => {
                    *budget = budget.checked_sub(value.weight())?;
                    value.value.clone()
                }
                None => Value::Text(self.fill_text(text, budget)?),
            },
            Value::List(items) => Value::List(self.fill_list(items, budget, reader)?),
            Value::Map(entries) => Value::Map(self.fill_map(entries, budget, reader)?),
            Value::Null | Value::Removed => node.value.clone(),
        };
        Some(Node { at: node.at, value })
    }

    /// An item that becomes a list gives its own items.
    fn fill_list(
        &self,
        items: &[Node],
        budget: &mut usize,
        reader: &mut Reader,
    ) -> Option<Vec<Node>> {
        let mut filled = Vec::new();
        for item in items {
            match self.fill(item, budget, reader)? {
                Node { value: Value::List(more), .. } if item.text().is_some() => {
                    filled.extend(more)
                }
                Node { value: Value::Removed, .. } => {}
                item => filled.push(item),
            }
        }
        Some(filled)
    }

    fn fill_map(
        &self,
        entries: &Entries,
        budget: &mut usize,
        reader: &mut Reader,
    ) -> Option<Entries> {
        let mut filled = Entries::new();
        for (key, &Entry { key_at, ref node }) in entries {
            let key = self.fill_text(key, budget)?;
            let entry = Entry { key_at, node: self.fill(node, budget, reader)? };
            if let Some(first) = filled.insert(key.clone(), entry) {
                reader.report(Mistake::duplicate("key", &key, key_at, first.key_at));
            }
        }
        Some(filled)
    }

    fn fill_text(&self, text: &str, budget: &mut usize) -> Option<String> {
        let (mut filled, mut done) = (String::new(), 0);
        for (place, path) in mentions(text) {
            let Some(value) = self.get(path).and_then(Node::text) else { continue };
            *budget = budget.checked_sub(1 + text_weight(value))?;
            filled.extend([&text[done..place.start], value]);
            done = place.end;
        }
        Some(filled + &text[done..])
    }

    /// The value that stands for the whole of `text`, which may then be a list or a map.
    fn whole(&self, text: &str) -> Option<&'a Node> {
        let (place, path) = mentions(text).next()?;
        self.get(path).filter(|_| place.len() == text.len())
    }

    /// Reports what [`Self::fill`] has left in `filled`.
    pub fn check(&self, filled: &Node, reader: &mut Reader) -> Option<()> {
        let left = references(filled, reader);
        for (at, path) in &left {
            let name = format!("matrix.{path}");
            match self.get(path) {
                Some(value) => {
                    let message =
                        format!("`{name}` is {}, which cannot be part of a text", value.kind());
                    reader.report(match value.entries().next() {
                        Some((key, _)) => Mistake::new(*at, message)
                            .help(format!("name a key of it: `{name}.{key}`")),
                        None => Mistake::new(*at, message),
                    });
                }
                None if self.0.is_empty() => {
                    let mistake = Mistake::new(*at, format!("unknown name `{name}`"));
                    reader.report(mistake.help("a builder that has this text has no `matrix`"));
                }
                None => self.report_unknown(*at, path, reader),
            }
        }
        left.is_empty().then_some(())
    }

    /// With several maps under one key, it matters which of them lacks the name.
    fn report_unknown(&self, at: Span, path: &str, reader: &mut Reader) {
        let (parent, key) = path.rsplit_once('.').unwrap_or(("", path));
        let (holder, keys) = match self.get(parent) {
            Some(value) => (Some(value.at), Vec::from_iter(value.entries().map(|(key, _)| key))),
            None => (None, Vec::from_iter(self.0.keys().copied())),
        };
        let mistake = Mistake::new(at, format!("unknown name `matrix.{path}`"));
        reader.report(match holder {
            Some(holder) if keys.is_empty() => mistake.also(holder, "this value has no keys"),
            Some(holder) => {
                mistake.also(holder, "this value lacks it").help(super::suggest(key, &keys))
            }
            None => mistake.help(super::suggest(path.split('.').next().unwrap_or(path), &keys)),
        });
    }
}

/// Where `text` has a `${{ matrix.PATH }}`, with the path.
fn mentions(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut done = 0;
    let substitutions = std::iter::from_fn(move || {
        let start = done + text[done..].find("${{")?;
        done = start + text[start..].find("}}")? + 2;
        Some((start..done, text[start + 3..done - 2].trim()))
    });
    substitutions.filter_map(|(place, name)| Some((place, name.strip_prefix("matrix.")?)))
}

pub fn is_mentioned(text: &str) -> bool {
    mentions(text).next().is_some()
}

/// The first few paths that `node` refers to in its keys and values, with their places.
pub fn references(node: &Node, reader: &Reader) -> Vec<(Span, String)> {
    let mut texts = Vec::new();
    gather_texts(node, &mut texts);
    let all = texts.into_iter().flat_map(|(at, text)| {
        mentions(text).map(move |(place, path)| (locate(&text[place], at, reader), path.to_owned()))
    });
    all.take(super::limits::MISTAKES).collect()
}

fn gather_texts<'a>(node: &'a Node, texts: &mut Vec<(Span, &'a str)>) {
    match &node.value {
        Value::Text(text) => texts.push((node.at, text)),
        Value::List(items) => items.iter().for_each(|item| gather_texts(item, texts)),
        Value::Map(_) => node.entries().for_each(|(key, entry)| {
            texts.push((entry.key_at, key));
            gather_texts(&entry.node, texts);
        }),
        Value::Null | Value::Removed => {}
    }
}
