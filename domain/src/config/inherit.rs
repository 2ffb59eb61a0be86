//! Inheritance: from templates to a builder, and from there to its stages and steps.
//!
//! It works on the tree, before anything is read, so it holds for every key. A null that removes nothing stays in the
//! tree, where reading reports it.

use std::collections::{HashMap, HashSet};

use super::combination::Combination;
use super::limits;
use super::matrix::Matrix;
use super::mistake::Mistake;
use super::node::{Entries, Entry, Node, Span, Value};
use super::read::{At, Reader};

const MATRIX: &str = "matrix";
/// The keys that a step inherits from its stage.
const VARIABLES: [&str; 2] = ["env", "secrets"];

pub struct Templates<'a> {
    section: Option<&'a Node>,
    used: HashSet<&'a str>,
    /// Values that may still be copied.
    budget: usize,
}

impl<'a> Templates<'a> {
    pub fn new(section: Option<&'a Node>) -> Self {
        Self { section, used: HashSet::new(), budget: limits::INHERITED_VALUES }
    }

    /// Whether anything so far extends this template.
    pub fn is_used(&self, name: &str) -> bool {
        self.used.contains(name)
    }

    /// Whether a limit was passed, and so nothing more is merged.
    pub fn is_exhausted(&self) -> bool {
        self.budget == 0
    }

    pub fn exhaust(&mut self) {
        self.budget = 0;
    }

    /// A template with all that it inherits, but from templates that only a matrix names.
    pub fn template(&mut self, name: &'a str, own: &'a Node, reader: &mut Reader) -> Option<Node> {
        let layers =
            self.layers(own, Lineage { open: vec![name], ..Lineage::default() }, reader)?;
        let mut merged = empty(own.at);
        for layer in layers {
            self.spend(layer.weight(), own.at, reader)?;
            merge_builder(&mut merged, layer);
        }
        self.hand_down(&mut merged, reader)?;
        Some(merged)
    }

    /// A builder's matrix, if it has or inherits one.
    pub fn matrix(&mut self, own: &'a Node, reader: &mut Reader) -> Option<Option<Matrix>> {
        self.spend(1, own.at, reader)?;
        let layers = self.layers(own, Lineage::default(), reader)?;
        let mut matrices = layers.iter().filter_map(|layer| layer.get(MATRIX));
        self.spend(matrices.clone().map(Node::weight).sum(), own.at, reader)?;
        let Some(mut merged) = matrices.next().cloned() else { return Some(None) };
        matrices.for_each(|matrix| merge(&mut merged, matrix));
        if merged.is_removed() {
            return Some(None);
        }
        let matrix: Matrix = reader.read(&merged)?;
        self.spend(matrix.weight(reader)?, merged.at, reader)?;
        Some(Some(matrix))
    }

    /// A builder with all that it inherits, for one combination of its [`Self::matrix`].
    pub fn builder(
        &mut self,
        own: &'a Node,
        combination: &Combination<'_>,
        reader: &mut Reader,
    ) -> Option<Node> {
        let lineage = Lineage { combination: Some(combination), ..Lineage::default() };
        let layers = self.layers(own, lineage, reader)?;
        let fixed = self.layers(own, Lineage::default(), reader)?;
        let mut merged = empty(own.at);
        for layer in layers {
            if let Some(matrix) = layer.get(MATRIX)
                && !fixed.iter().any(|fixed| std::ptr::eq(*fixed, layer))
            {
                let message = "a template that a matrix names cannot have a `matrix`";
                return reader.refuse(Mistake::new(matrix.at, message));
            }
            let others = layer.entries().filter(|(key, _)| *key != MATRIX);
            let others = others.map(|(key, entry)| (key.to_owned(), entry.clone())).collect();
            let layer = Node { at: layer.at, value: Value::Map(others) };
            self.spend(layer.weight(), own.at, reader)?;
            merge_builder(&mut merged, &self.fill(&layer, combination, reader)?);
        }
        self.hand_down(&mut merged, reader)?;
        Some(merged)
    }

    pub fn fill(
        &mut self,
        node: &Node,
        combination: &Combination<'_>,
        reader: &mut Reader,
    ) -> Option<Node> {
        let mut left = self.budget;
        let filled = combination.fill(node, &mut left, reader);
        self.spend(
            if filled.is_some() { self.budget - left } else { self.budget },
            node.at,
            reader,
        )?;
        filled
    }

