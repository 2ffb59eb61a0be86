//! Prints what this host would report about itself.

use std::io::Write;
use std::path::Path;

use bytesize::ByteSize;
use protocol::{Facts, Gpu};

use crate::facts;

pub async fn print(json: bool) -> anyhow::Result<()> {
    let facts = facts::gather(Path::new(".")).await;
    let text = if json { serde_json::to_string_pretty(&facts)? } else { table(facts) };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

fn table(facts: Facts) -> String {
    let Facts { os, os_version, kernel, arch, cpu, cpus, memory, disk, .. } = facts;
    let Facts { tools, gpus, gpu_problem, .. } = facts;
    let host = [
        ("os", format!("{os} ({os_version})")),
        ("kernel", kernel),
        ("arch", arch),
        ("cpu", cpu),
        ("cpus", cpus.to_string()),
        ("memory", ByteSize(memory).to_string()),
        ("disk", format!("{} free", ByteSize(disk))),
    ];
    let gpus = gpus.into_iter().map(describe).chain(gpu_problem).map(|line| ("gpu", line));
    let rows =
        host.into_iter().chain(gpus).map(|(name, value)| (name.to_owned(), value)).chain(tools);
    rows.map(|(name, value)| format!("{name:<8} {value}")).collect::<Vec<_>>().join("\n")
}

fn describe(Gpu { id, vendor, arch, name, memory, driver }: Gpu) -> String {
    let memory = if memory == 0 { String::new() } else { ByteSize(memory).to_string() };
    let driver = if driver.is_empty() { driver } else { format!("driver {driver}") };
    let known: Vec<_> =
        [arch, name, memory, driver].into_iter().filter(|it| !it.is_empty()).collect();
    format!("{vendor} {id}: {}", known.join(", "))
}
