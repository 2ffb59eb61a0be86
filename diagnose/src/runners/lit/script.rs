//! The RUN lines that a test went through, in each of lit's dialects.

use crate::line::Line;
use crate::text::pattern;

const MAX_LINES: usize = 64;
/// Past this, lit itself is the shorter way to run them.
const MAX_BYTES: usize = 1200;

#[derive(Default)]
pub(super) struct Script {
    /// Older versions list every RUN line first, and later give only its number.
    listed: Vec<(String, Line)>,
    /// Those that the last one may depend on, and the last.
    run: Vec<Line>,
    awaits_command: bool,
    is_incomplete: bool,
}

/// What a line of the script is.
#[derive(PartialEq, Eq)]
pub(super) enum Piece {
    /// A RUN line starts, so the one before it has passed.
    Next,
    Other,
}

impl Script {
    /// `None` if the line is not part of the script.
    pub fn read(&mut self, line: &Line) -> Option<Piece> {
        if std::mem::take(&mut self.awaits_command) {
            self.start(line.clone());
            return Some(Piece::Other);
        }
        if !line.text.contains("RUN: at line ") || line.trimmed().starts_with("# |") {
            return None;
        }
        let with = |command: &str| Line { text: command.trim().to_owned(), ..line.clone() };
        let text = line.trimmed();
        if let Some(found) = pattern!(r"^: 'RUN: at line (\d+)';(.*)").captures(text) {
            if self.listed.len() < MAX_LINES {
                self.listed.push((found[1].to_owned(), with(&found[2])));
            }
            return Some(Piece::Other);
        }
        if let Some(found) = pattern!(r#"^(?:\++ : '|\$ ":" ")RUN: at line (\d+)"#).captures(text) {
            match self.listed.iter().find(|(number, _)| *number == found[1]) {
                Some((_, command)) => self.start(command.clone()),
                None => self.is_incomplete = true,
            }
        } else if text.starts_with("# RUN: at line ") {
            self.awaits_command = true;
        } else {
            let found =
                pattern!(r"^RUN: at line \d+: (.*)|^(.*) # RUN: at line \d+$").captures(text)?;
            self.start(with(found.get(1).or(found.get(2))?.as_str()));
        }
        Some(Piece::Next)
    }

    fn start(&mut self, command: Line) {
        self.run.pop_if(|previous| {
            !previous.text.contains(".tmp") && !previous.text.starts_with("export ")
        });
        self.is_incomplete |= self.run.len() == MAX_LINES || command.text.contains(" … ");
        self.run.truncate(MAX_LINES - 1);
        self.run.push(command);
    }

    pub fn last(&self) -> Option<&Line> {
        self.run.last()
    }

    /// The failing RUN line, after those that make the temporary files which it uses.
    pub fn command(&self) -> Option<String> {
        let last = self.run.last().filter(|_| !self.is_incomplete)?;
        let needs = |line: &&Line| {
            last.text.contains(".tmp")
                || line.text.starts_with("export ")
                || line.number == last.number
        };
        let command = self
            .run
            .iter()
            .filter(needs)
            .map(|line| line.text.as_str())
            .collect::<Vec<_>>()
            .join(" && ");
        // After a `cd`, paths from the build folder would lead nowhere.
        let moves = self.run.iter().any(|line| pattern!(r"(?:^|[;&] *)cd ").is_match(&line.text));
        (command.len() <= MAX_BYTES && !moves).then_some(command)
    }
}
