//! The text of a starter builders.yaml.

use std::path::Path;

use super::cmake::CMake;
use super::project::{Project, Suite, System};

/// What is known besides the project.
pub struct Setting {
    /// Of the repository's folder.
    pub name: String,
    pub branch: Option<String>,
    pub has_submodules: bool,
    pub has_ninja: bool,
}

const NO_TESTS: &str = "  # No tests were found. Add them like this:";

pub fn yaml(project: &Project, setting: &Setting) -> String {
    let name = if domain::name::check(&setting.name).is_ok() { &setting.name } else { "project" };
    let builders = project.systems.iter().map(|system| builder(system, &project.folder, setting));
    format!(
        "# What Buildwright builds, and when. `buildwright check` validates this file.

repositories:
  {}:
    url: .  # this folder; a shared coordinator needs the address that you clone from
    poll: 10s

builders:
{}
# `buildwright build` and `cancel` need a token. `buildwright token` makes one, and its hash.
# tokens:
#   me: {{role: operator, token_sha256: HASH}}
",
        scalar(name),
        Vec::from_iter(builders).join("\n"),
    )
}

fn builder(system: &System, folder: &Path, setting: &Setting) -> String {
    let branches = setting.branch.as_deref().map_or("**".into(), globset::escape);
    let mut lines = vec![format!("triggers: {{push: {}}}", scalar(&branches))];
    if setting.has_submodules {
        lines.push("checkout: {submodules: true}".into());
    }
    match system {
        System::CMake(project) => lines.extend(cmake(project, folder, setting.has_ninja)),
        System::Cargo => {
            lines.extend([
                "env:".into(),
                "  CARGO_TARGET_DIR: ${{ build }}".into(),
                "steps:".into(),
            ]);
            lines.extend(run(
                "build",
                "cargo build --workspace --all-targets -j ${{ jobs }}",
                folder,
            ));
            lines.extend(test("cargo test --workspace --no-fail-fast", folder));
        }
        System::Make { has_configure, tests, suites, .. } => {
            lines.push("steps:".into());
            if *has_configure {
                lines.extend(run("configure", "./configure", folder));
            }
            lines.extend(run("build", "make -j ${{ jobs }}", folder));
            lines
                .extend(tests.iter().flat_map(|target| test(&format!("make -k {target}"), folder)));
            lines.extend(lit(suites, folder));
            if tests.is_none() && suites.is_empty() {
                lines.extend([
                    NO_TESTS.into(),
                    "  # - {run: make test, on_failure: continue}".into(),
                ]);
            }
        }
        System::Lit(suites) => {
            lines.extend(["steps:".into()].into_iter().chain(lit(suites, folder)))
        }
    }
    let lines = String::from_iter(lines.iter().map(|line| format!("    {line}\n")));
    format!("  {}:\n{lines}", system.name())
}

fn cmake(project: &CMake, folder: &Path, has_ninja: bool) -> Vec<String> {
    let CMake { options, targets, needs_ctest, a_target_runs_ctest, suites } = project;
    let mut lines = vec!["cmake:".to_owned()];
    if !is_root(folder) {
        lines.push(format!("  source: {}", scalar(&folder.to_string_lossy())));
    }
    if !has_ninja {
        lines
            .push("  generator: Unix Makefiles  # remove this line once Ninja is installed".into());
    }
    // Many tests are made of `assert`, which a release build leaves out.
    lines.extend(["  defines:".into(), "    CMAKE_BUILD_TYPE: Debug".into()]);
    lines.extend(options.iter().map(|option| format!("    {option}: ON")));
    if *a_target_runs_ctest {
        lines.push("env: {CTEST_NO_TESTS_ACTION: error}".into());
    }
    lines.extend(["steps:", "  - configure", "  - build"].map(String::from));
    if !targets.is_empty() {
        lines.push(format!("  - check: [{}]", targets.join(", ")));
    }
    if *needs_ctest {
        lines.extend(test(
            "ctest --output-on-failure --no-tests=error -j ${{ jobs }}",
            Path::new(""),
        ));
        lines.push("    dir: ${{ build }}".into());
    }
    lines.extend(lit(suites, folder));
    if targets.is_empty() && !needs_ctest && suites.is_empty() {
        lines.extend([NO_TESTS.into(), "  # - check: TARGET".into()]);
    }
    lines
}

fn run(name: &str, command: &str, folder: &Path) -> Vec<String> {
    let mut lines = vec![format!("  - name: {name}"), format!("    run: {command}")];
    if !is_root(folder) {
        lines.push(format!("    dir: {}", below("${{ source }}", folder)));
    }
    lines
}

fn test(command: &str, folder: &Path) -> Vec<String> {
    let mut lines = run("test", command, folder);
    lines.push("    on_failure: continue  # marks a test step".into());
    lines
}

fn lit(suites: &[Suite], folder: &Path) -> Option<String> {
    let path = |suite: &Suite| match folder.join(&suite.folder) {
        _ if suite.is_configured() => below("${{ build }}", &suite.folder),
        path if is_root(&path) => ".".to_owned(),
        path => scalar(&path.to_string_lossy()),
    };
    let paths = Vec::from_iter(suites.iter().map(path));
    (!paths.is_empty()).then(|| format!("  - lit: [{}]", paths.join(", ")))
}

fn is_root(folder: &Path) -> bool {
    folder.as_os_str().is_empty()
}

fn below(base: &str, folder: &Path) -> String {
    scalar(Path::new(base).join(folder).to_string_lossy().trim_end_matches('/'))
}

/// Quoted unless it is surely plain. A JSON string is YAML too.
fn scalar(text: &str) -> String {
    let is_plain = text.split('/').all(|part| domain::name::check(part).is_ok());
    if is_plain && !text.eq_ignore_ascii_case("null") {
        text.to_owned()
    } else {
        serde_json::Value::from(text).to_string()
    }
}
