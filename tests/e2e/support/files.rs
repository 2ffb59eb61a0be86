//! Files and folders that a test makes.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;

pub fn write(dir: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        fs::write(dir.join(name), text).unwrap();
    }
}

/// Its name has a space and brackets, to catch what forgets to quote or to escape.
pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::Builder::new().prefix("a [b] ").tempdir().unwrap();
    write(dir.path(), files);
    dir
}

/// Writes `cert.pem`, which certifies 127.0.0.1 by itself, and `key.pem`.
pub async fn certify(dir: &Path) {
    let request = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
        -keyout key.pem -out cert.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let made = Command::new("openssl").args(request.split(' ')).current_dir(dir).output().await;
    assert!(made.as_ref().is_ok_and(|made| made.status.success()), "openssl: {made:?}");
}
