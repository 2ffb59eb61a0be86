//! Reads the output of a failed test for the failures of a runner that the test started.

use std::collections::HashSet;

use super::Runners;
use crate::cause::Cause;
use crate::cause_list::CauseSummary;
use crate::context::Context;
use crate::line::Line;

/// The failed tests of nested runners.
#[derive(Default)]
pub(crate) struct NestedFailures {
    /// The cause of the first one.
    pub first_cause: Option<Cause>,
    /// The causes of all, each with the name of its test.
    summaries: Vec<CauseSummary>,
}

impl NestedFailures {
    /// `context` must come from [`Context::new_nested`].
    pub fn read(output: &[Line], mut context: Context) -> Self {
        let mut runners = Runners::new();
        for line in output {
            runners.read(Line { ctest: None, ..line.clone() }, &mut context);
        }
        runners.close(&mut context);
        context.findings.into_nested_failures()
    }

    pub fn add_failure(&mut self, test_name: Option<&str>, cause: Cause) {
        let summaries = [CauseSummary::from(&cause)].into_iter().chain(cause.others.clone());
        self.summaries.extend(summaries.map(|mut summary| {
            summary.identity.nested_test = test_name.map(str::to_owned);
            summary
        }));
        self.first_cause.get_or_insert(cause);
    }

    pub fn is_empty(&self) -> bool {
        self.summaries.is_empty()
    }

    /// Returns the nested causes, then those of `direct_causes` that are reported on other lines.
    pub fn combine_with(mut self, mut direct_causes: Vec<CauseSummary>) -> Vec<CauseSummary> {
        let line_numbers: HashSet<u64> =
            self.summaries.iter().map(|summary| summary.line_number).collect();
        direct_causes.retain(|summary| !line_numbers.contains(&summary.line_number));
        self.summaries.extend(direct_causes);
        self.summaries
    }
}
