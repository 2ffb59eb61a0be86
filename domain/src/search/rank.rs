//! How suspect a commit is before any run, by the files that it changed.
//!
//! A weight only orders the runs. The greatest is under 30 times the least, which is far too little to accuse anybody.

use std::collections::{HashMap, HashSet};

/// Every commit's weight when there is no clue.
const UNKNOWN: f64 = 1.0;
const NAMED: f64 = 13.0;
const NAMESAKE: f64 = 3.0;
/// In a folder called as the failed test's is: `lib/Target/X86` for `test/CodeGen/X86`.
const NEARBY: f64 = 2.0;
const UNRELATED: f64 = 0.5;

// After a miscompilation. Most commits change some source, so these are lower, to keep the average near the usual one.
const BACK_END: f64 = 8.0;
const COMPILER: f64 = 2.0;
const VICTIM: f64 = 1.5;

/// Names of files and folders that say nothing of their subject.
#[rustfmt::skip]
const COMMON_NAMES: &[&str] = &[
    "", "__init__", "build", "cargo", "cmakelists", "common", "include", "index", "lib", "lit",
    "main", "makefile", "meson", "mod", "readme", "source", "src", "test", "tests", "unittests",
    "util", "utils",
];
#[rustfmt::skip]
const SOURCE_EXTENSIONS: &[&str] = &[
    "adb", "ads", "c", "cc", "cpp", "cs", "cxx", "d", "def", "go", "h", "hh", "hpp", "hs", "inc",
    "isle", "java", "jl", "kt", "ml", "nim", "pd", "py", "rs", "scala", "swift", "td", "ts", "zig",
];
/// Words in the names of files and folders whose code is not part of the program.
#[rustfmt::skip]
const ASIDES: &[&str] = &[
    "bench", "benches", "benchmark", "benchmarks", "doc", "docs", "documentation", "example",
    "examples", "test", "testdata", "testing", "tests", "testsuite", "unittest", "unittests",
];
/// Words in the names of folders for code generation, optimisation and linking.
#[rustfmt::skip]
const BACK_ENDS: &[&str] = &[
    "analysis", "assembler", "backend", "backends", "codegen", "ir", "isel", "ld", "link",
    "linker", "lld", "lowering", "lto", "mc", "mir", "opt", "optimisation", "optimiser",
    "optimization", "optimizer", "passes", "regalloc", "ssa", "target", "targets", "transform",
    "transforms",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clues {
    /// The files that the failures name. They may be absolute, or relative to any folder.
    pub files: Vec<String>,
    /// The failed tests' names, such as `LLVM :: CodeGen/X86/a.ll`.
    pub tests: Vec<String>,
    /// A later stage crashed or gave a wrong result, where the stage that built its compiler passed.
    pub miscompiled: bool,
}

/// Clues, indexed so that a commit costs only as much as its list of files.
#[derive(Default)]
pub struct Ranking {
    /// The folders in which each named file is said to be.
    named: HashMap<String, Vec<Vec<String>>>,
    subjects: HashSet<String>,
    test_folders: HashSet<String>,
    miscompiled: bool,
}

impl Ranking {
    pub fn new(clues: &Clues) -> Self {
        let mut ranking = Self { miscompiled: clues.miscompiled, ..Self::default() };
        let tests: Vec<File> = clues.tests.iter().filter_map(|test| File::of_test(test)).collect();
        let folders = tests.iter().filter_map(|test| test.folders.last().cloned());
        ranking.test_folders = folders.filter(|name| is_telling(name)).collect();
        for file in clues.files.iter().filter_map(|path| File::new(path)).chain(tests) {
            ranking
                .subjects
                .extend(Some(file.subject().to_owned()).filter(|name| is_telling(name)));
            ranking.named.entry(file.name).or_default().push(file.folders);
        }
        ranking
    }

    pub fn weight(&self, changed_files: &[String]) -> f64 {
        if self.named.is_empty() && !self.miscompiled {
            return UNKNOWN;
        }
        let files = changed_files.iter().filter_map(|path| File::new(path));
        files.map(|file| self.weigh(&file)).fold(UNRELATED, f64::max)
    }

    fn weigh(&self, file: &File) -> f64 {
        if self.miscompiled {
            match (file.is_source(), self.names(file)) {
                (true, _) if file.is_under(BACK_ENDS) => BACK_END,
                (_, true) => VICTIM,
                (true, false) => COMPILER,
                (false, false) => UNRELATED,
            }
        } else if self.names(file) {
            NAMED
        } else if self.subjects.contains(file.subject()) {
            NAMESAKE
        } else if file.folders.iter().any(|folder| self.test_folders.contains(folder)) {
            NEARBY
        } else {
            UNRELATED
        }
    }

    /// Where a clue's path starts is unknown, so it is enough that one path ends with the other.
    fn names(&self, file: &File) -> bool {
        let mut named = self.named.get(&file.name).into_iter().flatten();
        named.any(|folders| folders.ends_with(&file.folders) || file.folders.ends_with(folders))
    }
}

fn is_telling(name: &str) -> bool {
    !COMMON_NAMES.contains(&name)
}

/// A path in lower case, as Windows' tools do not keep to a file's own.
struct File {
    folders: Vec<String>,
    name: String,
}

impl File {
    fn new(path: &str) -> Option<Self> {
        let mut parts = Vec::new();
        for part in path.trim().split(['/', '\\']) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                _ => parts.push(part.to_lowercase()),
            }
        }
        Some(Self { name: parts.pop()?, folders: parts })
    }

    /// lit puts the suite before the file, and pytest puts the function after it.
    fn of_test(name: &str) -> Option<Self> {
        let name = name.split_once(" :: ").map_or(name, |(_suite, path)| path);
        Self::new(name.split_once("::").map_or(name, |(path, _function)| path))
    }

    /// What `Queue.h`, `QueueTest.cpp` and `test_queue.py` have in common.
    fn subject(&self) -> &str {
        let stem = self.name.split('.').next().unwrap_or_default();
        let tested = ["tests", "unittest", "test"].iter().find_map(|end| stem.strip_suffix(end));
        let tested = tested.or_else(|| stem.strip_prefix("test_"));
        tested.map_or(stem, |tested| tested.trim_end_matches(['_', '-']))
    }

    fn is_source(&self) -> bool {
        let Some((stem, extension)) = self.name.rsplit_once('.') else { return false };
        let is_test = stem.split(['_', '-', '.']).any(|word| ASIDES.contains(&word));
        SOURCE_EXTENSIONS.contains(&extension) && !is_test && !self.is_under(ASIDES)
    }

    fn is_under(&self, words: &[&str]) -> bool {
        self.folders
            .iter()
            .flat_map(|name| name.split(['_', '-']))
            .any(|word| words.contains(&word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strings(items: &[&str]) -> Vec<String> {
        items.iter().map(|&item| item.to_owned()).collect()
    }

    fn weight(clues: &Clues, changed_files: &[String]) -> f64 {
        Ranking::new(clues).weight(changed_files)
    }

    fn check(clues: &Clues, cases: &[(&str, f64)]) {
        for &(changed, expected) in cases {
            assert_eq!(weight(clues, &strings(&[changed])), expected, "{changed} for {clues:?}");
        }
    }

    #[test]
    fn a_named_file_is_found_however_the_tool_spelt_its_path() {
        for path in [
            "app/lib/Sched/Queue.cpp",
            "/home/ci/source/app/lib/Sched/Queue.cpp",
            "../../app/lib/Net/../Sched/./Queue.cpp",
            r"C:\ci\app\lib\sched\queue.cpp",
            "Sched/Queue.cpp",
        ] {
            let cases = [
                ("app/lib/Sched/Queue.cpp", NAMED),
                ("app/lib/Net/Queue.cpp", NAMESAKE),
                ("app/include/Queue.h", NAMESAKE),
                ("app/unittests/QueueTest.cpp", NAMESAKE),
                ("app/lib/Sched/WorkQueue.cpp", UNRELATED),
            ];
            check(&Clues { files: strings(&[path]), ..Clues::default() }, &cases);
        }
    }

    #[test]
    fn a_failed_test_points_at_its_file_its_subject_and_its_folder() {
        let tests = ["LLVM :: CodeGen/X86/a.ll", "tests/test_heap.py::test_pop", "RopeTest.Splits"];
        let cases = [
            ("llvm/test/CodeGen/X86/a.ll", NAMED),
            ("tests/test_heap.py", NAMED),
            ("src/heap.py", NAMESAKE),
            ("lib/Rope.cpp", NAMESAKE),
            ("llvm/lib/Target/X86/X86FastISel.cpp", NEARBY),
            ("llvm/lib/Target/ARM/ARMFastISel.cpp", UNRELATED),
            ("tests/test_list.py", UNRELATED),
        ];
        check(&Clues { tests: strings(&tests), ..Clues::default() }, &cases);
    }

    #[test]
    fn a_name_that_every_folder_has_relates_nothing() {
        let files = strings(&["net/CMakeLists.txt", "net/mod.rs", "net/.clang-format"]);
        let cases = [
            ("net/CMakeLists.txt", NAMED),
            ("gui/CMakeLists.txt", UNRELATED),
            ("gui/mod.rs", UNRELATED),
            (".gitignore", UNRELATED),
        ];
        check(&Clues { files, ..Clues::default() }, &cases);
    }

    #[test]
    fn after_a_miscompilation_the_compiler_outranks_the_failing_file() {
        let files = strings(&["/ci/llvm/lib/Support/APInt.cpp"]);
        let cases = [
            ("llvm/lib/Transforms/Scalar/GVN.cpp", BACK_END),
            ("lld/ELF/Relocations.cpp", BACK_END),
            ("compiler/rustc_codegen_ssa/src/base.rs", BACK_END),
            ("src/cmd/compile/internal/ssa/rewrite.go", BACK_END),
            ("clang/lib/Sema/SemaExpr.cpp", COMPILER),
            ("llvm/lib/Support/APInt.cpp", VICTIM),
            ("clang/test/CodeGen/atomic.c", UNRELATED),
            ("src/cmd/compile/internal/ssa/rewrite_test.go", UNRELATED),
            ("llvm/docs/CodeGenerator.rst", UNRELATED),
        ];
        check(&Clues { files, tests: Vec::new(), miscompiled: true }, &cases);
        assert!([BACK_END, COMPILER, VICTIM, UNRELATED].is_sorted_by(|a, b| a > b));
    }

    #[test]
    fn a_commit_weighs_as_its_most_suspect_file_and_all_weigh_the_same_without_clues() {
        let changed = strings(&["README.md", "a.c", "a.h"]);
        let clues = |files| Clues { files: strings(files), ..Clues::default() };
        assert_eq!(weight(&clues(&["a.c"]), &changed), NAMED);
        assert_eq!(weight(&clues(&["a.c"]), &[]), UNRELATED);
        assert_eq!(weight(&clues(&["", "../"]), &changed), UNKNOWN);
    }
}
