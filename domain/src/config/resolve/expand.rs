//! From the entries of `builders` to builders: one for each, or one for each combination of its matrix.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::builder;
use super::rules::Rules;
use crate::config::combination::{self, Combination};
use crate::config::inherit::{Templates, excuse_nulls};
use crate::config::mistake::Mistake;
use crate::config::node::{Entry, Node, Span, Value};
use crate::config::read::Reader;
use crate::config::{Builder, keys, limits};
use crate::name::BuilderName;

#[derive(Default)]
pub struct Builders {
    pub all: IndexMap<BuilderName, Builder>,
    /// Where each is named, even one that has mistakes: that does not dangle.
    pub places: IndexMap<BuilderName, Span>,
    /// A mistake hides some names, so any name may exist.
    pub has_unknown_names: bool,
    /// The `after` of those that have one, for its places.
    pub after: HashMap<BuilderName, Node>,
}

pub fn builders(tree: &Node, rules: Rules, reader: &mut Reader) -> Builders {
    let maps = |section| {
        let entries = tree.get(section).into_iter().flat_map(Node::entries);
        entries.filter(|(_, entry)| matches!(entry.node.value, Value::Map(_)))
    };
    let templates = Templates::new(tree.get("templates"));
    let mut expansion = Expansion { tree, templates, rules, builders: Builders::default() };
    for (name, entry) in maps("builders") {
        if expansion.add_entry(name, entry, reader).is_none() {
            expansion.builders.has_unknown_names = true;
            expansion.check_alone(entry.node.clone(), true, reader);
        }
    }
    // A builder need not show all of a template's mistakes: it may override them, and there may be no builder.
    let merged: Vec<_> = maps("templates")
        .map(|(name, entry)| (name, entry, expansion.templates.template(name, &entry.node, reader)))
        .collect();
    for (name, entry, merged) in merged {
        let incomplete = merged.is_none() || expansion.templates.is_used(name);
        expansion.check_alone(merged.unwrap_or_else(|| entry.node.clone()), incomplete, reader);
    }
    expansion.builders
}

struct Expansion<'a> {
    tree: &'a Node,
    templates: Templates<'a>,
    rules: Rules,
    builders: Builders,
}

impl<'a> Expansion<'a> {
    /// Returns nothing if a mistake hides which builders the entry makes.
    fn add_entry(&mut self, name: &str, entry: &'a Entry, reader: &mut Reader) -> Option<()> {
        let matrix = self.templates.matrix(&entry.node, reader)?;
        let combinations = match &matrix {
            Some(matrix) => matrix.combinations(reader)?,
            None => vec![Combination::default()],
        };
        if self.builders.places.len() + combinations.len() > limits::BUILDERS {
            // Each further entry would say the same.
            self.templates.exhaust();
            let message = format!("a configuration has at most {} builders", limits::BUILDERS);
            return reader.refuse(Mistake::new(entry.key_at, message));
        }
        let written = Node { at: entry.key_at, value: Value::Text(name.to_owned()) };
        let mut named: HashMap<BuilderName, &Combination<'_>> = HashMap::new();
        reader.repeating(&combinations, |combination, reader| {
            let name = self.name(&written, combination, reader);
            let name = name.filter(|name| match named.insert(name.clone(), combination) {
                Some(first) => {
                    reader.report(same_name(name, written.at, first.difference(combination)));
                    false
                }
                None => self.claim(name, written.at, reader),
            });
            self.builders.has_unknown_names |= name.is_none();
            self.add(name, &entry.node, combination, reader);
        });
        Some(())
    }

    fn name(
        &mut self,
        written: &Node,
        combination: &Combination<'_>,
        reader: &mut Reader,
    ) -> Option<BuilderName> {
        let name = self.templates.fill(written, combination, reader)?;
        combination.check(&name, reader)?;
        reader.read(&name)
    }

    fn claim(&mut self, name: &BuilderName, at: Span, reader: &mut Reader) -> bool {
        let first = *self.builders.places.entry(name.clone()).or_insert(at);
        if first != at {
            reader.report(Mistake::duplicate("builder", name.as_str(), at, first));
        }
        first == at
    }

    fn add(
        &mut self,
        name: Option<BuilderName>,
        own: &'a Node,
        combination: &Combination<'_>,
        reader: &mut Reader,
    ) {
        if self.templates.is_exhausted() {
            return;
        }
        let Some(merged) = self.templates.builder(own, combination, reader) else {
            return self.check_alone(own.clone(), true, reader);
        };
        let (Some(()), Some(name)) = (combination.check(&merged, reader), name) else {
            return self.check_alone(merged, true, reader);
        };
        self.builders.after.extend(merged.get("after").map(|after| (name.clone(), after.clone())));
        let builder = builder::resolve(name, &merged, self.tree, &mut self.rules, reader);
        self.builders.all.extend(builder.map(|builder| (builder.name.clone(), builder)));
    }

    /// Reports the mistakes in keys that make no builder.
    fn check_alone(&mut self, mut node: Node, incomplete: bool, reader: &mut Reader) {
        if incomplete || !combination::references(&node, reader).is_empty() {
            excuse_nulls(&mut node);
        }
        if let Some(keys) = reader.without_matrix::<keys::Builder>(&node) {
            self.rules.with(&keys.rules, reader);
        }
    }
}

fn same_name(name: &BuilderName, at: Span, difference: Option<String>) -> Mistake {
    let help = match difference {
        Some(path) => format!("put `${{{{ matrix.{path} }}}}` in the name"),
        None => "the matrix has a value twice".to_owned(),
    };
    Mistake::new(at, format!("two combinations of the matrix are both named `{name}`")).help(help)
}
