//! Real Chromium, which `scripts/dashboard/checks.py` drives.

use serde_json::Value;
use tokio::process::Command;

pub async fn visit(check: &str, scene: Value) {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/chromium"));
    let output = command.args([check, &scene.to_string()]).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
