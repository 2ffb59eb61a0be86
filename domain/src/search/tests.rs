//! Searches played against simulated histories.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Showing::{Failed, Passed, Untested};
use super::*;

fn even(suspects: usize, nature: Nature) -> Search {
    Search::new(vec![1.0; suspects], nature)
}

fn seen(position: usize, showing: Showing) -> Observation {
    Observation { position, showing, fresh: true }
}

fn broken_from(culprit: usize) -> impl Fn(usize) -> Showing {
    move |position| if position < culprit { Passed } else { Failed }
}

/// Plays the search to its end, and gives that in words, with the positions that it ran.
fn play(mut search: Search, mut world: impl FnMut(usize) -> Showing) -> (String, Vec<usize>) {
    let mut runs = Vec::new();
    loop {
        assert!(runs.len() <= 60, "no end to {search:?}");
        let ending = match search.next() {
            Move::Run(position) => {
                runs.push(position);
                search.observations.push(seen(position, world(position)));
                continue;
            }
            Move::Culprit { position, .. } => format!("culprit {position}"),
            Move::Flaky { .. } => "flaky".to_owned(),
            Move::Machine { .. } => "machine".to_owned(),
            Move::Inconclusive { suspects } => format!("one of {suspects:?}"),
        };
        return (ending, runs);
    }
}

#[test]
fn each_world_gets_its_ending() {
    // A letter for each position: it passes, fails, or cannot be tested.
    for (world, expected) in [
        ("pf", "culprit 1"),
        ("pffffffff", "culprit 1"),
        ("pppppffff", "culprit 5"),
        ("ppppppppf", "culprit 8"),
        ("ppp??pfff", "culprit 6"),
        ("ppf???fff", "culprit 2"),
        ("ppp??ffff", "one of [3, 4, 5]"),
        ("p???????f", "one of [1, 2, 3, 4, 5, 6, 7, 8]"),
        ("?ffff", "one of [1]"),
        ("pppp?", "one of [4]"),
        ("????", "one of [1, 2, 3]"),
        ("p", "flaky"),
        ("ppppppppp", "flaky"),
        ("f", "machine"),
        ("fffffffff", "machine"),
    ] {
        for nature in [Nature::Test, Nature::Build] {
            let (ending, _) = play(even(world.len() - 1, nature), |at| match &world[at..=at] {
                "p" => Passed,
                "f" => Failed,
                _ => Untested,
            });
            assert_eq!(ending, expected, "{world} of a {nature:?}");
        }
    }
}

#[test]
fn the_first_odds_are_the_assumed_mix() {
    let odds = even(8, Nature::Test).odds();
    let percent = [odds.among(1..=8), odds.flaky, odds.machine].map(|p| (p * 100.0).round());
    assert_eq!(percent, [55.0, 35.0, 10.0]);
}

#[test]
fn a_test_is_first_run_again_and_a_compile_error_is_not() {
    assert_eq!(play(even(16, Nature::Test), |_| Passed), ("flaky".to_owned(), vec![16]));
    for culprit in 1..16 {
        let (_, runs) = play(even(16, Nature::Build), broken_from(culprit));
        assert!(!runs.contains(&16) && runs.len() <= 5, "{culprit}: {runs:?}");
    }
    let named = Search::new(vec![13.0], Nature::Build);
    assert_eq!(play(named, broken_from(1)), ("culprit 1".to_owned(), vec![0]));
}

#[test]
fn a_right_hint_saves_runs_and_a_wrong_one_blames_nobody() {
    let mut hinted = Search::new(vec![0.5; 32], Nature::Test);
    hinted.weights[10] = 13.0;
    let runs = |search| play(search, broken_from(11)).1.len();
    assert!(runs(hinted.clone()) < runs(even(32, Nature::Test)));
    assert_eq!(play(hinted, broken_from(12)).0, "culprit 12");
}

#[test]
fn only_a_fresh_pass_rules_out_the_machine() {
    let mut search = even(4, Nature::Test);
    search.observations.push(Observation { position: 3, showing: Passed, fresh: false });
    assert_eq!(search.remaining(), [4]);
    assert_eq!(play(search.clone(), |_| Failed).0, "machine");
    let (ending, runs) = play(search, broken_from(4));
    assert!(ending == "culprit 4" && runs.contains(&3), "{ending} after {runs:?}");
}

#[test]
fn a_later_pass_suggests_a_flake_or_the_reverted_commit() {
    let before = even(4, Nature::Test);
    let after = Search { later_passes: 1, reverted: vec![2], ..before.clone() };
    assert!(after.odds().flaky > before.odds().flaky);
    assert!((after.odds().of(1) / after.odds().of(2) - 0.3).abs() < 1e-9);
    assert_eq!(play(after, broken_from(3)).0, "culprit 3");
}

#[test]
fn a_test_known_to_flake_must_fail_more_often() {
    let unknown = even(1, Nature::Test);
    let known = Search { history: History { failures: 9, passes: 11 }, ..unknown.clone() };
    let five_flukes = || {
        let mut flukes = 0..5;
        move |position| if position == 1 && flukes.next().is_some() { Failed } else { Passed }
    };
    assert_eq!(play(unknown, five_flukes()).0, "culprit 1");
    assert_eq!(play(known, five_flukes()).0, "flaky");
}

