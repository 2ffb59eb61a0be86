//! AMD's devices, from the kernel's topology. `amd-smi` adds their names, and stands in where there is no topology.

use std::fs;
use std::path::{Path, PathBuf};

use protocol::{Ending, Gpu};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Device, PROBE_TIMEOUT, Survey, ask, known};

pub const VISIBLE: &str = "ROCR_VISIBLE_DEVICES";
const TOOL: &str = "amd-smi";
const NODES: &str = "class/kfd/kfd/topology/nodes";

/// `visible` is the inherited list of devices.
pub async fn survey(visible: Option<&str>) -> Survey {
    if visible == Some("") {
        return Survey::default();
    }
    let (devices, listed) = tokio::join!(topology(), list());
    let mut devices = match devices {
        Ok(devices) => devices,
        Err(problem) => return Survey::failed(problem),
    };
    let (listed, problem) = listed.map_or_else(|problem| (vec![], Some(problem)), |it| (it, None));
    for Device { gpu, .. } in devices.iter_mut().filter(|device| device.gpu.name.is_empty()) {
        // The tool counts in another order than the runtime, so a name is taken only if it is the only one possible.
        let mut names = listed.iter().filter(|it| it.arch == gpu.arch).map(|it| &it.name);
        let only = names.next().filter(|&first| names.all(|name| name == first));
        gpu.name = only.cloned().unwrap_or_default();
    }
    if devices.is_empty() {
        devices = listed.into_iter().map(|gpu| Device { gpu, uuid: None }).collect();
    }
    Survey { devices, problem }
}

async fn topology() -> Result<Vec<Device>, String> {
    let sysfs = PathBuf::from(std::env::var_os("BUILDWRIGHT_SYSFS").unwrap_or("/sys".into()));
    let (nodes, limit) = (sysfs.join(NODES), PROBE_TIMEOUT.as_secs());
    let hung = format!("{} did not answer within {limit} s", nodes.display());
    // On a thread of its own, because the runtime would wait for one of its pool before it let the worker exit.
    let (sender, read) = oneshot::channel();
    let _ = std::thread::Builder::new().spawn(move || sender.send(read_topology(&sysfs)));
    timeout(PROBE_TIMEOUT, read).await.ok().and_then(Result::ok).ok_or(hung)
}

fn read_topology(sysfs: &Path) -> Vec<Device> {
    let entries = fs::read_dir(sysfs.join(NODES)).into_iter().flatten().flatten();
    let mut nodes: Vec<(u32, _)> = entries
        .filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, it.path())))
        .collect();
    nodes.sort();
    let mut devices = Vec::new();
    for (_, node) in nodes {
        // Neither a CPU nor a device that a container was denied has an index.
        let properties = read(&node.join("properties"));
        let Some(version) = property(&properties, "gfx_target_version") else { continue };
        let product =
            |minor| read(&sysfs.join(format!("class/drm/renderD{minor}/device/product_name")));
        let gpu = Gpu {
            id: devices.len().to_string(),
            vendor: "amd".into(),
            arch: format!("gfx{}{}{:x}", version / 10_000, version / 100 % 100, version % 100),
            name: known(
                &property(&properties, "drm_render_minor").map(product).unwrap_or_default(),
            ),
            memory: property(&read(&node.join("mem_banks/0/properties")), "size_in_bytes")
                .unwrap_or(0),
            driver: known(&read(&sysfs.join("module/amdgpu/version"))),
        };
        let uuid = property(&properties, "unique_id").map(|id| format!("GPU-{id:016x}"));
        devices.push(Device { gpu, uuid });
    }
    devices
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default()
}

/// The kernel writes 0 for what does not apply.
fn property(properties: &str, key: &str) -> Option<u64> {
    let (_, value) =
        properties.lines().filter_map(|it| it.split_once(' ')).find(|it| it.0 == key)?;
    value.trim().parse().ok().filter(|&value| value != 0)
}

async fn list() -> Result<Vec<Gpu>, String> {
    let Some(answer) = ask(TOOL, &["static", "--asic", "--vram", "--json"]).await else {
        return Ok(Vec::new());
    };
    let listed = parse(&answer.output).filter(|_| answer.ending == Ending::Exited(0));
    listed.ok_or_else(|| answer.problem(&format!("{TOOL} listed no usable GPU, and")))
}

fn parse(output: &str) -> Option<Vec<Gpu>> {
    // Warnings share the pipe, before the JSON or after it.
    let mut starts = [0].into_iter().chain(output.match_indices('\n').map(|(at, _)| at)).take(100);
    let json = starts.find_map(|start| {
        let value =
            serde_json::Deserializer::from_str(&output[start..]).into_iter::<Value>().next();
        value?.ok().filter(|value| value.is_array() || value.is_object())
    })?;
    let text = |value: &Value| known(value.as_str().unwrap_or_default());
    let gpu = |entry: &Value| {
        let mebibytes = entry["vram"]["size"]["value"].as_u64().unwrap_or(0);
        Some(Gpu {
            id: entry["gpu"].as_u64()?.to_string(),
            vendor: "amd".into(),
            arch: text(&entry["asic"]["target_graphics_version"]),
            name: text(&entry["asic"]["market_name"]),
            memory: mebibytes.saturating_mul(1 << 20),
            driver: String::new(),
        })
    };
    json.get("gpu_data").unwrap_or(&json).as_array()?.iter().map(gpu).collect()
}
