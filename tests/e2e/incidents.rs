//! Failures on a branch: who is found to have caused them, and who hears of it.

mod searches;
mod telling;

use serde_json::Value;

use crate::support::api::{items, text};
use crate::support::farm::{Farm, Site};

const GOOD: (&str, &str) = ("build.sh", "true");
const BAD: (&str, &str) = ("build.sh", "echo 'a.c:3:1: error: expected expression'; exit 1");
const SCRIPT: &str = "steps: [{run: sh build.sh}]";
const LIT: &str = "steps: [{lit: test}]";

/// The builder `b` on pushes to `main`, with these keys.
fn one_builder(site: &Site, keys: &str) -> String {
    format!("builders: {{b: {{triggers: {{push: main}}, env: {}, {keys}}}}}", site.dice())
}

/// Serves until `b` has passed once.
async fn green(site: Site, yaml: &str) -> Farm {
    let farm = site.serve_with_worker(yaml).await;
    assert_eq!(farm.built("b", &farm.site.first_commit).await["outcome"], "passed");
    farm
}

/// Pushes `count` commits at once, and gives their hashes. Those in `changes`, counted from 0, change a file.
fn batch(farm: &Farm, count: usize, changes: &[(usize, (&str, &str))]) -> Vec<String> {
    let repo = &farm.site.repo;
    let commit = |index| {
        let files = changes.iter().filter(|(at, _)| *at == index).map(|&(_, file)| file);
        repo.commit(&format!("Change {index}"), &Vec::from_iter(files))
    };
    let commits = (0..count).map(commit).collect();
    repo.push("main");
    commits
}

/// Waits until the incident's field has this value, and gives all of it.
async fn incident(farm: &Farm, id: i64, field: &str, value: &str) -> Value {
    let is = |it: &Value| it["id"] == id && it[field] == value;
    farm.until("incidents", |list| items(&list["incidents"]).iter().any(is).then_some(())).await;
    farm.get(&format!("incidents/{id}")).await
}

/// The comments as they stand, oldest first, as their target and their body.
async fn comments(farm: &Farm) -> Vec<(String, String)> {
    let list = farm.get("reports?kind=comment").await;
    let pair = |it: &Value| (text(&it["target"]).to_owned(), text(&it["body"]).to_owned());
    items(&list["reports"]).iter().rev().map(pair).collect()
}

async fn accused(farm: &Farm) -> Vec<String> {
    comments(farm).await.into_iter().map(|(target, _)| target).collect()
}
