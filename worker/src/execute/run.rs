//! Runs a step's command into its log.

use bytes::Bytes;
use protocol::{Ending, OnFailure};

use super::exports::ExportReader;
use crate::annotated::{Effect, Script};
use crate::process::Process;
use crate::recorder::{Finish, Recorder};

pub struct Runner<'a> {
    pub recorder: &'a mut Recorder,
    pub on_failure: OnFailure,
    pub exported: Option<&'a mut ExportReader>,
}

impl Runner<'_> {
    pub async fn run(self, process: Process, annotated: bool) -> Finish {
        if annotated { self.follow_script(process).await } else { self.follow(process).await }
    }

    async fn follow(mut self, mut process: Process) -> Finish {
        while let Some(bytes) = self.read(&mut process).await {
            self.recorder.output(bytes).await;
        }
        let flooded = self.recorder.is_flooded();
        ending(process, flooded).await.into()
    }

    async fn follow_script(mut self, mut process: Process) -> Finish {
        let mut script = Script::new(self.recorder.room_for_sub_steps());
        // A directive's parts are cut and clipped, which could leave half a secret.
        let mut mask = self.recorder.mask();
        while let Some(bytes) = self.read(&mut process).await {
            let effects = script.read(mask.feed(bytes));
            if effects.contains(&Effect::Halt) {
                process.halt();
            }
            self.record(effects).await;
        }
        self.record(script.read(mask.flush())).await;
        let (effects, wrapper) = script.finish(ending(process, self.recorder.is_flooded()).await);
        self.record(effects).await;
        wrapper
    }

    async fn read(&mut self, process: &mut Process) -> Option<Bytes> {
        if self.recorder.is_flooded() {
            process.halt();
        }
        let bytes = process.output().await?;
        if let Some(exported) = &mut self.exported {
            exported.read(&bytes);
        }
        Some(bytes)
    }

    async fn record(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Output(bytes) => self.recorder.output(bytes).await,
                Effect::StartSubStep(name) => self.recorder.start_sub_step(&name).await,
                Effect::FinishSubStep(mut finish) => {
                    if self.on_failure == OnFailure::Warn {
                        finish.soften();
                    }
                    self.recorder.finish(finish).await;
                }
                Effect::Halt => {}
            }
        }
    }
}

async fn ending(process: Process, flooded: bool) -> Ending {
    match process.ending().await {
        Ending::Halted if flooded => Ending::Flooded,
        ending => ending,
    }
}
