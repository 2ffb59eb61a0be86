//! Recognises what a folder is built and tested with.

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::cmake::CMake;
use crate::Usage;

/// In the order that GNU make tries them.
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// Other people's code, and what a build leaves behind.
const NOT_OURS: [&str; 9] = [
    "build",
    "buildwright-data",
    "extern",
    "external",
    "node_modules",
    "target",
    "third-party",
    "third_party",
    "vendor",
];
/// What comes with a project and is not it, though it may have a build file. So is all that starts with `bench`.
const EXTRAS: [&str; 6] = ["doc", "docs", "documentation", "example", "examples", "samples"];
/// How many folders down a lit suite is looked for.
const DEEPEST_SUITE: usize = 3;
/// Bytes read of one build file.
const LARGEST_FILE: u64 = 4 << 20;

pub struct Project {
    /// From the repository's root. Empty for the root itself.
    pub folder: PathBuf,
    /// One builder each. There is at least one.
    pub systems: Vec<System>,
}

pub enum System {
    CMake(CMake),
    Cargo,
    Make {
        file: &'static str,
        has_configure: bool,
        tests: Option<&'static str>,
        suites: Vec<Suite>,
    },
    Lit(Vec<Suite>),
}

/// A folder of lit tests, from the project's folder.
pub struct Suite {
    pub folder: PathBuf,
    config: &'static str,
}

impl Suite {
    /// CMake writes its settings, so it runs from the build folder.
    pub fn is_configured(&self) -> bool {
        self.config.ends_with(".in")
    }
}

impl Project {
    /// The one at the `root`; else the outermost on the way to `here`; else the only one a folder down.
    pub fn find(root: &Path, here: &Path) -> Result<Self, Usage> {
        let inside = here.strip_prefix(root).unwrap_or(Path::new(""));
        let at = |folder: &Path| {
            let systems = systems(&root.join(folder));
            (!systems.is_empty()).then(|| Self { folder: folder.to_owned(), systems })
        };
        if let Some(project) = Vec::from_iter(inside.ancestors()).into_iter().rev().find_map(at) {
            return Ok(project);
        }
        let within = |folder: &Path| {
            let path = root.join(folder);
            let names = subfolders(&path).filter(|name| !is_extra(Path::new(name)));
            Vec::from_iter(names.filter_map(|name| at(&folder.join(name))))
        };
        let mut below =
            inside.ancestors().map(within).find(|found| !found.is_empty()).unwrap_or_default();
        // LLVM's other projects are built through this one.
        if below.iter().any(|project| project.folder.ends_with("llvm")) {
            below.retain(|project| project.folder.ends_with("llvm"));
        }
        let mut suites = suites(root);
        suites.retain(|suite| !suite.is_configured());
        below.retain(|project| !project.gives_way_to(&suites));
        if below.len() > 1 {
            let names =
                Vec::from_iter(below.iter().map(|it| format!("{:?}", it.folder))).join(", ");
            return Err(Usage(format!("there are projects in {names}. Run this in one of them")));
        }
        let lit = (!suites.is_empty())
            .then(|| Self { folder: PathBuf::new(), systems: vec![System::Lit(suites)] });
        below.pop().or(lit).ok_or_else(|| unknown(root))
    }

    /// Any folder may have a Makefile. It is the project only if the repository's lit suites lie below it.
    fn gives_way_to(&self, suites: &[Suite]) -> bool {
        let is_below =
            |folder: &Path| folder.parent().is_some_and(|it| it.starts_with(&self.folder));
        matches!(self.systems[..], [System::Make { .. }])
            && suites.iter().any(|suite| !is_extra(&suite.folder) && !is_below(&suite.folder))
    }

    pub fn first_builder(&self) -> &'static str {
        self.systems[0].name()
    }

    /// One that a checkout must have, from the repository's root.
    pub fn main_file(&self) -> String {
        let file = match &self.systems[0] {
            System::CMake(_) => "CMakeLists.txt".into(),
            System::Cargo => "Cargo.toml".into(),
            System::Make { file, .. } => file.into(),
            System::Lit(suites) => suites[0].folder.join(suites[0].config),
        };
        self.folder.join(file).display().to_string()
    }

    /// The programs that its steps start.
    pub fn tools(&self, has_ninja: bool) -> Vec<&'static str> {
        let tools = |system: &System| match system {
            System::CMake(cmake) => {
                let lit = (!cmake.suites.is_empty()).then_some("lit");
                [Some("cmake"), (!has_ninja).then_some("make"), lit]
            }
            System::Make { suites, .. } => {
                [Some("make"), (!suites.is_empty()).then_some("lit"), None]
            }
            System::Cargo | System::Lit(_) => [Some(system.name()), None, None],
        };
        self.systems.iter().flat_map(tools).flatten().collect()
    }
}

