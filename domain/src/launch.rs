//! What launched workers are called, and how long we wait after a launch that came to nothing.

use std::time::Duration;

use crate::name::{NotAName, WorkerName};

/// With the rest of the name, this leaves room in a DNS label for a prefix or suffix of the user's own.
const STEM: usize = 32;
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);

/// A DNS label, whatever the entry is called. `unique` is random.
pub fn name(entry: &WorkerName, unique: u64) -> Result<WorkerName, NotAName> {
    format!("{}-{unique:016x}", stem(entry)).parse()
}

/// Whether [`name`] gives such names for this entry.
pub fn is_named_for(name: &str, entry: &WorkerName) -> bool {
    let is_unique = |end: &str| end.len() == 16 && end.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once('-').is_some_and(|(start, end)| is_unique(end) && start == stem(entry))
}

fn stem(entry: &WorkerName) -> String {
    let name = entry.as_str().to_ascii_lowercase();
    // The stricter of the two rules for labels wants a letter first.
    let letter = name.starts_with(|first: char| first.is_ascii_digit()).then_some('w');
    let plain = name.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '-' });
    letter.into_iter().chain(plain).take(STEM).collect::<String>().trim_end_matches('-').to_owned()
}

/// Before the next try, after this many failures in a row.
pub fn pause(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_entry_gives_dns_labels() {
        let long = "Long.".repeat(25);
        for (entry, stem) in [
            ("GPU_pool.2+", "gpu-pool-2"),
            ("7nm", "w7nm"),
            (&long, "long-long-long-long-long-long-lo"),
        ] {
            let entry = entry.parse().unwrap();
            let name = name(&entry, 0xab).unwrap();
            assert_eq!(name.as_str(), format!("{stem}-00000000000000ab"));
            assert!(is_named_for(name.as_str(), &entry) && !is_named_for(stem, &entry));
        }
    }

    #[test]
    fn pauses_double_up_to_five_minutes() {
        assert_eq!([1, 2, 3, 9, u32::MAX].map(|it| pause(it).as_secs()), [2, 4, 8, 300, 300]);
    }
}
