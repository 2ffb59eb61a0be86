//! What a worker knows of its host.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Facts {
    /// `linux`, `windows` or `macos`.
    pub os: String,
    /// Such as `Debian GNU/Linux 12`.
    pub os_version: String,
    pub kernel: String,
    /// `x86_64`, `aarch64`, `ppc64le` and so on, spelled the same on every system.
    pub arch: String,
    /// The processor's model.
    pub cpu: String,
    pub cpus: u32,
    /// In bytes.
    pub memory: u64,
    /// Free bytes where the workspaces are.
    pub disk: u64,
    /// The version of each known tool that is installed, by the tool's name.
    pub tools: BTreeMap<String, String>,
    /// The devices that builds may reserve. A worker that was itself given a list of devices reports only those.
    pub gpus: Vec<Gpu>,
    /// The ids in each list of visible devices that it inherited, as from Slurm, by vendor.
    pub granted_gpus: BTreeMap<String, Vec<String>>,
    /// Why a vendor's probe told nothing: it hung, say, or the driver is broken.
    pub gpu_problem: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Gpu {
    /// What names it in its vendor's list of visible devices.
    pub id: String,
    /// `nvidia` or `amd`.
    pub vendor: String,
    /// Such as `sm_90` or `gfx90a`. Like the rest, it is empty if the host does not tell.
    pub arch: String,
    pub name: String,
    /// In bytes.
    pub memory: u64,
    pub driver: String,
}

impl Facts {
    /// The version of a tool that did not answer in time, as on a host under load. It differs from no other.
    pub const UNKNOWN_VERSION: &str = "unknown";
}
