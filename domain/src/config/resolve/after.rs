//! The checks of `after`, which need every builder.

use std::collections::{HashMap, HashSet};

use super::expand::Builders;
use crate::config::Builder;
use crate::config::mistake::Mistake;
use crate::config::node::Span;
use crate::config::read::Reader;
use crate::name::BuilderName;

pub fn check(builders: &Builders, reader: &mut Reader) {
    reader.repeating(builders.all.values(), |builder, reader| {
        builder.after.iter().for_each(|name| check_name(builders, builder, name, reader));
    });
    reader.repeating(cycles(builders), |mistake, reader| reader.report(mistake));
}

fn check_name(builders: &Builders, builder: &Builder, name: &BuilderName, reader: &mut Reader) {
    let at = place(builders, &builder.name, name);
    if !builders.places.contains_key(name) && !builders.has_unknown_names {
        let others = builders.places.keys().filter(|other| **other != builder.name);
        reader.unknown::<()>(at, "builder", name.as_str(), others.map(BuilderName::as_str));
    }
    let theirs = builders.all.get(name).map(|upstream| upstream.repository.as_ref());
    if let (Some(ours), Some(theirs)) = (&builder.repository, theirs)
        && Some(ours) != theirs
    {
        let theirs = theirs.map_or("no repository".to_owned(), |theirs| format!("`{theirs}`"));
        let message = format!("`{name}` tests {theirs}, but `{}` tests `{ours}`", builder.name);
        let help = "a builder comes after others on one commit, so they need the same `repository`";
        reader.report(Mistake::new(at, message).help(help));
    }
}

/// Where `builder` says that it comes after `upstream`.
fn place(builders: &Builders, builder: &BuilderName, upstream: &BuilderName) -> Span {
    let items = builders.after.get(builder).map_or(&[][..], |after| after.items());
    let item = items.iter().find(|item| item.text() == Some(upstream.as_str()));
    item.map_or(builders.places[builder], |item| item.at)
}

/// A depth-first search with a stack of its own, since a chain may be as long as there are builders.
fn cycles(builders: &Builders) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    let mut done = HashSet::new();
    for start in builders.all.values() {
        let mut path = vec![(&start.name, start.after.iter())];
        let mut depths = HashMap::from([(&start.name, 0)]);
        while let Some((name, upstream)) = path.last_mut() {
            let name = *name;
            let Some(next) = upstream.next().filter(|_| !done.contains(name)) else {
                done.insert(name);
                depths.remove(name);
                path.pop();
                continue;
            };
            if let Some(&depth) = depths.get(next) {
                let names = Vec::from_iter(path[depth..].iter().map(|(name, _)| name.as_str()));
                let message = format!("`after` makes a cycle: {} → {next}", names.join(" → "));
                mistakes.push(Mistake::new(place(builders, name, next), message));
                // One is enough for all that led here.
                done.extend(path.drain(..).map(|(name, _)| name));
            } else if let Some(next) = builders.all.get(next) {
                depths.insert(&next.name, path.len());
                path.push((&next.name, next.after.iter()));
            }
        }
    }
    mistakes
}