impl System {
    pub fn name(&self) -> &'static str {
        match self {
            Self::CMake(_) => "cmake",
            Self::Cargo => "cargo",
            Self::Make { .. } => "make",
            Self::Lit(_) => "lit",
        }
    }
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = |system: &System| match system {
            System::CMake(_) => "CMake",
            System::Cargo => "Cargo",
            System::Make { .. } => "Make",
            System::Lit(_) => "lit",
        };
        write!(f, "a {} project", Vec::from_iter(self.systems.iter().map(title)).join(" and "))?;
        if !self.folder.as_os_str().is_empty() {
            write!(f, " in {:?}", self.folder)?;
        }
        Ok(())
    }
}

fn is_extra(folder: &Path) -> bool {
    let mut names = folder.iter().map(|name| name.to_string_lossy().to_lowercase());
    names.any(|name| EXTRAS.contains(&name.as_str()) || name.starts_with("bench"))
}

fn systems(folder: &Path) -> Vec<System> {
    let has = |name: &str| folder.join(name).is_file();
    let cmake = has("CMakeLists.txt").then(|| System::CMake(CMake::read(folder, suites(folder))));
    let systems =
        Vec::from_iter(cmake.into_iter().chain(has("Cargo.toml").then_some(System::Cargo)));
    let has_configure = has("configure");
    let file = match has("Makefile.in") {
        true => has_configure.then_some("Makefile.in"),
        false => MAKEFILES.into_iter().find(|name| has(name)),
    };
    // Beside either of the others, a Makefile is a wrapper or was generated.
    let Some(file) = file.filter(|_| systems.is_empty()) else { return systems };

    let text = read(&folder.join(file));
    let tests = ["check", "test", "tests"].into_iter().find(|target| has_rule(&text, target));
    let mut suites = suites(folder);
    suites.retain(|suite| tests.is_none() && !suite.is_configured());
    vec![System::Make { file, has_configure, tests, suites }]
}

fn has_rule(makefile: &str, target: &str) -> bool {
    makefile.lines().filter(|line| !line.starts_with('\t')).any(|line| {
        let Some((targets, rest)) = line.split_once(':') else { return false };
        let assigns = targets.contains(['=', '#']) || rest.trim_start_matches(':').starts_with('=');
        !assigns && targets.split_whitespace().any(|name| name == target)
    })
}

/// The outermost ones, since lit finds those inside them.
fn suites(top: &Path) -> Vec<Suite> {
    let configs = ["lit.site.cfg.py.in", "lit.site.cfg.in", "lit.cfg.py", "lit.cfg"];
    let (mut suites, mut level) = (Vec::new(), vec![PathBuf::new()]);
    for _ in 0..=DEEPEST_SUITE {
        for folder in std::mem::take(&mut level) {
            let path = top.join(&folder);
            match configs.into_iter().find(|name| path.join(name).is_file()) {
                Some(config) => suites.push(Suite { folder, config }),
                None => level.extend(subfolders(&path).map(|name| folder.join(name))),
            }
        }
    }
    suites
}

/// In order, and without links, hidden folders or build trees.
fn subfolders(folder: &Path) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .filter(|entry| !entry.path().join("CMakeCache.txt").exists())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.') && !NOT_OURS.contains(&name.as_str()))
        .collect();
    names.sort();
    names.into_iter()
}

/// Empty if it cannot be read.
pub fn read(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(LARGEST_FILE).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
}

fn unknown(root: &Path) -> Usage {
    Usage(format!(
        "found no CMakeLists.txt, Cargo.toml, Makefile or lit.cfg.py in {}, so nothing was written.
Any commands can be a builder. Put yours in a builders.yaml like this:

repositories:
  project: {{url: .}}
builders:
  test:
    triggers: {{push: main}}
    steps:
      - run: ./build.sh
      - run: ./test.sh",
        root.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rule_makes_a_make_target() {
        for rule in ["test:", "test: all\r", "check test :: all", "all: x\ntest: ; A=b ./t"] {
            assert!(has_rule(rule, "test"), "{rule}");
        }
        for other in
            ["test := a", "test = a:b", "# test: all", "\ttest: x", ".PHONY: test", "test.o: a"]
        {
            assert!(!has_rule(other, "test"), "{other}");
        }
    }
}
