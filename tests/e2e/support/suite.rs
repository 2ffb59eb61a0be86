//! A lit suite that needs no build, with tests whose luck a scenario decides.

use std::fs;

use serde_json::Value;

use super::api::{Api, items, text};
use super::farm::Site;

const LIT: &str = r#"import os, lit.formats
config.name = "Suite"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
config.environment["DICE"] = os.environ["DICE"]
"#;

/// Takes the first line off the file `$DICE/$1`, and fails if it is an `F`.
const ROLL: &str = r#"luck=$(head -n 1 "$DICE/$1" 2>/dev/null); sed -i 1d "$DICE/$1" 2>/dev/null
[ "$luck" != F ] || { echo "error: $1 is out of luck"; exit 1; }
"#;

pub const PASSES: &str = "RUN: true\n";

/// The text of a test that always fails with this message.
pub fn fails(message: &str) -> String {
    format!("RUN: sh -c 'echo \"error: {message}\"; exit 1'\n")
}

impl Site {
    /// `a.test` and `b.test` pass, and `dice.test` does unless it is [`loaded`](Self::load).
    pub fn with_suite(more: &[(&str, &str)]) -> Self {
        let files = [
            ("test/lit.cfg.py", LIT),
            ("test/roll.sh", ROLL),
            ("test/a.test", PASSES),
            ("test/b.test", PASSES),
            ("test/dice.test", "RUN: sh %S/roll.sh dice\n"),
        ];
        Self::with_files(&[&files, more].concat())
    }

    /// A builder's `env`, for its steps to find the dice.
    pub fn dice(&self) -> String {
        format!("{{DICE: '{}'}}", self.dir().display())
    }

    /// The next rolls of this die: a `p` or an `F` for each. After them it passes.
    pub fn load(&self, die: &str, rolls: &str) {
        let lines: String = rolls.chars().flat_map(|roll| [roll, '\n']).collect();
        fs::write(self.dir().join(die), lines).unwrap();
    }
}

impl Api {
    /// Waits until no failure of the build is pending, and gives each as `test or kind: verdict`, sorted.
    pub async fn verdicts(&self, build: &Value) -> Vec<String> {
        verdicts(&self.finished(build["id"].as_i64().unwrap()).await)
    }

    /// Waits until [`verdicts`](Self::verdicts) gives these.
    pub async fn verdicts_become(&self, build: &Value, wanted: &[&str]) {
        let route = format!("builds/{}", build["id"]);
        self.until(&route, |build| (verdicts(build) == wanted).then_some(())).await;
    }

    /// Those that ask about this build, oldest first.
    pub async fn probes_of(&self, origin: &Value) -> Vec<Value> {
        let list = self.get("builds?limit=1000").await;
        let probes =
            items(&list["builds"]).iter().filter(|build| build["probe_of"] == origin["id"]);
        probes.rev().cloned().collect()
    }
}

fn verdicts(build: &Value) -> Vec<String> {
    let line = |failure: &Value| {
        let test = failure["subject"].as_str().and_then(|name| name.strip_prefix("Suite :: "));
        format!("{}: {}", test.unwrap_or(text(&failure["kind"])), text(&failure["verdict"]))
    };
    let mut lines = Vec::from_iter(items(&build["failures"]).iter().map(line));
    lines.sort();
    lines
}
