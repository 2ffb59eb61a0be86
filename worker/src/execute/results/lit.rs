//! Asks lit for its results, however deep below the step's command it runs.

use std::path::Path;

use crate::process::Invocation;
use crate::shell::quote;

const OPTIONS: &str = "LIT_OPTS";

/// Lit obeys only its last `-o`, so one of the user's own is left to work.
pub fn ask_for_results(invocation: &mut Invocation, file: &Path) {
    let mut options = invocation.get(OPTIONS).unwrap_or_default();
    if options.to_string_lossy().split_whitespace().any(names_output) {
        return;
    }
    if !options.is_empty() {
        options.push(" ");
    }
    // Lit splits it as a POSIX shell would, on Windows too.
    options.push(format!("-o {}", quote(&file.to_string_lossy())));
    invocation.set(OPTIONS, options);
}

fn names_output(word: &str) -> bool {
    word.starts_with("-o") || word.split('=').next() == Some("--output")
}
