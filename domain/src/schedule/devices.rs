//! A worker's GPUs: those that it detected, as its labels correct them.

use indexmap::IndexSet;
use protocol::Gpu;

use super::Candidate;
use crate::config::Needs;

pub(super) const VENDOR: &str = "gpu_vendor";
pub(super) const ARCH: &str = "gpu_arch";
/// The most devices that a worker can have, whatever its `gpus` label says.
const MOST: usize = 1_024;

impl Candidate<'_> {
    /// Labels that name a kind of GPU, on a host where none was detected, stand for one.
    pub fn devices(&self) -> Vec<Gpu> {
        let detected = self.facts.map_or(&[][..], |facts| &facts.gpus);
        let (vendor, arch) = (self.label(VENDOR), self.label(ARCH));
        let implied = detected.len().max(vendor.or(arch).is_some().into());
        let count =
            self.label("gpus").and_then(|count| count.parse().ok()).unwrap_or(implied).min(MOST);

        let unseen = self.device_ids(count + detected.len()).into_iter();
        let unseen = unseen.filter(|id| detected.iter().all(|gpu| gpu.id != *id));
        let unseen = unseen.map(|id| Gpu { id, ..detected.first().cloned().unwrap_or_default() });
        let relabel = |gpu: Gpu| Gpu {
            vendor: vendor.map_or(gpu.vendor, str::to_ascii_lowercase),
            arch: arch.map_or(gpu.arch, str::to_owned),
            ..gpu
        };
        detected.iter().cloned().chain(unseen).take(count).map(relabel).collect()
    }

    /// What devices that it did not detect may be called: only as in the list that it inherited, if it has one.
    fn device_ids(&self, count: usize) -> Vec<String> {
        let granted = self.facts.and_then(|facts| {
            let detected = facts.gpus.first().map(|gpu| gpu.vendor.as_str());
            match self.label(VENDOR).or(detected) {
                Some(vendor) => facts.granted_gpus.get(&vendor.to_ascii_lowercase()),
                None => facts.granted_gpus.values().max_by_key(|ids| ids.len()),
            }
        });
        match granted {
            Some(ids) => IndexSet::<_>::from_iter(ids).into_iter().take(count).cloned().collect(),
            None => (0..count).map(|number| number.to_string()).collect(),
        }
    }

    /// Its devices of the kind that a builder needs, whether free or not.
    pub(super) fn devices_for(&self, needs: &Needs) -> Vec<Gpu> {
        let mut devices = self.devices();
        devices.retain(|gpu| {
            super::needs::allows(needs, VENDOR, &gpu.vendor)
                && super::needs::allows(needs, ARCH, &gpu.arch)
        });
        devices
    }

    /// As many as a build needs, or else as many as there are.
    pub(super) fn free_devices(&self, needs: &Needs, promised: &[Gpu]) -> Vec<Gpu> {
        if needs.gpus == 0 {
            return Vec::new();
        }
        let mut free = self.devices_for(needs);
        let taken = self.occupants.iter().flat_map(|it| &it.gpus).chain(promised);
        free.retain(|gpu| !taken.clone().any(|taken| is_same_device(taken, gpu)));
        free.truncate(needs.gpus as usize);
        free
    }
}

/// Each vendor numbers its own devices. A label may have named the vendor since one of them was reserved.
pub fn is_same_device(one: &Gpu, other: &Gpu) -> bool {
    one.id == other.id
        && (one.vendor == other.vendor || one.vendor.is_empty() || other.vendor.is_empty())
}
