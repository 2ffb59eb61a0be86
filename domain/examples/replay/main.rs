//! Replays simulated months of an LLVM-like project under our policy and under that of LLVM's Buildbot.
//!
//! `cargo run --release -p buildwright-domain --example replay [MONTHS [FIRST_SEED]]`

mod buildbot;
mod buildwright;
mod score;
#[path = "../support/mod.rs"]
mod support;
mod world;

use std::num::ParseIntError;
use std::ops::Range;

use score::Score;
use world::World;

fn main() -> Result<(), ParseIntError> {
    let parse = |index, default| std::env::args().nth(index).map_or(Ok(default), |it| it.parse());
    let (month_count, first_seed) = (parse(1, 50)?, parse(2, 1)?);
    let (own, buildbot) = replay(first_seed..first_seed + month_count);
    println!(
        "| Policy | Culprits told | False accusations that stand | False, and retracted | Time to tell, median | 90th percentile | Probes' share of machine time | Clean probes alone |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    println!("{}\n{}", own.format_row("Buildwright"), buildbot.format_row("LLVM's Buildbot"));
    println!("\n| Bug | Culprits told |\n|---|---|");
    for (label, &(told_count, seen_count)) in &own.culprits {
        println!(
            "| {label} | {:.1}% of {seen_count} |",
            100.0 * told_count as f64 / seen_count as f64
        );
    }
    Ok(())
}

fn replay(seeds: Range<u64>) -> (Score, Score) {
    let (mut own, mut buildbot) = (Score::default(), Score::default());
    for seed in seeds {
        let world = World::draw(seed);
        own.add(&world, &buildwright::replay(&world, seed));
        buildbot.add(&world, &buildbot::replay(&world, seed));
    }
    (own, buildbot)
}

#[test]
fn over_two_months_most_culprits_are_told_few_innocents_are_and_probes_are_cheap() {
    let (own, buildbot) = replay(1..3);
    let row = own.format_row("Buildwright");
    assert!(
        own.get_told_share() > 0.9 && own.get_told_share() > buildbot.get_told_share(),
        "{row}"
    );
    assert!(own.get_false_share() < 0.02 && own.get_probe_share() < 0.15, "{row}");
}
