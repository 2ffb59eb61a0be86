//! Splits the output of a script with Buildbot's `@@@` directives into sub-steps. It reads no clock and no process.

mod directive;
mod lines;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use protocol::{Ending, Link, StepOutcome, limits};

use crate::recorder::{Finish, clip, outcome_of};
use directive::Directive;
use lines::{Lines, Piece};

/// What the caller must do, in order.
#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    Output(Bytes),
    StartSubStep(String),
    FinishSubStep(Finish),
    /// Stop the script.
    Halt,
}

/// What the directives have said of the preamble, or of one sub-step.
struct Section {
    outcome: StepOutcome,
    text: String,
    summary: String,
    links: Vec<Link>,
}

impl Section {
    fn new() -> Self {
        let (text, summary) = Default::default();
        Self { outcome: StepOutcome::Passed, text, summary, links: Vec::new() }
    }

    /// An address that is too long is dropped, since a part of it leads nowhere.
    fn link(&mut self, label: &str, url: &str) {
        if self.links.len() < limits::LINKS && url.len() <= limits::TEXT {
            let (label, url) = (clip(label, limits::TEXT), clip(url, limits::TEXT));
            self.links.push(Link { label, url });
        }
    }

    fn finish(mut self, ending: Ending) -> Finish {
        append(&mut self.text, &self.summary);
        let outcome = self.outcome.max(outcome_of(&ending));
        Finish { outcome, ending, text: self.text, links: self.links }
    }
}

fn append(text: &mut String, more: &str) {
    let more = more.trim();
    if !more.is_empty() && text.len() <= limits::TEXT {
        text.push_str(if text.is_empty() { "" } else { " " });
        text.push_str(more);
    }
}

pub struct Script {
    lines: Lines,
    wrapper: Section,
    sub_step: Option<Section>,
    room_for_sub_steps: u32,
    halts_on_failure: bool,
    /// From then on, whatever the script still prints is plain output.
    halted: bool,
}

impl Script {
    pub fn new(room_for_sub_steps: u32) -> Self {
        Self {
            lines: Lines::default(),
            wrapper: Section::new(),
            sub_step: None,
            room_for_sub_steps,
            halts_on_failure: false,
            halted: false,
        }
    }

    #[must_use]
    pub fn read(&mut self, mut output: Bytes) -> Vec<Effect> {
        let mut effects = Vec::new();
        while let Some(piece) = self.lines.next(&mut output) {
            self.take(piece, &mut effects);
        }
        effects
    }

    /// The last effects, and how the wrapper went.
    #[must_use]
    pub fn finish(mut self, ending: Ending) -> (Vec<Effect>, Finish) {
        // Whether a halted script was killed, or got to its own exit first, is chance.
        let ending =
            if self.halted && ending != Ending::Cancelled { Ending::Halted } else { ending };
        let mut effects = Vec::new();
        if let Some(piece) = self.lines.flush() {
            self.take(piece, &mut effects);
        }
        effects
            .extend(self.sub_step.map(|last| Effect::FinishSubStep(last.finish(ending.clone()))));
        (effects, self.wrapper.finish(ending))
    }

    fn take(&mut self, piece: Piece, effects: &mut Vec<Effect>) {
        if let Piece::Fenced(line) = &piece
            && !self.halted
            && let Some(directive) = Directive::parse(&String::from_utf8_lossy(line))
        {
            self.obey(directive, effects);
        }
        let (Piece::Plain(bytes) | Piece::Fenced(bytes)) = piece;
        effects.push(Effect::Output(bytes));
    }

    fn obey(&mut self, directive: Directive, effects: &mut Vec<Effect>) {
        let section = self.sub_step.as_mut().unwrap_or(&mut self.wrapper);
        match directive {
            Directive::BuildStep(_) if section.outcome == StepOutcome::Error => self.halt(effects),
            Directive::BuildStep(name) => self.open(name, effects),
            Directive::Outcome(outcome) => {
                section.outcome = section.outcome.max(outcome);
                self.wrapper.outcome = self.wrapper.outcome.max(outcome);
                if self.halts_on_failure && outcome >= StepOutcome::Failed {
                    self.halt(effects);
                }
            }
            Directive::HaltOnFailure => self.halts_on_failure = true,
            Directive::Text(text) => append(&mut section.text, text),
            Directive::ClearText => section.text.clear(),
            Directive::Summary(text) => append(&mut section.summary, text),
            Directive::ClearSummary => section.summary.clear(),
            Directive::Link { label, url } => section.link(label, url),
        }
    }

    fn open(&mut self, name: &str, effects: &mut Vec<Effect>) {
        let Some(room) = self.room_for_sub_steps.checked_sub(1) else { return };
        self.room_for_sub_steps = room;
        let previous = self.sub_step.replace(Section::new());
        effects
            .extend(previous.map(|previous| Effect::FinishSubStep(previous.finish(Ending::Done))));
        effects.push(Effect::StartSubStep(if name.is_empty() { "unnamed" } else { name }.into()));
    }

    fn halt(&mut self, effects: &mut Vec<Effect>) {
        self.halted = true;
        effects.push(Effect::Halt);
    }
}
