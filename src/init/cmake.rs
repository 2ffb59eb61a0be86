//! Guesses how a CMake project is tested, from the text of its files. It runs none of them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::project::{Suite, read};

const MOST_FILES: usize = 5_000;
/// Before `_TESTS`, these turn tests off or pick a special kind.
const NOT_PROJECTS: &str =
    "NO DISABLE SKIP WITHOUT INSTALL CUDA GPU FUZZ INTEGRATION LONG NETWORK SLOW";

#[derive(Default)]
pub struct CMake {
    /// The options that turn its tests on.
    pub options: Vec<String>,
    /// Those that run tests.
    pub targets: Vec<String>,
    /// As a step of its own.
    pub needs_ctest: bool,
    pub a_target_runs_ctest: bool,
    /// Those that nothing above runs.
    pub suites: Vec<Suite>,
}

struct Command {
    /// In lower case.
    name: String,
    arguments: Vec<String>,
    /// It may never run: it, or the line that brings in its file, is in an `if`, a function or a macro.
    is_conditional: bool,
}

impl CMake {
    pub fn read(folder: &Path, suites: Vec<Suite>) -> Self {
        Self::of(&all_commands(folder), suites)
    }

    fn of(commands: &[Command], mut suites: Vec<Suite>) -> Self {
        let enables_ctest = commands.iter().any(Command::enables_testing);
        let ctest_has_tests = enables_ctest && commands.iter().any(Command::may_add_test);
        let ctest_runs_lit = commands.iter().any(|it| it.name == "add_test" && it.mentions("lit"));
        let ctest_can_replace = |target: &Command| match target.runs_lit() {
            true => enables_ctest && ctest_runs_lit,
            false => ctest_has_tests || (enables_ctest && target.mentions("ctest")),
        };
        let mut targets =
            Vec::from_iter(commands.iter().filter(|command| command.makes_test_target()));
        targets.retain(|target| !(target.is_conditional && ctest_can_replace(target)));
        let umbrella = ["check-all", "check"]
            .into_iter()
            .find_map(|name| targets.iter().copied().find(|target| target.first() == name));
        if let Some(umbrella) = umbrella {
            targets = vec![umbrella];
        }
        if ctest_runs_lit || commands.iter().any(Command::runs_lit) {
            suites.clear();
        }
        let a_target_runs_ctest = targets.iter().any(|target| target.mentions("ctest"));
        // ctest fails if it has no tests, which is right only where nothing else has any.
        let only_ctest = enables_ctest && targets.is_empty() && suites.is_empty();
        let needs_ctest = !a_target_runs_ctest && (ctest_has_tests || only_ctest);
        let project = commands.iter().find(|it| it.name == "project").map_or("", Command::first);
        let options = names(commands.iter().filter(|command| command.is_test_option(project)));
        Self { options, targets: names(targets), needs_ctest, a_target_runs_ctest, suites }
    }
}

impl Command {
    fn first(&self) -> &str {
        self.arguments.first().map_or("", String::as_str)
    }

    /// As a word, as in `llvm-lit` or `${CMAKE_CTEST_COMMAND}`.
    fn mentions(&self, program: &str) -> bool {
        let words = self.arguments.iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric()));
        words.into_iter().any(|word| word.eq_ignore_ascii_case(program))
    }

    fn enables_testing(&self) -> bool {
        self.name == "enable_testing" || (self.name == "include" && self.first() == "CTest")
    }

    /// Such as `add_test`, `gtest_discover_tests`, or a project's own function for it.
    fn may_add_test(&self) -> bool {
        let is_of_lit = self.name.split('_').any(|word| word == "lit");
        self.name.contains("test") && !self.enables_testing() && !is_of_lit
    }

    fn runs_lit(&self) -> bool {
        match self.name.as_str() {
            "add_lit_testsuite" | "add_lit_target" | "umbrella_lit_testsuite_begin" => true,
            "add_custom_target" => self.mentions("lit"),
            _ => false,
        }
    }

    fn makes_test_target(&self) -> bool {
        let is_usual = matches!(self.first(), "check" | "check-all");
        let runs_tests = self.runs_lit() || (self.name == "add_custom_target" && is_usual);
        // A name that CMake computes is not known here.
        runs_tests && domain::name::check(self.first()).is_ok()
    }

    /// Such as `option(FOO_BUILD_TESTS "…" OFF)` or `FOO_TESTS`, and not `FOO_GPU_TESTS` or `FOO_DISABLE_TESTS`.
    fn is_test_option(&self, project: &str) -> bool {
        let is_off = self.arguments.get(2).is_none_or(|value| {
            ["OFF", "NO", "FALSE", "0"].iter().any(|off| value.eq_ignore_ascii_case(off))
        });
        self.name == "option" && is_off && turns_tests_on(self.first(), project)
    }
}

fn turns_tests_on(option: &str, project: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^(?:(\w+?)_)??(?:UNIT_?)?TEST(?:S|ING)?$").expect("the pattern is valid")
    });
    let (option, project) = (option.to_ascii_uppercase(), project.to_ascii_uppercase());
    let Some(name) = NAME.captures(&option) else { return false };
    let prefix = name.get(1).map_or("", |prefix| prefix.as_str());
    match Vec::from_iter(prefix.split('_'))[..] {
        [.., "BUILD" | "ENABLE" | "INCLUDE" | "WITH"] => true,
        [word] => !NOT_PROJECTS.split(' ').any(|other| other == word),
        _ => prefix == project.replace('-', "_"),
    }
}

