//! Chooses which workspaces to give up.

use protocol::WorkspacePath;

use crate::workspace::Kept;

/// In bytes, for a file system of `size` bytes.
pub fn default_reserve(size: Option<u64>) -> u64 {
    (size.unwrap_or(u64::MAX) / 20).min(1_000_000_000)
}

/// Removes the condemned, and then the least recently used until there is room. `remove` says whether it could.
pub fn make_room(
    kept: &mut Vec<Kept>,
    wanted: Option<&WorkspacePath>,
    has_room: impl Fn() -> bool,
    mut remove: impl FnMut(&Kept) -> bool,
) {
    kept.sort_by_key(|it| (!it.condemned, Some(&it.name) == wanted, it.last_used));
    kept.retain(|it| !((it.condemned || !has_room()) && remove(it)));
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn the_oldest_go_first_and_no_more_than_are_needed() {
        let workspace = |(name, day): (&str, u64)| Kept {
            name: name.parse().unwrap(),
            last_used: UNIX_EPOCH + Duration::from_secs(day),
            condemned: name == "condemned",
            root: name.into(),
            record: name.into(),
            made: true,
            disposable: false,
        };
        let all =
            [("new", 5), ("wanted", 1), ("condemned", 6), ("old", 3), ("busy", 2), ("fair", 4)];
        let (mut kept, removed) = (all.map(workspace).into(), RefCell::new(Vec::new()));

        let remove = |it: &Kept| {
            let idle = it.name.to_string() != "busy";
            removed.borrow_mut().extend(idle.then(|| it.name.to_string()));
            idle
        };
        make_room(
            &mut kept,
            Some(&"wanted".parse().unwrap()),
            || removed.borrow().len() == 3,
            remove,
        );

        assert_eq!(removed.into_inner(), ["condemned", "old", "fair"]);
        assert_eq!(kept.len(), 3);
    }

    #[test]
    fn a_small_disk_has_a_small_reserve() {
        assert_eq!(default_reserve(Some(2_000_000_000)), 100_000_000);
        assert_eq!(default_reserve(Some(500_000_000_000)), 1_000_000_000);
    }
}