    /// What is merged to make `own`, which comes last.
    fn layers(
        &mut self,
        own: &'a Node,
        mut lineage: Lineage<'a, '_>,
        reader: &mut Reader,
    ) -> Option<Vec<&'a Node>> {
        self.trace(own, &mut lineage, reader)?;
        Some(lineage.done.into_iter().map(|(_, layer)| layer).chain([own]).collect())
    }

    /// Lists the templates below `node`, each after those that it extends, and only once.
    fn trace(
        &mut self,
        node: &'a Node,
        lineage: &mut Lineage<'a, '_>,
        reader: &mut Reader,
    ) -> Option<()> {
        let Some(extends) = node.get("extends") else { return Some(()) };
        let mut whole = Some(());
        for parent in self.parents(extends, lineage.combination, reader)? {
            whole = self.trace_parent(&parent, lineage, reader).and(whole);
            if self.budget == 0 {
                return None;
            }
        }
        whole
    }

    fn parents(
        &mut self,
        extends: &Node,
        combination: Option<&Combination<'_>>,
        reader: &mut Reader,
    ) -> Option<Vec<At<String>>> {
        let Some(combination) = combination else {
            let names = Node { at: extends.at, value: Value::List(extends.items().to_vec()) };
            return reader.without_matrix(&names);
        };
        let names = self.fill(extends, combination, reader)?;
        combination.check(&names, reader)?;
        if names.is_removed() { Some(Vec::new()) } else { reader.read(&names) }
    }

    fn trace_parent(
        &mut self,
        parent: &At<String>,
        lineage: &mut Lineage<'a, '_>,
        reader: &mut Reader,
    ) -> Option<()> {
        self.spend(1, parent.at, reader)?;
        let Some((name, template)) = self.find(parent) else {
            let names = self.section.into_iter().flat_map(Node::entries).map(|(name, _)| name);
            return reader.unknown(parent.at, "template", parent, names);
        };
        self.used.insert(name);
        if let Some(first) = lineage.open.iter().position(|open| *open == name) {
            return reader.refuse(self.cycle(&lineage.open[first..], parent.at));
        }
        if lineage.done.iter().any(|(done, _)| *done == name) {
            return Some(());
        }
        if lineage.open.len() + lineage.done.len() >= limits::TEMPLATES {
            let message =
                format!("a builder extends at most {} templates in all", limits::TEMPLATES);
            // Each further template of such a chain would say the same.
            self.budget = 0;
            return reader.refuse(Mistake::new(parent.at, message));
        }
        lineage.open.push(name);
        let whole = self.trace(template, lineage, reader);
        lineage.open.pop();
        lineage.done.push((name, template));
        whole
    }

    fn find(&self, name: &str) -> Option<(&'a str, &'a Node)> {
        let Value::Map(templates) = &self.section?.value else { return None };
        templates.get_key_value(name).map(|(name, entry)| (name.as_str(), &entry.node))
    }

    /// Told from its first name in the alphabet, so that it is one mistake wherever it was entered.
    fn cycle(&self, names: &[&str], closed_at: Span) -> Mistake {
        let mut names = names.to_vec();
        let first = (0..names.len()).min_by_key(|&index| names[index]).unwrap_or_default();
        names.rotate_left(first);
        let extends = self.find(names[0]).and_then(|(_, template)| template.get("extends"));
        let message = format!("`extends` makes a cycle: {} → {}", names.join(" → "), names[0]);
        Mistake::new(extends.map_or(closed_at, |extends| extends.at), message)
    }

    fn spend(&mut self, weight: usize, at: Span, reader: &mut Reader) -> Option<()> {
        if weight < self.budget {
            self.budget -= weight;
            return Some(());
        }
        if std::mem::take(&mut self.budget) > 0 {
            let mistake = Mistake::new(at, "the configuration is too large once all is inherited");
            reader
                .report(mistake.help(format!("the limit is {} values", limits::INHERITED_VALUES)));
        }
        None
    }

    /// Completes each stage's `cmake` and variables with the builder's, and a step's own with its stage's.
    fn hand_down(&mut self, builder: &mut Node, reader: &mut Reader) -> Option<()> {
        self.hand_to_steps(builder, reader)?;
        let shared = ["cmake", "env", "secrets"].map(|key| (key, builder.get(key).cloned()));
        for stage in builder.get_mut("stages").map_or(&mut [][..], Node::items_mut) {
            for (key, inherited) in &shared {
                let Some(mut inherited) = inherited.clone() else { continue };
                self.spend(inherited.weight(), stage.at, reader)?;
                if stage.get("compiler").is_some() {
                    forget_compilers(&mut inherited);
                }
                put_under(stage, key, inherited);
            }
            self.hand_to_steps(stage, reader)?;
        }
        Some(())
    }

    fn hand_to_steps(&mut self, stage: &mut Node, reader: &mut Reader) -> Option<()> {
        let shared = VARIABLES.map(|key| (key, stage.get(key).cloned()));
        // Each step gets a copy of these in the end, whether or not it adds to them.
        let weight = VARIABLES
            .iter()
            .chain(&["cmake"])
            .filter_map(|key| stage.get(key))
            .map(Node::weight)
            .sum();
        for step in stage.get_mut("steps").map_or(&mut [][..], Node::items_mut) {
            self.spend(weight, step.at, reader)?;
            for (key, inherited) in &shared {
                let (Some(inherited), Some(own)) = (inherited, step.get_mut(key)) else { continue };
                match own.value {
                    Value::Null => own.value = Value::Map(Entries::new()),
                    _ => put_under(step, key, inherited.clone()),
                }
            }
        }
        Some(())
    }
}

