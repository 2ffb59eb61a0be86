//! A worker's facts as people read them, and what changed between two builds.

use bytesize::ByteSize;
use indexmap::IndexMap;
use protocol::Facts;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct FactChange {
    pub fact: String,
    /// Either is absent where the host had no such thing.
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Each fact that could change a build's result, by name. Free disk is not one: it differs every time.
pub fn listed(facts: &Facts) -> IndexMap<String, String> {
    // The kernel keeps a little more or less for itself at each boot.
    let size = |bytes: u64| {
        if bytes == 0 { String::new() } else { format!("{:.0}", ByteSize(bytes).display().iec()) }
    };
    let words = |words: &[&str]| {
        words.iter().copied().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(", ")
    };
    let mut listed = IndexMap::from([
        ("system".to_owned(), words(&[&facts.os, &facts.os_version, &facts.arch])),
        ("kernel".to_owned(), facts.kernel.clone()),
        ("processor".to_owned(), words(&[&facts.cpu, &format!("{} CPUs", facts.cpus)])),
        ("memory".to_owned(), size(facts.memory)),
        ("GPU problem".to_owned(), facts.gpu_problem.clone().unwrap_or_default()),
    ]);
    for gpu in &facts.gpus {
        listed.insert(
            format!("{} GPU {}", gpu.vendor, gpu.id),
            words(&[&gpu.name, &gpu.arch, &size(gpu.memory)]),
        );
        listed.insert(format!("{} driver", gpu.vendor), gpu.driver.clone());
    }
    listed.extend(facts.tools.clone());
    listed.retain(|_, value| !value.is_empty());
    listed
}

pub fn changes(before: &Facts, after: &Facts) -> Vec<FactChange> {
    let (before, after) = (listed(before), listed(after));
    let names = after.keys().chain(before.keys().filter(|&name| !after.contains_key(name)));
    let change = |name: &String| FactChange {
        fact: name.clone(),
        before: before.get(name).cloned(),
        after: after.get(name).cloned(),
    };
    let is_known = |value: &Option<String>| value.as_deref() != Some(Facts::UNKNOWN_VERSION);
    let differs =
        |it: &FactChange| it.before != it.after && is_known(&it.before) && is_known(&it.after);
    names.map(change).filter(differs).collect()
}

#[cfg(test)]
mod tests {
    use protocol::Gpu;

    use super::*;

    #[test]
    fn a_tool_that_was_too_slow_to_answer_has_not_changed() {
        let with = |version: &str| Facts {
            tools: [("cmake".into(), version.into())].into(),
            ..Facts::default()
        };
        assert_eq!(changes(&with(Facts::UNKNOWN_VERSION), &with("4.5.1")), []);
        assert_eq!(changes(&with("4.5.1"), &with(Facts::UNKNOWN_VERSION)), []);
    }

    #[test]
    fn a_new_driver_and_a_lost_tool_are_changes_and_free_disk_is_not() {
        let gpu = |driver: &str| Gpu {
            id: "0".into(),
            vendor: "nvidia".into(),
            driver: driver.into(),
            ..Gpu::default()
        };
        let tools = [("ccache".to_owned(), "4.8".to_owned())].into();
        let before =
            Facts { gpus: vec![gpu("550")], tools, disk: 9, memory: 64 << 30, ..Facts::default() };
        let after = Facts {
            gpus: vec![gpu("570")],
            disk: 1,
            memory: (64 << 30) - 4096,
            ..Facts::default()
        };

        let expected = [
            FactChange {
                fact: "nvidia driver".into(),
                before: Some("550".into()),
                after: Some("570".into()),
            },
            FactChange { fact: "ccache".into(), before: Some("4.8".into()), after: None },
        ];
        assert_eq!(changes(&before, &after), expected);
    }
}
