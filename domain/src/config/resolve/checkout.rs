//! Resolves a builder's checkouts, and gives each a folder of its own.

use protocol::WorkspacePath;

use super::scope::{BUILD, INSTALL, folder};
use super::{is_defined, names};
use crate::config::forms::Checkouts;
use crate::config::keys;
use crate::config::limits;
use crate::config::mistake::Mistake;
use crate::config::node::{Node, Span};
use crate::config::read::{At, Reader};
use crate::config::recipe::{Checkout, ExtraCheckout};
use crate::name::RepositoryName;

const SOURCE: &str = "src";

pub fn repository(name: &At<String>, tree: &Node, reader: &mut Reader) -> Option<RepositoryName> {
    if !is_defined(tree, "repositories", name) {
        return reader.unknown(name.at, "repository", name, names(tree, "repositories"));
    }
    name.parse().ok()
}

/// `own` is the builder's repository.
pub fn resolve(
    keys: Option<&Checkouts>,
    own: Option<&RepositoryName>,
    tree: &Node,
    reader: &mut Reader,
) -> Vec<Checkout> {
    let Some(Checkouts(all)) = keys else {
        return vec![Checkout { dir: folder(SOURCE), extra: None, submodules: Default::default() }];
    };
    if let Some(excess) = all.get(limits::CHECKOUTS) {
        let message = format!("a builder has at most {} checkouts", limits::CHECKOUTS);
        reader.report(Mistake::new(excess.at, message));
    }
    let all = all.iter().take(limits::CHECKOUTS);
    let mut all: Vec<_> = all.map(|keys| (keys, extra(keys, own, tree, reader))).collect();
    all.sort_by_key(|(_, extra)| extra.is_some());

    let mut checkouts: Vec<Checkout> = Vec::new();
    for (keys, extra) in all {
        let repository =
            keys.repository.as_ref().map(|name| name.as_str()).or(own.map(RepositoryName::as_str));
        let default = repository.filter(|_| !checkouts.is_empty()).unwrap_or(SOURCE);
        let (at, dir) = keys.dir.as_ref().map_or((keys.at, default), |dir| (dir.at, dir.as_str()));
        let dir = own_folder(at, dir, &checkouts).unwrap_or_else(|mistake| {
            reader.report(mistake);
            folder(SOURCE)
        });
        checkouts.push(Checkout { dir, extra, submodules: keys.submodules.unwrap_or_default() });
    }
    checkouts
}

fn extra(
    keys: &keys::Checkout,
    own: Option<&RepositoryName>,
    tree: &Node,
    reader: &mut Reader,
) -> Option<ExtraCheckout> {
    let repository = match &keys.repository {
        Some(name) => repository(name, tree, reader)?,
        None => own?.clone(),
    };
    let reference = keys.r#ref.as_ref().map(|reference| reference.0.clone());
    (reference.is_some() || Some(&repository) != own)
        .then_some(ExtraCheckout { repository, reference })
}

/// Cleaning one folder must not harm another.
fn own_folder(at: Span, dir: &str, earlier: &[Checkout]) -> Result<WorkspacePath, Mistake> {
    let dir: WorkspacePath = dir.parse().map_err(|error| Mistake::new(at, format!("{error}")))?;
    let others = earlier.iter().map(|checkout| checkout.dir.clone());
    let mut taken = [folder(BUILD), folder(INSTALL)].into_iter().chain(others);
    match taken.find(|other| other.contains(&dir) || dir.contains(other)) {
        None => Ok(dir),
        Some(other) => {
            Err(Mistake::new(at, format!("a checkout in `{dir}` would overlap `{other}`")).help(
                "give it a `dir` of its own, beside `build`, `install` and the other checkouts",
            ))
        }
    }
}
