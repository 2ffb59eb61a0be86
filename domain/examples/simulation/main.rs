//! Drives the real status, verdict and blame functions through random histories whose ground truth is known.
//!
//! `cargo run --release -p buildwright-domain --example simulation [HISTORIES [FIRST_SEED]]`

mod coordinator;
mod history;
mod score;
#[path = "../support/mod.rs"]
mod support;
mod worker;

use std::error::Error;
use std::ops::Range;

use buildwright_domain::config::{self, Builder, Probes};
use fastrand::Rng;

use coordinator::Coordinator;
use history::History;
use score::Score;
use support::branch::Branch;
use support::builds::{STEPS, create_plan};
use worker::Worker;

/// The seeds of failing histories that are printed.
const MAX_PRINTED_SEEDS: usize = 20;

fn main() -> Result<(), Box<dyn Error>> {
    let parse = |index, default| std::env::args().nth(index).map_or(Ok(default), |it| it.parse());
    let (history_count, first_seed) = (parse(1, 100_000)?, parse(2, 1)?);
    let mut score = simulate(first_seed..first_seed + history_count);
    print!("{score}");
    score.violations.truncate(MAX_PRINTED_SEEDS);
    match score.violations[..] {
        [] => Ok(()),
        ref seeds => Err(format!("a guarantee is broken with the seeds {seeds:?}").into()),
    }
}

fn simulate(seeds: Range<u64>) -> Score {
    let yaml = format!(
        "repositories: {{project: {{url: /project}}}}\nworkers: {{w: {{token_sha256: '{:064}'}}}}\nbuilders: {{b: {{steps: {STEPS}}}}}",
        0
    );
    let config = config::from_text(&yaml).expect("the configuration is valid");
    let (plan, mut score) = (&create_plan(&config, &config.builders[0]), Score::default());
    let worker_name = config.workers.keys().next().expect("the configuration has a worker");
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let history = &History::draw(&mut rng);
        let max_runs = Some(history.max_probes as u32).filter(|&count| count > 0);
        let probes = max_runs.map(|max_runs| Probes { max_runs, ..Probes::default() });
        let builder = &Builder { probes, ..config.builders[0].clone() };
        let (worker, branch) = (Worker::new(history, plan, rng), Branch::default());
        let mut coordinator = Coordinator {
            history,
            builder,
            worker_name,
            plan,
            worker,
            branch,
            pull_request_runs: Vec::new(),
        };
        for &commit in &history.built_commits {
            if history.builds_branch {
                coordinator.build_commit(commit);
            }
            for (index, pull_request) in history.pull_requests.iter().enumerate() {
                if pull_request.base == commit {
                    score.add_pull_request(
                        seed,
                        (history, pull_request),
                        &coordinator.test_pull_request(index),
                    );
                }
            }
        }
        score.add_branch(seed, &coordinator);
    }
    score
}

#[test]
fn no_certain_bug_passes_no_stale_tree_accuses_and_innocent_changes_rarely_fail() {
    let score = simulate(1..3_001);
    assert_eq!(score.violations, [0; 0], "{score}");
    assert!(score.pull_request_successes.values().all(|ratio| ratio.total > 100), "{score}");
    assert!(
        score.false_accusations.total > 500 && score.false_accusations.get_share() < 0.01,
        "{score}"
    );
    assert!(score.innocent_failures.get_share() <= 0.01, "{score}");
}