#[derive(Default)]
struct Lineage<'a, 'b> {
    /// Without one, the templates that a matrix names are left out.
    combination: Option<&'b Combination<'b>>,
    open: Vec<&'a str>,
    done: Vec<(&'a str, &'a Node)>,
}

fn empty(at: Span) -> Node {
    Node { at, value: Value::Map(Entries::new()) }
}

/// Makes `inherited` the base of what `node` has at `key`.
fn put_under(node: &mut Node, key: &str, mut inherited: Node) {
    let Some(entries) = node.entries_mut() else { return };
    if let Some(own) = entries.get(key) {
        merge_key(key, &mut inherited, &own.node);
    }
    entries.insert(key.to_owned(), Entry { key_at: inherited.at, node: inherited });
}

/// The builder's choice of compiler is for its first stage. It must not quietly undo a later stage's `compiler`.
fn forget_compilers(cmake_or_env: &mut Node) {
    if let Some(defines) = cmake_or_env.get_mut("defines") {
        return forget_compilers(defines);
    }
    for (key, entry) in cmake_or_env.entries_mut().into_iter().flatten() {
        let name = key.split(':').next();
        if matches!(name, Some("CC" | "CXX" | "CMAKE_C_COMPILER" | "CMAKE_CXX_COMPILER")) {
            entry.node.value = Value::Removed;
        }
    }
}

fn merge(base: &mut Node, over: &Node) {
    merge_with(base, over, |_, base, over| merge(base, over));
}

/// For a map that is one value: `{file: PATH}` over `{env: NAME}` is not both.
fn replace(base: &mut Node, over: &Node) {
    match over.value {
        Value::Map(_) => *base = over.clone(),
        _ => merge(base, over),
    }
}

/// Maps merge, each key that both have by `both`. Null removes, and anything else replaces.
fn merge_with(base: &mut Node, over: &Node, both: fn(&str, &mut Node, &Node)) {
    base.at = over.at;
    match (&mut base.value, &over.value) {
        (Value::Map(entries), Value::Map(new)) => {
            for (key, entry) in new {
                match entries.get_mut(key) {
                    Some(old) => both(key, &mut old.node, &entry.node),
                    None => drop(entries.insert(key.clone(), entry.clone())),
                }
            }
        }
        (Value::Null, Value::Null) => {}
        (old, Value::Null) => *old = Value::Removed,
        (old, new) => *old = new.clone(),
    }
}

fn merge_builder(base: &mut Node, over: &Node) {
    for (given, replaced) in [("stages", "steps"), ("steps", "stages")] {
        let is_given = over.get(given).is_some_and(|node| !matches!(node.value, Value::Null));
        if let Some(inherited) = base.get_mut(replaced).filter(|_| is_given) {
            inherited.value = Value::Removed;
        }
    }
    merge_with(base, over, merge_key);
}

/// A single step, stage or rule is a list of one, although it looks like a map.
fn merge_key(key: &str, base: &mut Node, over: &Node) {
    let is_list = |node: &Node| matches!(node.value, Value::List(_) | Value::Map(_));
    match key {
        "secrets" => merge_with(base, over, |_, base, over| replace(base, over)),
        "steps" | "rules" if is_list(over) => *base = over.clone(),
        "stages" if is_list(base) && is_list(over) => merge_stages(base, over),
        _ => merge(base, over),
    }
}

fn merge_stages(base: &mut Node, over: &Node) {
    let name = |stage: &Node| Some(stage.get("name")?.text()?.to_owned());
    let mut stages = base.items().to_vec();
    let places = stages.iter().enumerate().filter_map(|(index, stage)| Some((name(stage)?, index)));
    let mut inherited: HashMap<String, usize> = places.collect();
    for stage in over.items() {
        // A name that comes again is added, to be reported as a duplicate.
        match name(stage).and_then(|name| inherited.remove(&name)) {
            Some(index) => merge_with(&mut stages[index], stage, merge_key),
            None => stages.push(stage.clone()),
        }
    }
    *base = Node { at: over.at, value: Value::List(stages) };
}

/// For a template that is checked by itself: its nulls may remove what another of a builder's templates gives.
pub fn excuse_nulls(node: &mut Node) {
    match &mut node.value {
        Value::Map(entries) => {
            for (key, entry) in entries {
                match entry.node.value {
                    Value::Null => entry.node.value = Value::Removed,
                    _ if key == "steps" => {
                        for key in VARIABLES {
                            let steps = entry.node.items_mut().iter_mut();
                            steps.filter_map(|step| step.get_mut(key)).for_each(excuse_nulls);
                        }
                    }
                    _ => excuse_nulls(&mut entry.node),
                }
            }
        }
        Value::List(items) => items.iter_mut().for_each(excuse_nulls),
        Value::Null | Value::Removed | Value::Text(_) => {}
    }
}
