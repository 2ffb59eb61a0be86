//! GPUs, as stand-in tools and a stand-in sysfs tree describe them.

use protocol::{Facts, Gpu};
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::coordinator::program;
use crate::support::{alive, patiently, write, write_script};

const NVIDIA_SMI: &str = r#"case $1 in
    *index,uuid) echo "0, GPU-aa11-0"; echo "1, GPU-bb22-1";;
    *) echo "WARNING: infoROM is corrupted, at gpu 0"
       echo "0, NVIDIA L4, 8.9, 23034, 570.144"; echo "1, GB10, rev. 2, 12.1, [N/A], 570.144";;
esac"#;

/// A folder that is both the `PATH` and the sysfs.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with_tool(self, name: &str, script: &str) -> Self {
        write_script(&self.0.path().join(name), script);
        self
    }

    /// A CPU and two GPUs, whose numbers sort wrongly as text.
    fn with_amd_nodes(self) -> Self {
        for (node, version) in [(0, 0), (2, 90010), (10, 110000)] {
            let node_dir = self.0.path().join(format!("class/kfd/kfd/topology/nodes/{node}"));
            let properties =
                format!("simd_count 4\ngfx_target_version {version}\nunique_id {node}\n");
            write(&node_dir.join("properties"), &properties);
            write(&node_dir.join("mem_banks/0/properties"), "heap_type 1\nsize_in_bytes 1024\n");
        }
        write(&self.0.path().join("module/amdgpu/version"), "6.8.5\n");
        self
    }

    fn command(&self) -> Command {
        let mut command = program();
        command.arg("facts").env("PATH", self.0.path()).env("BUILDWRIGHT_SYSFS", self.0.path());
        command
    }

    async fn facts(&self, env: &[(&str, &str)]) -> Facts {
        let output = patiently(self.command().arg("--json").envs(env.to_vec()).output()).await;
        serde_json::from_slice(&output.unwrap().stdout).unwrap()
    }
}

fn listed(facts: &Facts) -> Vec<String> {
    facts.gpus.iter().map(|Gpu { id, arch, .. }| format!("{id} {arch}")).collect()
}

#[tokio::test]
async fn facts_show_both_vendors_devices() {
    let amd_smi = r#"echo '[warning] not in the render group'; echo '{"gpu_data": [{"gpu": 0,
        "asic": {"market_name": "Radeon RX 7900 XT", "target_graphics_version": "gfx1100"}}]}'"#;
    let machine = Machine::new().with_amd_nodes();
    let machine = machine.with_tool("nvidia-smi", NVIDIA_SMI).with_tool("amd-smi", amd_smi);

    let table = String::from_utf8(machine.command().output().await.unwrap().stdout).unwrap();

    assert_eq!(
        table.lines().filter_map(|line| line.strip_prefix("gpu      ")).collect::<Vec<_>>(),
        [
            "nvidia 0: sm_89, NVIDIA L4, 22.5 GiB, driver 570.144",
            "nvidia 1: sm_121, GB10, rev. 2, driver 570.144",
            "amd 0: gfx90a, 1.0 KiB, driver 6.8.5",
            "amd 1: gfx1100, Radeon RX 7900 XT, 1.0 KiB, driver 6.8.5",
        ]
    );
}

#[tokio::test]
async fn an_inherited_list_limits_the_devices_and_names_them() {
    let machine = Machine::new().with_amd_nodes().with_tool("nvidia-smi", NVIDIA_SMI);
    for (cuda, rocr, gpus, problem) in [
        ("1", "", &["1 sm_121"][..], None),
        ("-1", "1, 0,1", &["1 gfx1100", "0 gfx90a"], None),
        (
            "GPU-bb22",
            "GPU-000000000000000a",
            &["GPU-bb22 sm_121", "GPU-000000000000000a gfx1100"],
            None,
        ),
        ("0,7,1", "", &["0 sm_89"], Some("`7` in CUDA_VISIBLE_DEVICES names no single GPU")),
    ] {
        let facts =
            machine.facts(&[("CUDA_VISIBLE_DEVICES", cuda), ("ROCR_VISIBLE_DEVICES", rocr)]).await;
        assert_eq!(listed(&facts), gpus);
        assert_eq!(facts.gpu_problem.as_deref(), problem);
    }
}

#[tokio::test]
async fn an_old_driver_and_a_host_without_a_topology_still_list_their_devices() {
    let old = "case $1 in *compute_cap*) exit 2;; esac; echo '0, Tesla K80, 11441, 470.256.02'";
    let bare = r#"echo '[{"gpu": 0, "asic": {"market_name": "N/A", "target_graphics_version": "gfx942"},
        "vram": {"size": {"value": 2, "unit": "MB"}}}]'"#;

    let facts =
        Machine::new().with_tool("nvidia-smi", old).with_tool("amd-smi", bare).facts(&[]).await;

    assert_eq!(listed(&facts), ["0 ", "0 gfx942"]);
    let sizes: Vec<_> =
        facts.gpus.iter().map(|gpu| (gpu.name.as_str(), gpu.memory >> 20)).collect();
    assert_eq!(sizes, [("Tesla K80", 11441), ("", 2)]);
}

#[tokio::test]
async fn no_device_is_no_problem_but_a_broken_driver_is() {
    let none = Machine::new().with_tool("nvidia-smi", "echo No devices were found; exit 6");
    for machine in [Machine::new(), none] {
        let facts = machine.facts(&[]).await;
        assert_eq!((facts.gpus, facts.gpu_problem), (vec![], None));
    }

    let mismatch = "echo Driver/library version mismatch; exit 18";
    let facts = Machine::new().with_amd_nodes().with_tool("nvidia-smi", mismatch).facts(&[]).await;

    assert_eq!(listed(&facts), ["0 gfx90a", "1 gfx1100"]);
    assert!(facts.gpu_problem.unwrap().ends_with("status 18: Driver/library version mismatch"));
}

#[tokio::test]
#[ignore = "waits until a probe counts as hung"]
async fn a_tool_or_a_topology_that_hangs_is_a_fact() {
    let hang = "echo $$ > $0.id; trap '' TERM; exec /bin/sleep 100";
    let machine = Machine::new().with_amd_nodes().with_tool("nvidia-smi", hang);
    let node = machine.0.path().join("class/kfd/kfd/topology/nodes/2/properties");
    std::fs::remove_file(&node).unwrap();
    nix::unistd::mkfifo(&node, nix::sys::stat::Mode::S_IRWXU).unwrap();

    let problem = machine.facts(&[]).await.gpu_problem.unwrap();

    assert!(problem.contains("did not finish within 10 s; "), "{problem}");
    assert!(problem.ends_with("nodes did not answer within 10 s"), "{problem}");
    let id = std::fs::read_to_string(machine.0.path().join("nvidia-smi.id")).unwrap();
    patiently(async {
        while !alive(&id).is_empty() {
            tokio::task::yield_now().await;
        }
    })
    .await;
}
