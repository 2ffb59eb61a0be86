//! Names a build's GPUs to its steps.

use std::collections::BTreeMap;

use protocol::Gpu;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const CUDA_ORDER: &str = "CUDA_DEVICE_ORDER";
const ROCM: &str = "ROCR_VISIBLE_DEVICES";

pub const VARIABLES: [&str; 3] = [CUDA, CUDA_ORDER, ROCM];

/// A device of an unknown vendor is named to both runtimes.
pub fn variables(gpus: &[Gpu]) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, other_vendor) in [(CUDA, "amd"), (ROCM, "nvidia")] {
        let ids = gpus.iter().filter(|gpu| gpu.vendor != other_vendor).map(|gpu| gpu.id.as_str());
        let ids = Vec::from_iter(ids);
        variables.extend((!ids.is_empty()).then(|| (name.to_owned(), ids.join(","))));
    }
    // By default CUDA numbers the fastest device first, and not as nvidia-smi does.
    if variables.contains_key(CUDA) {
        variables.insert(CUDA_ORDER.to_owned(), "PCI_BUS_ID".to_owned());
    }
    variables
}