#[test]
fn the_first_flake_of_a_steady_test_blames_nobody() {
    let history = History { failures: 0, passes: 5000 };
    assert_eq!(play(Search { history, ..even(4, Nature::Test) }, |_| Passed).0, "flaky");
}

#[test]
fn only_runs_shorten_the_remaining_suspects() {
    let mut search = even(1000, Nature::Test);
    search.weights[0] = 1e6;
    assert_eq!(search.remaining().len(), 1000);
    search.observations = vec![seen(500, Passed), seen(503, Failed)];
    assert_eq!(search.remaining().len(), 500, "one failure may be a flake");
    search.observations.extend([seen(503, Failed); 5]);
    assert_eq!(search.remaining(), [501, 502, 503]);
    search.observations.push(seen(1000, Passed));
    assert!(search.remaining().is_empty());
}

#[test]
fn ten_thousand_suspects_fit_the_budget() {
    let (ending, runs) = play(even(10_000, Nature::Test), broken_from(7321));
    assert!(ending == "culprit 7321" && runs.len() <= 20, "{ending} after {runs:?}");
}

#[test]
fn a_culprit_at_either_end_of_a_long_range_is_not_taken_for_the_machine_or_a_flake() {
    let mut search = even(1000, Nature::Test);
    assert_eq!(play(search.clone(), broken_from(1)).0, "culprit 1");
    search.observations.push(seen(999, Passed));
    assert_eq!(play(search, broken_from(1000)).0, "culprit 1000");
}

#[test]
fn thousands_of_observations_do_not_underflow() {
    let mut search = even(3, Nature::Test);
    search.observations = [seen(1, Passed), seen(1, Failed), seen(2, Failed)].repeat(2000);
    assert!(matches!(search.next(), Move::Culprit { position: 2, .. }));
}

fn any_search() -> impl Strategy<Value = Search> {
    let showing = prop_oneof![Just(Passed), Just(Failed), Just(Untested)];
    let observation = (0..14usize, showing, any::<bool>())
        .prop_map(|(position, showing, fresh)| Observation { position, showing, fresh });
    let weight = prop_oneof![4 => 0.5..13.0, 1 => proptest::num::f64::ANY];
    let count = || prop_oneof![Just(0), 0..20u32, any::<u32>()];
    let counts = (count(), count(), count());
    (vec(weight, 0..12), vec(observation, 0..12), counts, vec(0..14usize, 0..3), any_nature())
        .prop_map(|(weights, observations, (failures, passes, later_passes), reverted, nature)| {
            let history = History { failures, passes };
            Search { history, observations, later_passes, reverted, ..Search::new(weights, nature) }
        })
}

fn any_nature() -> impl Strategy<Value = Nature> {
    prop_oneof![Just(Nature::Test), Just(Nature::Build)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_evidence_gives_odds_and_a_move_that_agrees_with_it(search in any_search()) {
        let (odds, bad) = (search.odds(), search.weights.len());
        prop_assert!((odds.among(1..=bad) + odds.flaky + odds.machine - 1.0).abs() < 1e-4);
        let saw = |showing, positions: std::ops::RangeInclusive<usize>| {
            search.observations.iter().any(|it| it.showing == showing && positions.contains(&it.position))
        };
        match search.next() {
            Move::Run(position) => prop_assert!(position <= bad && !saw(Untested, position..=position)),
            Move::Culprit { position, confidence } => {
                prop_assert!(confidence >= CONFIDENCE && !saw(Passed, position..=bad));
            }
            Move::Inconclusive { suspects } => prop_assert!(suspects.iter().all(|it| (1..=bad).contains(it))),
            Move::Flaky { confidence } => prop_assert!(confidence >= 0.99 && (bad == 0 || saw(Passed, bad..=bad))),
            Move::Machine { confidence } => prop_assert!(confidence >= 0.99 && (bad == 0 || saw(Failed, 0..=0))),
        }
    }

    #[test]
    fn the_order_of_observations_is_of_no_account(search in any_search()) {
        let mut reversed = search.clone();
        reversed.observations.reverse();
        prop_assert_eq!(search.next(), reversed.next());
    }

    #[test]
    fn a_culprit_is_named_once_it_has_failed_and_its_parent_has_passed(
        weights in vec(prop_oneof![8 => Just(0.5), 1 => Just(3.0), 1 => Just(13.0)], 1..65),
        culprit in any::<prop::sample::Index>(),
        nature in any_nature(),
    ) {
        let (bad, culprit) = (weights.len(), culprit.index(weights.len()) + 1);
        let (ending, runs) = play(Search::new(weights, nature), broken_from(culprit));
        prop_assert_eq!(ending, format!("culprit {culprit}"));
        prop_assert!(runs.contains(&culprit) || (culprit, nature) == (bad, Nature::Build));
        prop_assert!(runs.contains(&(culprit - 1)) && runs.len() <= 14, "{runs:?}");
    }

    #[test]
    fn one_fluke_never_shifts_the_blame(
        (bad, culprit) in (1..40usize).prop_flat_map(|bad| (Just(bad), 1..=bad + 1)),
        fluke in 0..8usize,
    ) {
        let mut runs = 0..;
        let world = |position| if runs.next() == Some(fluke) { Failed } else { broken_from(culprit)(position) };
        let expected = if culprit > bad { "flaky".to_owned() } else { format!("culprit {culprit}") };
        prop_assert_eq!(play(even(bad, Nature::Test), world).0, expected);
    }
}