fn names<'a>(commands: impl IntoIterator<Item = &'a Command>) -> Vec<String> {
    let mut names = Vec::from_iter(commands.into_iter().map(|it| it.first().to_owned()));
    names.sort();
    names.dedup();
    names
}

/// Those of the top file, and of the files that it names outright. A folder with a `project` of its own is another's.
fn all_commands(top: &Path) -> Vec<Command> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    let mut due = vec![(top.to_owned(), top.join("CMakeLists.txt"), false)];
    while let Some((folder, file, is_conditional)) = due.pop().filter(|_| seen.len() < MOST_FILES) {
        if !file.is_file() || !file.canonicalize().is_ok_and(|file| seen.insert(file)) {
            continue;
        }
        let commands = commands(&read(&file), is_conditional);
        let is_of_tests =
            folder.file_name().is_some_and(|it| it.to_string_lossy().contains("test"));
        if folder != top && !is_of_tests && commands.iter().any(|it| it.name == "project") {
            continue;
        }
        for command in &commands {
            let named =
                folder.join(command.first().trim_start_matches("${CMAKE_CURRENT_SOURCE_DIR}/"));
            let mut add = |folder: &Path, file: PathBuf| {
                due.push((folder.to_owned(), file, command.is_conditional));
            };
            match command.name.as_str() {
                "add_subdirectory" => add(&named, named.join("CMakeLists.txt")),
                "include" => {
                    let module = top.join("cmake").join(format!("{}.cmake", command.first()));
                    add(&folder, named);
                    add(&folder, module);
                }
                _ => {}
            }
        }
        all.extend(commands);
    }
    all
}

fn commands(text: &str, file_is_conditional: bool) -> Vec<Command> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let token = r##"(?s)#\[=*\[.*?\]=*\]|#[^\n]*|"(?:\\.|[^"\\])*"|[()]|[^\s()"#]+"##;
        Regex::new(token).expect("the pattern is valid")
    });
    let (mut commands, mut words) = (Vec::new(), Vec::new());
    let (mut name, mut brackets, mut blocks) = (String::new(), 0_usize, 0_usize);
    for token in TOKEN.find_iter(text).map(|token| token.as_str()) {
        match token {
            "(" if brackets == 0 => {
                name = std::mem::take(&mut words).pop().unwrap_or_default();
                brackets = 1;
            }
            "(" => brackets += 1,
            ")" if brackets > 1 => brackets -= 1,
            ")" => {
                let name = std::mem::take(&mut name).to_ascii_lowercase();
                match name.as_str() {
                    "if" | "function" | "macro" => blocks += 1,
                    "endif" | "endfunction" | "endmacro" => blocks = blocks.saturating_sub(1),
                    _ => {}
                }
                let is_conditional = file_is_conditional || blocks > 0;
                commands.push(Command {
                    name,
                    arguments: std::mem::take(&mut words),
                    is_conditional,
                });
                brackets = 0;
            }
            comment if comment.starts_with('#') => {}
            word => words.push(word.trim_matches('"').to_owned()),
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guess(text: &str) -> String {
        let CMake { options, targets, needs_ctest, .. } =
            CMake::of(&commands(text, false), Vec::new());
        [options, targets, Vec::from_iter(needs_ctest.then(|| "ctest".into()))].concat().join(" ")
    }

    #[test]
    fn each_test_runs_once_and_comments_count_for_nothing() {
        let cases = [
            ("if((A) AND B)\r\n ENABLE_TESTING ()\r\nendif()", "ctest"),
            ("# enable_testing()\n#[[\ninclude(CTest)\n]] message(\"enable_testing()\")", ""),
            ("include(CTest)\nadd_custom_target(check COMMAND ${CMAKE_CTEST_COMMAND})", "check"),
            ("enable_testing()\nadd_custom_target(run-suite ${LIT} -v .)", "run-suite"),
            ("enable_testing() add_test(a b) add_custom_target(run-suite lit)", "run-suite ctest"),
            (
                "include(CTest) add_test(a b) if(NOT (A)) add_custom_target(check c) endif()",
                "ctest",
            ),
            ("include(CTest) if(A) endif() add_custom_target(check ctest)", "check"),
            ("if(A) add_custom_target(check c) endif()", "check"),
            ("include(CTest) add_test(a b) if(A) add_lit_target(check-a) endif()", "check-a ctest"),
            ("option(B_TESTS \"\" OFF) option(SKIP_TESTS a) option(B_GPU_TESTS a)", "B_TESTS"),
            (
                "project(my-lib) option(MY_LIB_UNIT_TESTS a) option(MY_LIB_NO_TESTS a)",
                "MY_LIB_UNIT_TESTS",
            ),
            ("add_lit_testsuite(check-a \"(a)\" .)\nadd_lit_testsuite(check-${B} b .)", "check-a"),
            (
                "umbrella_lit_testsuite_begin(check-all)\nadd_lit_testsuite(check-a a .)",
                "check-all",
            ),
            ("add_custom_target(check-format COMMAND split)", ""),
            ("option(P_BUILD_TESTS \"#1\" OFF)\noption(P_BUILD_GPU_TESTS a OFF)", "P_BUILD_TESTS"),
        ];
        for (text, expected) in cases {
            assert_eq!(guess(text), expected, "{text}");
        }
    }
}
