//! Seeded fault simulation: random clusters and faults, with every promise checked from outside the controllers.
//!
//! `TENON_SEEDS=N` runs N seeds, and `TENON_SEED=N` replays one with a trace.

mod generate;
mod incidents;
mod judge;
mod leftovers;
mod machines;
mod past;
mod reservations;
mod sabotage;
mod trace;
mod trial;
mod voluntary;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use judge::Verdict;
use trial::Trial;

/// Runs a trial for each seed, on every core.
fn assert_holds(quick: u64, run: fn(&mut Trial) -> Verdict) {
    let (seeds, is_traced) = (crate::fixtures::seeds(quick), std::env::var_os("TENON_SEED").is_some());
    let failure = |seed: u64| {
        let mut trial = Trial::new(seed);
        trial.is_traced = is_traced;
        match catch_unwind(AssertUnwindSafe(|| run(&mut trial))) {
            Ok(verdict) => verdict.err().map(|breach| (seed, format!("{:?}: {}", breach.promise, breach.how))),
            Err(_) => Some((seed, "it panics".into())),
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let share = |core: usize| seeds.clone().skip(core).step_by(cores).filter_map(failure).collect::<Vec<_>>();
    let mut failures: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    failures.sort();
    if let Some((first, _)) = failures.first() {
        let list: Vec<_> = failures.iter().take(100).map(|(seed, why)| format!("seed {seed}: {why}")).collect();
        let test = thread::current().name().unwrap_or("safety::").to_owned();
        panic!(
            "{} of the seeds {seeds:?} fail:\n{}\nReplay with: TENON_SEED={first} cargo test -p tenon-sim --test it {test}",
            failures.len(),
            list.join("\n"),
        );
    }
}

#[test]
fn every_promise_is_kept_whatever_goes_wrong() {
    assert_holds(300, Trial::run);
}

#[test]
fn an_unchanging_workload_has_no_eviction_for_a_week() {
    assert_holds(20, Trial::run_to_rest);
}

#[test]
fn a_cluster_whose_nodes_keep_expiring_is_left_tidy() {
    for seed in [1647, 4839, 6220, 6682, 8491] {
        Trial::new(seed).run().unwrap_or_else(|breach| panic!("seed {seed}: {breach:?}"));
    }
}

#[test]
fn a_seed_gives_the_same_history_every_time() {
    let history = || {
        let mut trial = Trial::new(1);
        drop(trial.run());
        (trial.world.notices().to_vec(), trial.world.ledger().leases.clone())
    };
    assert_eq!(history(), history());
}
