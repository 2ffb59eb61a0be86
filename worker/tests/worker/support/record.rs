//! Collects what a build tells.

use buildwright_worker::Progress;
use protocol::{BuildEnding, Ending, Event, Outcome, StepEnd, StepStart, limits};

/// A build as its listener saw it. Adding to it checks the protocol's rules of order.
#[derive(Debug, Default)]
pub struct Record {
    pub workspace: Option<String>,
    pub steps: Vec<RecordedStep>,
    pub end: Option<(Outcome, BuildEnding)>,
    pub started_clean: Option<bool>,
}

#[derive(Debug)]
pub struct RecordedStep {
    pub start: StepStart,
    pub log: Vec<u8>,
    pub files: Vec<Vec<u8>>,
    pub end: Option<StepEnd>,
}

impl Record {
    pub fn add(&mut self, progress: Progress) {
        assert!(self.end.is_none(), "{progress:?} after the end");
        let is_first = matches!(progress, Progress::Event(Event::BuildStarted { .. }));
        assert_eq!(self.workspace.is_none(), is_first);
        let count = self.steps.len() as u32;
        let open = self.steps.iter_mut().rfind(|step| step.end.is_none());
        match progress {
            Progress::Output(number, bytes) => {
                let open = open.unwrap();
                assert_eq!((open.start.number, number.0), (number, count));
                open.log.extend_from_slice(&bytes);
            }
            Progress::ResultFile(number, file, bytes) => {
                let files = &mut open.unwrap().files;
                if file as usize > files.len() {
                    files.push(Vec::new());
                }
                assert_eq!((number.0, file as usize), (count, files.len()));
                files.last_mut().unwrap().extend_from_slice(&bytes);
            }
            Progress::Event(Event::BuildStarted { workspace }) => self.workspace = Some(workspace),
            Progress::Event(Event::StepStarted(start)) => {
                assert_eq!(start.number.0, count + 1);
                assert_eq!(start.parent, open.map(|open| open.start.number));
                assert!(start.name.len() <= limits::NAME);
                self.steps.push(RecordedStep {
                    start,
                    log: Vec::new(),
                    files: Vec::new(),
                    end: None,
                });
            }
            Progress::Event(Event::StepFinished(end)) => {
                let open = open.unwrap();
                assert_eq!(open.start.number, end.number);
                assert!(end.text.len() <= limits::TEXT && end.links.len() <= limits::LINKS);
                assert_eq!(end.results.files.len(), open.files.len());
                open.end = Some(end);
            }
            Progress::Event(Event::BuildFinished { outcome, ending, started_clean }) => {
                self.started_clean = started_clean;
                assert!(open.is_none());
                self.end = Some((outcome, ending));
            }
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.end.as_ref().unwrap().0
    }

    /// Such as `checkout passed, run failed => failed`.
    pub fn summary(&self) -> String {
        let describe = |step: &RecordedStep| {
            format!("{} {}", step.start.name, step.end.as_ref().unwrap().outcome)
        };
        let steps: Vec<_> = self.steps.iter().map(describe).collect();
        format!("{} => {}", steps.join(", "), self.outcome())
    }

    pub fn log(&self, number: usize) -> String {
        String::from_utf8_lossy(&self.steps[number - 1].log).into_owned()
    }

    pub fn last_log(&self) -> String {
        self.log(self.steps.len())
    }

    pub fn ending(&self, number: usize) -> Ending {
        self.steps[number - 1].end.clone().unwrap().ending
    }

    /// Why the worker could not do a step.
    pub fn reason(&self, number: usize) -> String {
        let Ending::Unable(reason) = self.ending(number) else { panic!("{}", self.summary()) };
        reason
    }

    pub fn interruption(&self) -> &str {
        let Some((Outcome::Error, BuildEnding::Interrupted(reason))) = &self.end else {
            panic!("{:?}", self.end)
        };
        reason
    }

    pub fn has_printed(&self, text: &str) -> bool {
        (1..=self.steps.len()).any(|number| self.log(number).contains(text))
    }

    #[track_caller]
    pub fn assert_passed(&self) {
        let logs: String = (1..=self.steps.len()).map(|number| self.log(number)).collect();
        let endings: Vec<_> = (1..=self.steps.len()).map(|number| self.ending(number)).collect();
        assert_eq!(self.outcome(), Outcome::Passed, "{endings:?}\n{logs}");
    }
}
