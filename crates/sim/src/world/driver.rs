//! Connects the real controllers to the simulated cluster, over a network that may be faulty.

use std::collections::BTreeMap;

use tenon_control::cloud::{CloudError, CloudEvent, CloudReply, CloudRequest};
use tenon_control::protocol::{Change, Effect, Input, Notice, OpId, Outcome, Severity, Write, WriteError};
use tenon_control::{Control, Settings};
use tenon_model::{Kind, Object, SignedDuration, Timestamp};

use super::Faults;
use super::env::{Env, Event};
use super::history::Happening;
use super::ledger::Ledger;
use crate::SimulatedCloud;

/// One way. It also keeps time moving when the controllers and the cluster answer each other at once.
const LATENCY: SignedDuration = SignedDuration::from_millis(10);
const TIMEOUT: SignedDuration = SignedDuration::from_secs(10);
const DOWNTIME: SignedDuration = SignedDuration::from_secs(2);

pub(super) struct DriverEvent {
    /// The process that it concerns.
    life: u64,
    step: Step,
}

enum Step {
    Start,
    List(Kind),
    Deliver(Input),
    Write(OpId, Write),
    Cloud(OpId, CloudRequest),
    Wake,
}

type WriteHook = Box<dyn FnMut(&Write) -> Option<WriteError>>;
type CloudHook = Box<dyn FnMut(&CloudRequest) -> Option<CloudReply>>;
type Corruption<T> = Box<dyn FnMut(&mut T)>;

pub(super) struct Driver {
    /// `None` between a crash and the next start.
    pub control: Option<Control>,
    pub faults: Faults,
    pub write_hook: Option<WriteHook>,
    pub cloud_hook: Option<CloudHook>,
    pub input_hook: Option<Corruption<Input>>,
    pub effect_hook: Option<Corruption<Effect>>,
    pub notices: Vec<(Timestamp, Notice)>,
    /// The writes that succeeded, if they are kept.
    pub writes: Option<Vec<(Timestamp, Write)>>,
    settings: Settings,
    life: u64,
    /// The open watches, each with the arrival of its latest event.
    watches: BTreeMap<Kind, Timestamp>,
    wake: Option<Timestamp>,
    has_news: bool,
}

impl Driver {
    pub fn new(settings: Settings, faults: Faults, keep_writes: bool) -> Self {
        Self {
            control: None,
            faults,
            write_hook: None,
            cloud_hook: None,
            input_hook: None,
            effect_hook: None,
            notices: Vec::new(),
            writes: keep_writes.then(Vec::new),
            settings,
            life: 0,
            watches: BTreeMap::new(),
            wake: None,
            has_news: false,
        }
    }

    pub fn start(&mut self, env: &mut Env) {
        self.send(env, env.now(), Step::Start);
    }

    pub fn crash(&mut self, env: &mut Env) {
        (self.control, self.wake) = (None, None);
        env.record(|| Happening::Crashed);
        self.watches.clear();
        self.life += 1;
        self.send(env, env.in_time(DOWNTIME), Step::Start);
    }

    pub fn deliver(&mut self, env: &mut Env, input: Input) {
        self.send(env, env.now(), Step::Deliver(input));
    }

    pub fn observe(&mut self, env: &mut Env, kind: Kind, change: Change) {
        if !self.watches.contains_key(&kind) {
            return;
        }
        if happens(env, self.faults.relist) {
            let drained = self.arrival(env, kind);
            self.watches.remove(&kind);
            env.record(|| Happening::WatchBroke(kind));
            return self.send(env, drained.max(env.in_time(DOWNTIME)), Step::List(kind));
        }
        let arrival = self.arrival(env, kind);
        self.send(env, arrival, Step::Deliver(Input::Watch(change)));
    }

    pub fn handle(&mut self, env: &mut Env, cloud: &mut SimulatedCloud, ledger: &mut Ledger, event: DriverEvent) {
        let is_current = event.life == self.life;
        let is_request = matches!(event.step, Step::Write(..) | Step::Cloud(..));
        // A request that was under way at a crash may still arrive.
        if !(is_current || is_request && env.random.bool()) {
            return;
        }
        let (op, outcome, lost) = match event.step {
            Step::Start => return self.connect(env, cloud),
            Step::List(kind) => return self.list(env, kind),
            Step::Deliver(input) => return self.tell(env, input),
            Step::Wake if self.wake.take_if(|wake| *wake == env.now()).is_some() => return self.tell(env, Input::Wake),
            Step::Wake => return,
            Step::Write(op, write) => {
                let result = self.write(env, ledger, &write);
                if let Err(error) = &result {
                    env.record(|| Happening::WriteFailed(write, error.clone()));
                }
                let lost = matches!(result, Err(WriteError::Unknown(_)));
                (op, Outcome::Written(result), lost)
            }
            Step::Cloud(op, request) => (op, Outcome::Cloud(self.ask_cloud(env, cloud, ledger, &request)), false),
        };
        if is_current {
            let delay = if lost { TIMEOUT } else { self.delay(env) };
            self.send(env, env.in_time(delay), Step::Deliver(Input::Done(op, outcome)));
        }
    }

