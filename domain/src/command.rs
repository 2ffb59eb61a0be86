//! What people ask of us in a pull request's comments.

use std::str::FromStr;

use indexmap::IndexSet;
use protocol::CommitHash;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::name::BuilderName;

const PREFIX: &str = "/buildwright";
/// The most commands in one comment.
const MOST: usize = 50;
/// Characters kept of a line, which is more than any command has.
const LONGEST: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// Runs the builders that did not pass again.
    Retry,
    Cancel,
    /// Runs a builder, whatever its triggers.
    Try(BuilderName),
    /// Lets workers that want an approval run this very commit.
    Approve(CommitHash),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mistake {
    #[error("{0:?} is none of retry, cancel, try BUILDER and approve FULL_HASH")]
    Unknown(String),
    #[error("it holds more than {MOST} commands")]
    TooMany,
}

impl Command {
    /// If not, the pull request's author may give it too.
    pub fn needs_write_access(&self) -> bool {
        match self {
            Self::Retry | Self::Cancel => false,
            Self::Try(_) | Self::Approve(_) => true,
        }
    }
}

impl FromStr for Command {
    type Err = Mistake;

    fn from_str(line: &str) -> Result<Self, Mistake> {
        let mut words = line.split_whitespace().skip(1);
        let verb = words.next().unwrap_or_default().to_ascii_lowercase();
        let command = match (verb.as_str(), words.next(), words.next()) {
            ("retry", None, _) => Some(Self::Retry),
            ("cancel", None, _) => Some(Self::Cancel),
            ("try", Some(name), None) => name.parse().ok().map(Self::Try),
            ("approve", Some(hash), None) => hash.parse().ok().map(Self::Approve),
            _ => None,
        };
        command.ok_or_else(|| Mistake::Unknown(line.to_owned()))
    }
}

/// The lines of a comment that are meant for us. Those in code, quotes, lists and HTML only speak of a command.
pub fn lines(comment: &str) -> Vec<String> {
    let (mut prose, mut depth, mut in_prose) = (String::new(), 0_usize, false);
    for event in Parser::new(comment.trim_start_matches('\u{feff}')) {
        match event {
            Event::Start(tag) => {
                in_prose |= depth == 0 && tag == Tag::Paragraph;
                depth += 1;
            }
            Event::End(tag) => {
                depth -= 1;
                if tag == TagEnd::Paragraph && in_prose {
                    in_prose = false;
                    prose.push('\n');
                }
            }
            _ if !in_prose => {}
            Event::Text(text) => prose.push_str(&text),
            Event::SoftBreak | Event::HardBreak => prose.push('\n'),
            // An argument may be in backticks, but not the command itself.
            Event::Code(code) if !code.contains('/') => prose.push_str(&code),
            _ => prose.push('`'),
        }
    }
    let is_ours = |line: &&str| {
        line.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case(PREFIX))
    };
    let ours = prose.lines().filter(is_ours).take(MOST + 1);
    ours.map(|line| line.trim().chars().take(LONGEST).collect()).collect()
}

/// A repeated command counts once. One mistake spoils the comment, since a reaction cannot say which of its lines were obeyed.
pub fn parse(lines: &[String]) -> Result<Vec<Command>, Mistake> {
    if lines.len() > MOST {
        return Err(Mistake::TooMany);
    }
    let commands: IndexSet<_> = lines.iter().map(|line| line.parse()).collect::<Result<_, _>>()?;
    Ok(Vec::from_iter(commands))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::hash;

    fn read(comment: &str) -> Result<Vec<Command>, Mistake> {
        parse(&lines(comment))
    }

    #[test]
    fn a_command_reads_the_same_however_it_was_typed() {
        for typed in [
            "/buildwright try gpu_a_1",
            "/buildwright try gpu_a_1\n/buildwright try gpu_a_1",
            "\u{feff}/buildwright try gpu_a_1\r\n",
            "\r\n\r\n  /BuildWright   TRY\tgpu_a_1  \r\n\r\n",
            "/buildwright\u{a0}try `gpu_a_1`",
            "Let us see.\r\n/buildwright try gpu_a_1\r\nThanks!",
            "> /buildwright cancel\n\n/buildwright try gpu_a_1\n```\n/buildwright retry\n```",
        ] {
            assert_eq!(
                read(typed),
                Ok(vec![Command::Try("gpu_a_1".parse().unwrap())]),
                "{typed:?}"
            );
        }
        let several = format!("/buildwright approve {}\n/buildwright retry", "AB".repeat(20));
        assert_eq!(read(&several), Ok(vec![Command::Approve(hash(0xab)), Command::Retry]));
    }

    #[test]
    fn speaking_of_a_command_gives_none() {
        for comment in [
            "Comment /buildwright retry to run it again.",
            "`/buildwright retry`",
            "``log\n/buildwright retry\n``",
            "```\n/buildwright retry\n```",
            "````\n```\n/buildwright retry\n````",
            "~~~text\n/buildwright retry",
            "    /buildwright retry",
            "> /buildwright retry",
            "> They said:\n/buildwright retry",
            "- /buildwright retry",
            "<!--\n/buildwright retry\n-->",
            "Hello <!--\n/buildwright retry\n-->",
            "<pre>\n\n/buildwright retry\n</pre>",
            "/buildwrights retry",
        ] {
            assert_eq!(read(comment), Ok(Vec::new()), "{comment:?}");
        }
    }

    #[test]
    fn a_command_that_could_be_misread_is_refused() {
        for rest in ["", "rerun", "retry linux", "try", "try a b", "try ../a", "approve 1a2b3c4"] {
            let line = format!("/buildwright {rest}").trim().to_owned();
            assert_eq!(read(&format!("/buildwright cancel\n{line}")), Err(Mistake::Unknown(line)));
        }
        assert_eq!(read(&"/buildwright retry\n".repeat(10_000)), Err(Mistake::TooMany));
    }
}
