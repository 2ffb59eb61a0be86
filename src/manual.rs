//! Tests that the manual and the commands agree. They stand here because only the program has its parser.

#[path = "../tests/e2e/support/manual.rs"]
mod pages;

use std::sync::LazyLock;

use clap::{Arg, Command, CommandFactory};
use pulldown_cmark::{Event, Tag};
use regex::Regex;

use self::pages::{Page, pages};
use crate::Cli;

/// Every command that does something, with its name, as `init` or `worker init`.
fn commands() -> Vec<(String, Command)> {
    fn below(prefix: &str, parent: &Command) -> Vec<(String, Command)> {
        let named = |command: &Command| match format!("{prefix}{}", command.get_name()) {
            name if command.has_subcommands() => below(&format!("{name} "), command),
            name => vec![(name, command.clone())],
        };
        parent.get_subcommands().flat_map(named).collect()
    }
    below("", &Cli::command())
}

fn has_flag(command: &Command, flag: &str) -> bool {
    flag == "help" || command.get_arguments().any(|argument| argument.get_long() == Some(flag))
}

/// Without their dashes, and up to a lone `--`.
fn flags(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split([' ', '\n', '[', ']', '=']).take_while(|word| *word != "--");
    words.filter_map(|word| word.strip_prefix("--"))
}

/// The arguments of each call of either program in a line of shell, as `buildwright` would take them.
fn calls(line: &str) -> Vec<String> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        let start = r"^(?:\$ )?(?:sudo (?:-u \S+ )?|\w+=\S+ )*(?:\S+/(?:bin|release|debug)/)?";
        Regex::new(&format!("{start}buildwright(-worker)? ([a-z].*)")).unwrap()
    });
    static SHELLS_OWN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\(.*?\)|\s+[#>].*").unwrap());
    if !line.contains("buildwright") {
        return Vec::new();
    }
    let line = SHELLS_OWN.replace_all(line, "");
    let found = line.split(['|', '&', ';']).filter_map(|part| CALL.captures(part.trim()));
    found.map(|it| format!("{}{}", it.get(1).map_or("", |_| "worker "), &it[2])).collect()
}

fn shell_calls(page: &Page) -> Vec<String> {
    let text = page.blocks(&["sh", "console"]).concat().replace("\\\n", " ");
    text.lines().flat_map(calls).collect()
}

/// Those in blocks and in sentences, where a command's name will do without the program's.
fn mentions(page: &Page, name: &str) -> Vec<String> {
    let starts = |text: &String, name: &str| format!("{text} ").starts_with(&format!("{name} "));
    let spans = page.spans();
    let whole = spans.iter().flat_map(|span| calls(span)).chain(shell_calls(page));
    let bare = match (name.strip_prefix("worker "), page.name == "docs/workers.md") {
        (Some(short), true) => Some(short),
        (None, false) => Some(name),
        _ => None,
    };
    let bare = spans.iter().filter(|span| bare.is_some_and(|bare| starts(span, bare)));
    whole.filter(|call| starts(call, name)).chain(bare.cloned()).collect()
}

#[test]
fn every_command_and_flag_is_on_a_page_that_names_the_command() {
    let (pages, mut missing) = (pages(), Vec::new());
    for (name, command) in commands() {
        let its = pages.iter().filter(|page| !mentions(page, &name).is_empty());
        let code = Vec::from_iter(its.flat_map(|page| [page.spans(), shell_calls(page)].concat()));
        missing.extend(code.is_empty().then(|| name.clone()));
        for argument in command.get_arguments() {
            let flag = argument.get_long();
            let flag = flag.filter(|flag| !code.iter().any(|it| flags(it).any(|it| it == *flag)));
            missing.extend(flag.map(|flag| format!("{name} --{flag}")));
            let variable = argument.get_env().and_then(|variable| variable.to_str());
            let variable = variable.filter(|name| !code.iter().any(|it| it.contains(name)));
            missing.extend(variable.map(|variable| format!("{name} ${variable}")));
        }
    }
    assert_eq!(missing, [""; 0]);
}

#[test]
fn every_command_line_that_is_shown_parses() {
    let mut parsed = 0;
    for page in pages() {
        let shell = page.blocks(&["sh"]).concat();
        let unless_exported = |argument: Arg| match argument.get_env() {
            Some(name) if shell.contains(&format!("export {}=", name.display())) => {
                argument.required(false)
            }
            _ => argument,
        };
        let parser = Cli::command().mut_subcommands(|command| command.mut_args(unless_exported));
        // With brackets it is a synopsis, and its values are placeholders.
        for call in shell_calls(&page).iter().filter(|call| !call.contains("[--")) {
            let words = shlex::split(&format!("buildwright {call}")).unwrap();
            if let Err(error) = parser.clone().try_get_matches_from(words) {
                panic!("{}: `{call}`: {error}", page.name);
            }
            parsed += 1;
        }
    }
    assert!(parsed >= 20, "only {parsed} were found");
}

#[test]
fn every_command_and_flag_that_is_named_exists() {
    let (commands, mut unknown) = (commands(), Vec::new());
    for page in pages() {
        let all = page.spans().iter().flat_map(|span| calls(span)).collect::<Vec<_>>();
        for call in [all, shell_calls(&page)].concat() {
            let is_it =
                |(name, _): &(String, _)| format!("{call} ").starts_with(&format!("{name} "));
            if call != "worker" && !commands.iter().any(is_it) {
                unknown.push(format!("{}: {call}", page.name));
            }
        }
        for (name, command) in &commands {
            let wrong = |call: &String| flags(call).any(|flag| !has_flag(command, flag));
            let wrong = mentions(&page, name).into_iter().filter(wrong);
            unknown.extend(wrong.map(|call| format!("{}: {call}", page.name)));
        }
    }
    assert_eq!(unknown, [""; 0]);
}

#[test]
fn a_table_of_flags_has_only_those_of_the_pages_commands() {
    let commands = commands();
    for page in pages() {
        let named = commands.iter().filter(|(name, _)| !mentions(&page, name).is_empty());
        let named = Vec::from_iter(named.map(|(_, command)| command));
        let (events, mut is_of_flags) = (Vec::from_iter(page.events()), false);
        for row in events.windows(3) {
            match row {
                [Event::Start(Tag::TableHead), _, first] => {
                    is_of_flags = *first == Event::Text("Flag".into());
                }
                [Event::Start(Tag::TableRow), _, Event::Code(first)] if is_of_flags => {
                    let exists = |flag| named.iter().any(|command| has_flag(command, flag));
                    assert!(flags(first).all(exists), "{}: {first}", page.name);
                }
                _ => {}
            }
        }
    }
}
