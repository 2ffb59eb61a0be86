//! Probes of a script that replaces `LIT_OPTS`, and with it the probe's filter.

use serde_json::Value;

use crate::support::api::items;
use crate::support::farm::{Farm, Site};
use crate::support::suite::{PASSES, fails};

const SCRIPT: &str = "set -e
export LIT_OPTS=--time-tests
echo @@@BUILD_STEP other@@@
lit -sv ../src/other
echo @@@BUILD_STEP suite@@@
lit -sv ../src/test
";

const OTHER_SUITE_CONFIG: &str = r#"import lit.formats
config.name = "Other"
config.test_format = lit.formats.ShTest()
config.suffixes = [".test"]
"#;

/// Returns after the builder `b` has passed on the first commit.
async fn start_cluster() -> Farm {
    let site = Site::with_suite(&[
        ("ci.sh", SCRIPT),
        ("other/lit.cfg.py", OTHER_SUITE_CONFIG),
        ("other/c.test", PASSES),
    ]);
    let yaml = format!(
        "builders: {{b: {{triggers: {{push: main}}, env: {}, steps: {{annotated: sh ../src/ci.sh}}}}}}",
        site.dice()
    );
    let farm = site.serve_with_worker(&yaml).await;
    assert_eq!(farm.built("b", &farm.site.first_commit).await["outcome"], "passed");
    farm
}

#[tokio::test]
#[ignore = "needs git and lit"]
async fn search_finds_the_culprit_when_the_script_replaces_lit_opts() {
    let farm = start_cluster().await;
    let repo = &farm.site.repo;
    let parent = repo.commit("Add a note", &[("first.txt", "")]);
    let culprit = repo.commit("Break a test", &[("test/a.test", &fails("a is broken"))]);
    repo.commit("Add another note", &[("second.txt", "")]);
    repo.push("main");

    let get_outcome = |list: &Value| Some(list["incidents"][0]["outcome"].as_str()?.to_owned());
    assert_eq!(farm.until("incidents", get_outcome).await, "culprit");

    let incident = farm.get("incidents/1").await;
    assert_eq!(incident["culprit"], culprit);
    let parent_probe = items(&incident["probes"]).iter().find(|probe| probe["commit"] == parent);
    assert_eq!(parent_probe.unwrap()["showing"], "passed");
}
