//! Which links stay inside a workspace. `place` is where a link is, relative to the workspace.

use std::iter;
use std::path::{Component, Path, PathBuf};

/// Whether `target` stays inside on any host: it first climbs, at most to the workspace, and then only descends.
///
/// A `..` after a name would not do, since that name may be a link to the workspace itself.
pub fn stays_inside(place: &Path, target: &Path) -> bool {
    let mut parts = target.components().filter(|part| *part != Component::CurDir).peekable();
    let climbs = iter::from_fn(|| parts.next_if_eq(&Component::ParentDir)).count();
    !target.as_os_str().is_empty()
        && climbs < place.components().count()
        && parts.all(|part| matches!(part, Component::Normal(_)))
}

/// The target to keep for a link, unless it leads out of the canonical `root`.
pub fn portable(root: &Path, place: &Path, target: &Path) -> Option<PathBuf> {
    let folder = root.join(place.parent()?);
    let written = folder.join(target);
    let end = resolve(&written).filter(|end| end.starts_with(root))?;
    if stays_inside(place, target) {
        return Some(target.to_owned());
    }
    // A link to a link stays one: that one is more likely among the artifacts than its target.
    let next = || Some(resolve(written.parent()?)?.join(written.file_name()?));
    Some(way(&folder, &next().filter(|next| next.starts_with(root)).unwrap_or(end)))
}

/// Follows links as far as the path exists.
fn resolve(path: &Path) -> Option<PathBuf> {
    let (existing, real) =
        path.ancestors().find_map(|part| Some((part, dunce::canonicalize(part).ok()?)))?;
    let missing = path.strip_prefix(existing).ok()?;
    let plain = missing.components().all(|part| matches!(part, Component::Normal(_)));
    plain.then(|| real.components().chain(missing.components()).collect())
}

/// The relative path from a folder to another place.
fn way(from: &Path, to: &Path) -> PathBuf {
    let shared =
        from.components().zip(to.components()).take_while(|(one, other)| one == other).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(to.components().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}
