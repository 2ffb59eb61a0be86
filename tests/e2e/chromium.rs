//! The dashboard in real Chromium. These set the scene, and `scripts/dashboard/checks.py` is the visitor.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::support::api::{items, text};
use crate::support::chromium::visit;
use crate::support::farm::{Farm, Site};
use crate::support::github::PullRequest;
use crate::support::program::Program;
use crate::support::pulls::Review;

/// It is also a valid name for a branch.
const HOSTILE: &str = r#""><img/src=x/onerror=alert(1)><script>alert(1)</script>"#;

/// Prints what lit would for one test, which fails if the file `broken` exists, and once if `$DICE/flake` does.
const SUITE: &str = r#"name="Suite :: $(cat hostile).test" rule='********************'
echo '-- Testing: 1 tests, 1 workers --'
if [ -e broken ] || rm "$DICE/flake" 2>/dev/null; then
    echo "FAIL: $name (1 of 1)"; echo "$rule TEST '$name' FAILED $rule"
    echo "a.test:3:1: error: CHECK: $(cat hostile)"
    printf '%s\n%s\nFailed Tests (1):\n  %s\n\n' "$rule" "$rule" "$name"
    printf 'Testing Time: 0.01s\n\nTotal Discovered Tests: 1\n  Failed: 1\n'; exit 1
fi
printf 'PASS: %s (1 of 1)\n\nTesting Time: 0.01s\n\nTotal Discovered Tests: 1\n  Passed: 1\n' "$name""#;

/// Starts `w`, whose GPU has a hostile name.
async fn hostile_worker(farm: &Farm) -> Program {
    let (bin, tool) = (farm.site.dir().join("bin"), farm.site.dir().join("bin/nvidia-smi"));
    fs::create_dir(&bin).unwrap();
    fs::write(&tool, format!("#!/bin/sh\necho '0, {HOSTILE}, 9.0, 81559, 550.54'\n")).unwrap();
    fs::set_permissions(&tool, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = farm.worker_command("w", &farm.url);
    command.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    command.env("BUILDWRIGHT_SYSFS", &bin).env_remove("CUDA_VISIBLE_DEVICES");
    Program::spawn(command)
}

/// Waits until an incident has this culprit.
async fn incident_of(farm: &Farm, culprit: &str) -> Value {
    let find = |list: &Value| {
        items(&list["incidents"]).iter().find(|incident| incident["culprit"] == culprit).cloned()
    };
    farm.until("incidents", find).await
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn every_page_is_accessible_reads_without_a_script_and_keeps_hostile_text_as_text() {
    let site = Site::with_files(&[("suite.sh", SUITE), ("hostile", HOSTILE)]);
    let config = format!(
        "workers: {{w: {{token_sha256: $TOKEN(w), pull_requests: all}}, absent: {{token_sha256: $TOKEN(absent)}}}}
builders:
  unit:
    triggers: {{push: '**', pull_request: main}}
    needs: {{worker: w}}
    env: {}
    steps: [{{run: sh suite.sh, on_failure: continue}}]
  waiting: {{triggers: {{push: '**'}}, needs: {{worker: absent}}, steps: [{{run: 'true'}}]}}",
        site.dice()
    );
    let review = Review::start(site, &config).await;
    let (_worker, repo) = (hostile_worker(&review).await, &review.site.repo);
    review.built("unit", &review.site.first_commit).await;

    let head = repo.propose(7, "main", &[("broken", "")]);
    let pull = PullRequest::open(7, "contributor", "main", &head);
    review.github.add_pull_request(PullRequest { title: HOSTILE.into(), ..pull });
    review.summary_is(&head, "failure").await;

    fs::write(review.site.dir().join("flake"), "").unwrap();
    let flaked = review.land(HOSTILE, &[]);
    review.finished(review.newest("unit", &flaked).await["id"].as_i64().unwrap()).await;

    let passed = repo.commit(HOSTILE, &[]);
    repo.push(HOSTILE);
    review.built("unit", &passed).await;
    let culprit = repo.commit(HOSTILE, &[("broken", "")]);
    repo.commit(HOSTILE, &[]);
    repo.push(HOSTILE);
    let incident = incident_of(&review, &culprit).await;

    let encoded = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let (hostile, failure) = (encoded(HOSTILE), &incident["failure"]);
    let build = format!("builds/{}", incident["first_build"]);
    let log = format!("{build}/steps/{}", failure["step"]);
    let pages = json!({
        "": true, "incidents": true, format!("incidents/{}", incident["id"]): true,
        &build: true, &log: true, format!("{log}?find={hostile}"): true,
        "builders": true, "builders/unit": true, "workers": false, "workers/w": true,
        "console": true, format!("console?branch={hostile}"): true, "queue": true,
        format!("commits/project/{culprit}"): true, "pulls/project/7": true,
        "tests": true, format!("tests/history?name={}", encoded(text(&failure["subject"]))): true,
        format!("search?q={hostile}"): true, "audit": false,
    });
    let refused = json!({
        format!("builders/{hostile}"): [404, HOSTILE],
        format!("workers/{hostile}"): [404, HOSTILE],
        format!("builders/unit?before={hostile}"): [400, HOSTILE],
        "incidents/99": [404, "There is no incident 99"],
        "pulls/project/99": [404, "99"],
        "commits/project/0123456789": [404, "0123456789"],
    });
    let pictures = std::env::var("BUILDWRIGHT_TEST_PICTURES").ok();
    let scene = json!({
        "url": review.url, "hostile": HOSTILE, "pages": pages, "refused": refused, "pictures": pictures,
    });
    visit("pages", scene).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_visitor_goes_from_a_comment_to_the_cause_searches_signs_in_and_follows_a_build() {
    let config = r#"
        builders:
          unit: {triggers: {push: main}, steps: [{run: sh build.sh}]}
          live:
            steps:
              - name: talk
                run: |
                  printf 'first\nhalf'; $GATE
                  printf ' and whole\n\033[31m%s\033[m\n' "$(cat hostile)"; $GATE
                  seq 5000; $GATE
                  echo 'b.c:1:1: error: the last straw'; exit 1"#;
    let site = Site::with_files(&[("build.sh", "true"), ("hostile", HOSTILE)]);
    let farm = site.serve_with_worker(config).await;
    farm.built("unit", &farm.site.first_commit).await;
    let script = "seq -f 'line %g' 3000; echo 'a.c:7:3: error: no luck today'; seq 900; exit 1";
    let culprit = farm.site.repo.commit("Tempt fate", &[("build.sh", script)]);
    farm.land("Stand by", &[]);
    let incident = incident_of(&farm, &culprit).await;

    let comment = farm.get("reports?kind=comment").await["reports"][0]["body"].clone();
    let link = |label: &str| {
        let (_, rest) = text(&comment).split_once(&format!("[{label}](")).unwrap();
        rest.split_once(')').unwrap().0
    };
    let scene = json!({
        "url": farm.url, "log_link": link("log"), "evidence_link": link("Evidence"),
        "cause": "no luck today", "culprit": culprit, "hostile": HOSTILE,
        "build": format!("builds/{}", incident["first_build"]), "gate": farm.site.dir().join("gate"),
    });
    visit("journeys", scene).await;
}