    /// Sends off the controllers' effects.
    pub fn flush(&mut self, env: &mut Env) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        while let Some((op, mut effect)) = self.control.as_mut().and_then(Control::poll_effect) {
            if happens(env, self.faults.crash) {
                return self.crash(env);
            }
            self.effect_hook.iter_mut().for_each(|hook| hook(&mut effect));
            let step = match effect {
                Effect::Write(write) => Step::Write(op, write),
                Effect::Cloud(request) => Step::Cloud(op, request),
                Effect::Solve(problem, effort) => {
                    let solved = Input::Done(op, Outcome::Solved(tenon_planner::plan(&problem, effort)));
                    let delay = self.delay(env);
                    self.send(env, env.in_time(delay), Step::Deliver(solved));
                    continue;
                }
                Effect::Inquire(inquiry) => {
                    let found = Input::Done(op, Outcome::Found(inquiry.answer()));
                    let delay = self.delay(env);
                    self.send(env, env.in_time(delay), Step::Deliver(found));
                    continue;
                }
                Effect::Notice(notice) => {
                    env.record(|| Happening::Said(notice.clone()));
                    self.notices.extend(is_worth_keeping(&notice).then(|| (env.now(), notice)));
                    continue;
                }
            };
            self.send(env, env.in_time(LATENCY), step);
        }
        let wanted = self.control.as_ref().and_then(Control::next_wake).map(|wake| wake.max(env.in_time(LATENCY)));
        if let Some(wake) = wanted.filter(|wanted| self.wake.is_none_or(|set| *wanted < set)) {
            self.wake = Some(wake);
            self.send(env, wake, Step::Wake);
        }
    }

    fn connect(&mut self, env: &mut Env, cloud: &SimulatedCloud) {
        // Like a real process, each life draws other names.
        let seed = self.settings.seed.wrapping_add(self.life << 32);
        let kinds =
            self.control.insert(Control::new(Settings { seed, ..self.settings.clone() })).watched_kinds().to_vec();
        self.deliver(env, Input::Cloud(CloudEvent::Catalog(cloud.catalog().clone())));
        kinds.iter().for_each(|kind| self.list(env, *kind));
    }

    fn list(&mut self, env: &mut Env, kind: Kind) {
        let items = env.store.list(kind).into_iter().map(Change::Applied);
        let arrival = self.arrival(env, kind);
        self.tell(env, Input::Watch(Change::ListStarted(kind)));
        for change in items.chain([Change::ListDone(kind)]) {
            self.send(env, arrival, Step::Deliver(Input::Watch(change)));
        }
    }

    fn tell(&mut self, env: &mut Env, mut input: Input) {
        if let Some(control) = &mut self.control {
            if let Input::Cloud(event) = &input {
                env.record(|| Happening::CloudAnnounced(event.clone()));
            }
            self.input_hook.iter_mut().for_each(|hook| hook(&mut input));
            control.handle(env.now(), input);
            self.has_news = true;
        }
    }

    fn write(&mut self, env: &mut Env, ledger: &mut Ledger, write: &Write) -> Result<Option<Object>, WriteError> {
        if let Some(error) = self.write_hook.as_mut().and_then(|hook| hook(write)) {
            return Err(error);
        }
        if happens(env, self.faults.throttle) {
            return Err(WriteError::Throttled("too many requests".into()));
        }
        if happens(env, self.faults.conflict) {
            env.store.preempt(write);
        }
        let lost = happens(env, self.faults.lost_reply).then(|| WriteError::Unknown("timed out".into()));
        if let Some(error) = lost.clone().filter(|_| env.random.bool()) {
            return Err(error);
        }
        if let Write::Evict(pod) = write
            && let Some(refusal) = env.pod_budgets.refusal(&env.store, pod)
        {
            return Err(lost.unwrap_or(refusal));
        }
        ledger.before_write(&env.store, write);
        let result = env.store.perform(write);
        if result.is_ok() {
            env.record(|| Happening::Wrote(write.clone()));
            self.writes.iter_mut().for_each(|writes| writes.push((env.now(), write.clone())));
        }
        lost.map_or(result, Err)
    }

    fn ask_cloud(
        &mut self,
        env: &mut Env,
        cloud: &mut SimulatedCloud,
        ledger: &mut Ledger,
        request: &CloudRequest,
    ) -> CloudReply {
        let failure =
            |reason: &str| CloudReply::Failed(CloudError::Other { reason: reason.into(), message: reason.into() });
        if let Some(reply) = self.cloud_hook.as_mut().and_then(|hook| hook(request)) {
            return reply;
        }
        let lost = happens(env, self.faults.lost_reply);
        if happens(env, self.faults.throttle) || (lost && env.random.bool()) {
            return failure(if lost { "Timeout" } else { "Throttled" });
        }
        let reply = cloud.answer(env.now(), request);
        env.record(|| Happening::CloudAnswered(request.clone(), reply.clone()));
        ledger.after_request(env.now(), request, &reply);
        if lost { failure("Timeout") } else { reply }
    }

    /// When the next event of a watch arrives: never before the one ahead of it.
    fn arrival(&mut self, env: &mut Env, kind: Kind) -> Timestamp {
        let delay = self.delay(env);
        let latest = self.watches.entry(kind).or_insert(env.now());
        *latest = env.in_time(delay).max(*latest);
        *latest
    }

    fn delay(&self, env: &mut Env) -> SignedDuration {
        match self.faults.lag.as_millis() as i64 {
            0 => LATENCY,
            most => LATENCY + SignedDuration::from_millis(env.random.i64(0..=most)),
        }
    }

    fn send(&self, env: &mut Env, at: Timestamp, step: Step) {
        env.at(at, Event::Driver(DriverEvent { life: self.life, step }));
    }
}

/// Of the debug messages, only those that say why a node stays.
fn is_worth_keeping(notice: &Notice) -> bool {
    let is_about_claim = notice.object.as_ref().is_some_and(|object| object.kind == Kind::NodeClaim);
    notice.severity > Severity::Debug
        || (is_about_claim && matches!(notice.event, Some("DisruptionBlocked" | "Unconsolidatable")))
}

fn happens(env: &mut Env, probability: f64) -> bool {
    probability > 0.0 && env.random.f64() < probability
}
