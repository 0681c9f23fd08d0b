//! Seeded random histories of commands, kills and faults, under a writer. See docs/chaos.md.

mod kubernetes;
mod round;

use std::io::Write;
use std::time::Instant;

use fastrand::Rng;
use serde_json::json;

use crate::faults::Site;
use crate::lab::writer::Written;
use round::Round;

#[test]
#[ignore = "needs QUORATE_TEST_SEED and QUORATE_TEST_ROUNDS, which `make chaos` sets"]
fn the_history_of_the_given_seed_loses_no_write() {
    let (seed, rounds) = given_seed_and_rounds();
    // The test harness holds back what `println!` prints, but not this.
    let show = |line: &str| writeln!(std::io::stdout(), "{line}").unwrap();
    play(seed, rounds, show);
}

#[test]
fn a_short_history_with_auth_loses_no_write() {
    play(1, 4, |line| println!("{line}"));
}

#[test]
fn a_short_history_without_auth_loses_no_write() {
    play(2, 4, |line| println!("{line}"));
}

fn given_seed_and_rounds() -> (u64, u64) {
    let number = |variable| match std::env::var(variable).map(|text| text.parse()) {
        Ok(Ok(number)) => number,
        _ => panic!("this test needs a number in {variable}: see docs/chaos.md"),
    };
    (number("QUORATE_TEST_SEED"), number("QUORATE_TEST_ROUNDS"))
}

/// An odd seed has etcd's auth on.
fn play(seed: u64, rounds: u64, show: impl Fn(&str)) {
    let mut history = History { seed, rounds: Vec::new() };
    let (mut random, mut site) = (Rng::with_seed(seed), Site::new(4, json!({ "etcd": { "auth": seed % 2 == 1 } })));
    let mut all_writes = Written::default();
    for number in 1..=rounds {
        let (round, start) = (Round::draw(&mut random, &site), Instant::now());
        history.rounds.push(format!("round {number}: {round}"));
        eprintln!("=== round {number}: {round}");
        let writer = site.writer();
        round.play(&mut site);
        let written = site.assert_sound(writer);
        if !round.loses_quorum() {
            written.assert_never_paused();
        }
        let (writes, pause, took) = (written.keys.len(), written.longest_gap, start.elapsed());
        show(&format!(
            "seed {seed} round {number}: {round}: {writes} writes kept, paused {pause:.1?}, took {took:.1?}"
        ));
        all_writes.absorb(written);
    }
    all_writes.assert_kept_despite_outage(&site.lab, &site.members());
    show(&format!("seed {seed}: {rounds} rounds passed, and all {} writes are kept", all_writes.keys.len()));
}

/// Prints the seed and the rounds so far if the test fails.
struct History {
    seed: u64,
    rounds: Vec<String>,
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the history of seed {}\n{}", self.seed, self.rounds.join("\n"));
            eprintln!("To play it again: make chaos SEED={} ROUNDS={}", self.seed, self.rounds.len());
        }
    }
}
