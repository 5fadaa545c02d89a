//! One seed's run: a random cluster, a spell of faults and incidents, and then calm.

use fastrand::Rng;
use tenon_model::{SignedDuration, Timestamp, WorkloadKind};
use tenon_sim::World;

use super::generate::Dice;
use super::judge::{Breach, Judge, Promise, Verdict, breach};
use super::trace;
use crate::fixtures::{mins, secs};

const INCIDENTS: usize = 16;
/// Longer than any timeout, and than the wait before a leaked instance is collected.
const LEAST_CALM: SignedDuration = SignedDuration::from_mins(20);
const MOST_CALM: SignedDuration = SignedDuration::from_hours(2);
/// Time for the budgets' schedules to let every move through.
const SETTLING: SignedDuration = SignedDuration::from_hours(6);
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

pub struct Trial {
    pub world: World,
    pub dice: Dice,
    pub judge: Judge,
    pub apps: Vec<(WorkloadKind, String)>,
    /// Heed this promise alone.
    pub focus: Option<Promise>,
    pub is_traced: bool,
    start: Timestamp,
}

impl Trial {
    pub fn new(seed: u64) -> Self {
        let mut dice = Dice { random: Rng::with_seed(seed), with_expiry: true };
        let config = dice.config();
        let (judge, start) = (Judge::new(config.faults.lag, config.settings.gates.node_repair), config.start);
        let mut world = World::new(config);
        world.take_history();
        Self { world, dice, judge, apps: Vec::new(), focus: None, is_traced: false, start }
    }

    pub fn run(&mut self) -> Verdict {
        self.populate();
        for _ in 0..INCIDENTS {
            self.await_incident()?;
            self.strike();
        }
        self.pass(mins(3))?;
        self.calm_down();
        self.pass(LEAST_CALM)?;
        // Each must clear by itself first: the edit that ends expiry would wake whatever had been forgotten.
        let mut old = self.leftovers();
        self.await_none(|leftovers| {
            old.retain(|old| leftovers.contains(old));
            leftovers.retain(|leftover| old.contains(leftover));
        })?;
        if !self.leftovers().is_empty() {
            self.end_expiry();
        }
        self.await_none(|_| {})
    }

    fn leftovers(&self) -> Vec<Breach> {
        let mut leftovers = self.judge.leftovers(self.world.cloud());
        leftovers.retain(|breach| self.focus.is_none_or(|focus| focus == breach.promise));
        leftovers
    }

    /// Waits for a moment with none of the leftovers that `select` keeps.
    fn await_none(&mut self, mut select: impl FnMut(&mut Vec<Breach>)) -> Verdict {
        let end = self.world.now() + MOST_CALM;
        loop {
            let mut leftovers = self.leftovers();
            select(&mut leftovers);
            match leftovers.into_iter().next() {
                Some(_) if self.world.now() < end => self.pass(secs(47))?,
                first => return first.map_or(Ok(()), Err),
            }
        }
    }

    pub fn run_to_rest(&mut self) -> Verdict {
        self.dice.with_expiry = false;
        self.run()?;
        self.pass(SETTLING)?;
        let activity = |world: &World| (world.ledger().evictions, world.ledger().leases.len());
        let (before, end) = (activity(&self.world), self.world.now() + WEEK);
        self.note(Some("waits for a week".into()));
        while self.world.now() < end && activity(&self.world) == before {
            self.pass(SignedDuration::from_hours(1))?;
        }
        match activity(&self.world) {
            after if after == before => Ok(()),
            after => breach(Promise::Rest, format!("evictions and launches went from {before:?} to {after:?}")),
        }
    }

    /// Adds what the user did to the trace.
    pub fn note(&self, action: Option<String>) {
        self.print(self.world.now(), || Some(format!("user   {}", action?)));
    }

    /// Waiting for a number of steps lands incidents in the middle of things, where waiting for a time seldom would.
    fn await_incident(&mut self) -> Verdict {
        let mut steps = if self.dice.percent(50) { self.dice.random.u32(1..200) } else { u32::MAX };
        self.world.run_until(secs(self.dice.random.i64(20..400)), |_| {
            steps -= 1;
            steps == 0
        });
        self.hear()
    }

    fn pass(&mut self, time: SignedDuration) -> Verdict {
        let end = self.world.now() + time;
        while self.world.now() < end {
            self.world.run_for(mins(2).min(end.duration_since(self.world.now())));
            self.hear()?;
        }
        Ok(())
    }

    fn hear(&mut self) -> Verdict {
        for (time, happening) in self.world.take_history() {
            self.print(time, || trace::describe(&self.judge.past, &happening));
            let verdict = self.judge.hear(time, &happening);
            self.heed(verdict)?;
        }
        let verdict = self.judge.wait_until(self.world.now());
        self.heed(verdict)
    }

    fn heed(&self, verdict: Verdict) -> Verdict {
        let is_excused = |breach: &Breach| self.focus.is_some_and(|focus| focus != breach.promise);
        verdict.or_else(|breach| if is_excused(&breach) { Ok(()) } else { Err(breach) })
    }

    fn print(&self, time: Timestamp, line: impl FnOnce() -> Option<String>) {
        if let Some(line) = self.is_traced.then(line).flatten() {
            println!("{:9.2} {line}", time.duration_since(self.start).as_secs_f64());
        }
    }
}
