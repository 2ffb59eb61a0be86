//! Any bytes, as a log and as a result file, give a diagnosis within its limits.

#![no_main]

use diagnose::{Diagnoser, Exit, Setting};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A workspace costs a regex for each input, so few get one.
    let setting = Setting {
        workspace: (bytes.len() % 8 == 0).then(|| "/srv/ci/kite".to_owned()),
        checkout: Some("src".to_owned()),
        dir: Some("build".to_owned()),
        ..Setting::default()
    };
    let mut diagnoser = Diagnoser::new(setting.clone());
    diagnoser.feed(bytes);
    let mut diagnosis = diagnoser.finish(Exit::Failed("exit code 1".to_owned()));
    diagnosis.merge_results(&setting, [("results", bytes)]);

    assert!(!diagnosis.failures.is_empty());
    for failure in &diagnosis.failures {
        assert!(failure.excerpt.lines().count() <= 30 && failure.excerpt.len() <= 4000);
        assert!(!failure.message.is_empty() && !failure.message.contains('\n'));
    }
    assert!(!diagnosis.to_string().contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')));
});
