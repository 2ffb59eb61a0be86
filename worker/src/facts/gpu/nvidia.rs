//! NVIDIA's devices, from `nvidia-smi`.

use protocol::{Ending, Gpu};

use super::{Device, Survey, ask, known};
use crate::process::Captured;

pub const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";
const TOOL: &str = "nvidia-smi";

/// `visible` is the inherited list of devices.
pub async fn survey(visible: Option<&str>) -> Survey {
    if visible == Some("") {
        return Survey::default();
    }
    let mut answer = query("index,name,compute_cap,memory.total,driver_version").await;
    // Old drivers refuse the whole query for the one field that they lack.
    let has_arch = answer.as_ref().is_some_and(|answer| answer.ending != Ending::Exited(2));
    if answer.is_some() && !has_arch {
        answer = query("index,name,memory.total,driver_version").await;
    }
    let Some(answer) = answer.filter(|it| !it.output.contains("No devices were found")) else {
        return Survey::default();
    };
    let gpus: Vec<_> = answer.output.lines().filter_map(|line| parse(line, has_arch)).collect();
    if answer.ending != Ending::Exited(0) || (gpus.is_empty() && !answer.output.trim().is_empty()) {
        return Survey::failed(answer.problem(&format!("{TOOL} listed no usable GPU, and")));
    }

    let wants_uuids = visible.is_some_and(|list| list.contains("GPU-"));
    let uuids = if wants_uuids { query("index,uuid").await } else { None };
    let uuid_of = |gpu: &Gpu| {
        let mut rows = uuids.as_ref()?.output.lines().filter_map(|line| line.split_once(','));
        rows.find(|(index, _)| index.trim() == gpu.id).map(|(_, uuid)| known(uuid))
    };
    let devices = gpus.into_iter().map(|gpu| Device { uuid: uuid_of(&gpu), gpu }).collect();
    Survey { devices, problem: None }
}

async fn query(fields: &str) -> Option<Captured> {
    ask(TOOL, &[&format!("--query-gpu={fields}"), "--format=csv,noheader,nounits"]).await
}

/// `None` for a line that is no device's, such as a warning.
fn parse(line: &str, has_arch: bool) -> Option<Gpu> {
    let (index, rest) = line.split_once(',')?;
    // From the right, because a name may hold commas.
    let mut fields = rest.rsplitn(if has_arch { 4 } else { 3 }, ',').map(known);
    let (driver, mebibytes) = (fields.next()?, fields.next()?);
    let capability = if has_arch { fields.next()? } else { String::new() };
    Some(Gpu {
        id: index.trim().parse::<u32>().ok()?.to_string(),
        vendor: "nvidia".into(),
        arch: capability.split_once('.').map(|(a, b)| format!("sm_{a}{b}")).unwrap_or_default(),
        name: fields.next()?,
        memory: mebibytes.parse::<u64>().unwrap_or(0).saturating_mul(1 << 20),
        driver,
    })
}
