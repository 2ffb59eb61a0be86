//! GPUs, with a script standing in for `nvidia-smi`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::SIGTERM;
use serde_json::json;

use crate::support::farm::{Farm, Site};
use crate::support::program::Program;

const CONFIG: &str = "
    workers: {w: {token_sha256: $TOKEN(w), slots: 4}}
    builders:
      hopper: {needs: {gpu_arch: sm_90, gpus: 1}, steps: [{run: 'echo on $CUDA_VISIBLE_DEVICES; $GATE'}]}
      ada: {needs: {gpu_vendor: nvidia, gpu_arch: sm_89, gpus: 1}, steps: [{run: 'echo on $CUDA_VISIBLE_DEVICES'}]}";

/// Starts `w`, with an L4 between two H100s.
async fn worker(farm: &Farm, driver: &str) -> Program {
    let (bin, cards) =
        (farm.site.dir().join("bin"), ["H100, 9.0, 81559", "L4, 8.9, 23034", "H100, 9.0, 81559"]);
    let lines: String = cards
        .iter()
        .enumerate()
        .map(|(index, card)| format!("echo '{index}, NVIDIA {card}, {driver}'\n"))
        .collect();
    fs::create_dir_all(&bin).unwrap();
    fs::write(bin.join("nvidia-smi"), format!("#!/bin/sh\n{lines}")).unwrap();
    fs::set_permissions(bin.join("nvidia-smi"), fs::Permissions::from_mode(0o755)).unwrap();

    let mut command = farm.worker_command("w", &farm.url);
    command.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    command.env("BUILDWRIGHT_SYSFS", &bin).env_remove("CUDA_VISIBLE_DEVICES");
    let worker = Program::spawn(command);
    farm.worker_is("w", "online").await;
    worker
}

#[tokio::test]
#[ignore = "needs git"]
async fn builds_get_devices_of_their_architecture_and_never_share_one() {
    let mut farm = Site::new().serve(CONFIG).await;
    let _worker = worker(&farm, "570.144").await;
    let hoppers =
        [farm.start("hopper").await, farm.start("hopper").await, farm.start("hopper").await];
    assert_eq!(
        [farm.prints(hoppers[0], "run", "on").await, farm.prints(hoppers[1], "run", "on").await],
        ["on 0\n", "on 2\n"]
    );

    farm.stop_coordinator(SIGTERM).await;
    farm.resume_coordinator().await;
    assert_eq!(farm.prints(farm.start("ada").await, "run", "on").await, "on 1\n");
    assert_eq!(farm.build(hoppers[2]).await["waiting_for"], "Waiting for a free GPU on w.");

    farm.post(&format!("builds/{}/cancel", hoppers[1]), "operator", json!({})).await;
    assert_eq!(farm.prints(hoppers[2], "run", "on").await, "on 2\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_builds_page_shows_the_driver_that_changed_since_the_last_pass() {
    let farm = Site::new().serve(CONFIG).await;
    let mut old = worker(&farm, "550.54").await;
    let passed = farm.finished(farm.start("ada").await).await;
    old.stop(SIGTERM).await;
    farm.worker_is("w", "offline").await;

    let _new = worker(&farm, "570.144").await;
    let build = farm.finished(farm.start("ada").await).await;
    assert_eq!(build["since_last_pass"]["build"], passed["id"]);
    let change = json!({"fact": "nvidia driver", "before": "550.54", "after": "570.144"});
    assert_eq!(build["since_last_pass"]["changes"][0], change);
    assert!(
        farm.page(&format!("builds/{}", build["id"]))
            .await
            .1
            .contains("<code>550.54</code> → <code>570.144</code>")
    );
}
