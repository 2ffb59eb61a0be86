//! The worker that is built for ppc64le, emulated by qemu, with the native coordinator.

use serde_json::json;
use tokio::process::Command;

use crate::support::api::{outcomes, step, text};
use crate::support::farm::{Farm, Site, token_of};
use crate::support::program::Program;

const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)
project(machine C)
add_executable(machine machine.c)
add_custom_target(check-all DEPENDS machine COMMAND lit -v
  -Dbuild=${CMAKE_BINARY_DIR} -Demulator=${CMAKE_CROSSCOMPILING_EMULATOR} ${CMAKE_SOURCE_DIR}/test)
";

/// `mr` is an instruction of POWER, so no other compiler takes this.
const SOURCE: &str = r#"#include <stdio.h>
#include <sys/utsname.h>

int main(int count, char **words) {
    struct utsname system;
    long copy;
    uname(&system);
    __asm__("mr %0, %1" : "=r"(copy) : "r"((long)count));
    printf("%s %ld\n", system.machine, copy);
    return 0;
}
"#;

const LIT: &str = r#"import lit.formats
config.name = "Machine"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
config.test_exec_root = lit_config.params["build"] + "/test"
config.substitutions.append(("%machine", "'{emulator}' '{build}/machine'".format(**lit_config.params)))
"#;

const FILES: &[(&str, &str)] = &[
    ("CMakeLists.txt", CMAKE),
    ("machine.c", SOURCE),
    ("test/lit.cfg.py", LIT),
    ("test/name.test", "RUN: %machine | grep '^ppc64le '\n"),
    ("test/register.test", "RUN: %machine a b | grep ' 3$'\n"),
    ("test/other.test", "REQUIRES: x86_64\nRUN: false\n"),
];

const BUILDERS: &str = "
workers:
  native: {token_sha256: $TOKEN(native)}
  power: {token_sha256: $TOKEN(power)}
builders:
  anywhere: {checkout: false, steps: [{run: 'true'}]}
  on-power:
    needs: {arch: ppc64le}
    cmake:
      defines:
        CMAKE_SYSTEM_NAME: Linux
        CMAKE_C_COMPILER: ${{ env.BUILDWRIGHT_TEST_PPC64LE_CC }}
        CMAKE_CROSSCOMPILING_EMULATOR: ${{ env.BUILDWRIGHT_TEST_PPC64LE_QEMU }}
    steps: [configure, build, {check: check-all}]
";

fn installed(what: &str) -> String {
    std::env::var(format!("BUILDWRIGHT_TEST_PPC64LE_{what}"))
        .expect("scripts/test --all builds the worker for ppc64le")
}

fn start_emulated_worker(farm: &Farm, name: &str) -> Program {
    let mut command = Command::new(installed("QEMU"));
    command.arg(installed("WORKER")).args(["run", "--coordinator", &farm.url, "--name", name]);
    command.arg("--dir").arg(farm.worker_dir(name)).env("BUILDWRIGHT_WORKER_TOKEN", token_of(name));
    Program::spawn(command)
}

#[tokio::test]
#[ignore = "needs qemu, a cross compiler, git, cmake, ninja and lit"]
async fn only_the_emulated_worker_takes_a_ppc64le_build_and_it_runs_the_tests() {
    let farm = Site::with_files(FILES).serve(BUILDERS).await;
    let _native = farm.worker("native").await;

    let id = farm.start("on-power").await;
    let later = farm.finished(farm.start("anywhere").await).await;
    assert_eq!([&later["worker"], &later["outcome"]], ["native", "passed"]);
    assert_eq!(farm.build(id).await["state"], "queued");

    let _power = start_emulated_worker(&farm, "power");
    let build = farm.finished(id).await;

    let workers = farm.get("workers").await;
    let arch = |index: usize| text(&workers["workers"][index]["facts"]["arch"]);
    assert_eq!([arch(0), arch(1)], [std::env::consts::ARCH, "ppc64le"]);
    assert_eq!([&build["worker"], &build["outcome"]], ["power", "passed"], "{build}");
    assert_eq!(
        outcomes(&build),
        ["checkout: passed", "configure: passed", "build: passed", "check: passed"]
    );
    assert_eq!(step(&build, "check")["counts"], json!({"passed": 2, "failed": 0, "skipped": 1}));
    assert!(farm.log_text(&build, "check").await.contains("PASS: Machine :: name.test"));
}
