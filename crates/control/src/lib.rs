//! Tenon's controllers, as state machines: inputs and the time in, effects out.
//!
//! A driver makes a [`Control`], and then loops: it passes what has happened to [`Control::handle`], carries out what
//! [`Control::poll_effect`] returns until that is `None`, and sleeps until the next input or [`Control::next_wake`].
//!
//! Inside, `changes` turns each change to an object into the tasks that it concerns, and `agenda` runs them. A task
//! reads `cluster`, and sends at most one operation through `outbox` before it runs again. The tasks live in `pool`,
//! `provision`, `placement`, `lifecycle`, `disruption`, `buffer` and `overlay`. None of them needs its memory to
//! survive a restart. In `shadow` mode, none of them runs.

mod agenda;
mod buffer;
mod census;
mod changes;
pub mod cloud;
mod cluster;
mod conditions;
mod disruption;
mod facts;
mod lifecycle;
mod notices;
mod offline;
mod outbox;
mod overlay;
pub mod overview;
mod placement;
mod pool;
pub mod protocol;
mod provision;
mod settings;
mod shadow;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use tenon_model::{Kind, Name, ObjectKey, Pod, SignedDuration, Timestamp};
use tenon_planner::Overlays;

use agenda::{Agenda, Task, after};
pub use census::{Census, PoolCensus};
use cloud::CloudEvent;
use cluster::Cluster;
pub use disruption::{DisruptionReason, Outlook, Prospect, Removal, SURGED_POD};
pub use facts::{Decision, Fact, Runs};
pub use offline::plan_offline;
use outbox::{Outbox, Pending, Step};
use protocol::{Effect, Input, OpId};
pub use provision::{Listing, allowed_offerings, planned_offering};
pub use settings::{Gates, Placement, RepairPolicy, Settings};
pub use shadow::{Bill, Forecast, Purchases, ShadowFigures};

/// Names the offering that a claim was planned as: `TYPE/ZONE/CAPACITY-TYPE`. A cloud breaks price ties in its favour.
pub const PLANNED_OFFERING: &str = "tenon.dev/planned-offering";

/// The kinds that tell of the machines that a leader has bought or is removing.
pub const FLEET_KINDS: [Kind; 4] = [Kind::NodeClass, Kind::NodePool, Kind::NodeClaim, Kind::Node];

pub struct Control {
    settings: Settings,
    kinds: Vec<Kind>,
    now: Timestamp,
    /// Every kind has been listed once, and work has begun.
    synced: bool,
    standing_by: bool,
    /// The lists that were under way when this replica came to lead have not all ended.
    catching_up: bool,
    stopping: bool,
    cluster: Cluster,
    agenda: Agenda,
    /// The task that is running.
    task: Task,
    outbox: Outbox,
    said: notices::Said,
    recorder: Option<facts::Recorder>,
    pools: BTreeMap<Name, pool::Memory>,
    buffer_pods: BTreeMap<ObjectKey, Vec<Arc<Pod>>>,
    provisioner: provision::Provisioner,
    market: provision::Market,
    seating: placement::Seating,
    reservations: placement::Reservations,
    machines: BTreeMap<Name, lifecycle::Machine>,
    /// When the cloud warned that it will take an instance back, by provider ID.
    interruptions: BTreeMap<Name, Timestamp>,
    /// The UIDs of pods that a drain's deadline has already deleted.
    force_deleted: BTreeSet<Name>,
    collector: lifecycle::Collector,
    disruptor: disruption::Disruptor,
    decisions: overview::DecisionLog,
    /// The NodeOverlays that apply, worked out when a price is first asked for.
    overlays: OnceLock<Overlays>,
    shadow: shadow::Shadow,
}

impl Control {
    pub fn new(settings: Settings) -> Self {
        let kinds = settings.watched_kinds();
        Self {
            cluster: Cluster::new(&kinds),
            kinds,
            settings,
            now: Timestamp::UNIX_EPOCH,
            synced: false,
            standing_by: false,
            catching_up: false,
            stopping: false,
            agenda: Agenda::default(),
            task: Task::Provision,
            outbox: Outbox::default(),
            said: notices::Said::default(),
            recorder: None,
            pools: BTreeMap::new(),
            buffer_pods: BTreeMap::new(),
            provisioner: provision::Provisioner::default(),
            market: provision::Market::default(),
            seating: placement::Seating::default(),
            reservations: placement::Reservations::default(),
            machines: BTreeMap::new(),
            interruptions: BTreeMap::new(),
            force_deleted: BTreeSet::new(),
            collector: lifecycle::Collector::default(),
            disruptor: disruption::Disruptor::default(),
            decisions: overview::DecisionLog::default(),
            overlays: OnceLock::new(),
            shadow: shadow::Shadow::default(),
        }
    }

    /// Nothing happens until each of these has been listed.
    pub fn watched_kinds(&self) -> &[Kind] {
        &self.kinds
    }

    /// From the start until [`Control::lead`], holds the objects and does nothing else: no work is queued.
    pub fn stand_by(&mut self) {
        self.standing_by = true;
    }

    /// Begins as after a restart, once no list of the [`FLEET_KINDS`] is under way. Removals wait for the others too.
    pub fn lead(&mut self) {
        (self.standing_by, self.catching_up) = (false, true);
        self.resume();
    }

    pub fn is_standing_by(&self) -> bool {
        self.standing_by
    }

    /// Only takes note. The work is done in [`Control::poll_effect`], once for any number of inputs.
    pub fn handle(&mut self, now: Timestamp, input: Input) {
        self.now = now;
        self.speak_for(None);
        match input {
            Input::Watch(change) => self.watch(change),
            Input::Cloud(CloudEvent::Catalog(catalog)) => self.catalog_changed(catalog),
            Input::Cloud(CloudEvent::Interruption { provider_id }) => self.interrupt(provider_id),
            Input::Cloud(CloudEvent::StrayInstance) => self.look_for_leaked_instances(),
            Input::Cloud(CloudEvent::Drift { provider_id, reason }) => {
                self.provider_drift_reported(provider_id, reason)
            }
            Input::Done(id, outcome) => self.finish_operation(id, outcome),
            Input::Wake => {}
            Input::Shutdown => {
                self.stopping = true;
                self.wake_reserved_nodes();
            }
        }
    }

    pub fn poll_effect(&mut self) -> Option<(OpId, Effect)> {
        loop {
            if let Some(effect) = self.outbox.pop() {
                return Some(effect);
            }
            let task = self.synced.then(|| self.agenda.next(self.now))??;
            self.run(task);
        }
    }

    /// When to send [`Input::Wake`], if no other input comes first.
    pub fn next_wake(&self) -> Option<Timestamp> {
        self.agenda.next_wake(self.now).filter(|_| self.synced)
    }

    pub fn is_synced(&self) -> bool {
        self.synced || self.cluster.store.is_current()
    }

    /// Whether [`Input::Shutdown`] has run its course. It cannot while the API server is out of reach.
    pub fn is_stopped(&self) -> bool {
        let is_tidy = || !self.outbox.is_writing() && self.reserved_nodes().next().is_none();
        self.stopping && (!self.synced || self.settings.shadow || is_tidy())
    }

    fn run(&mut self, task: Task) {
        self.task = task.clone();
        self.speak_for(Some(&task));
        // A task that is pending has arranged to be woken.
        let (Ok(()) | Err(Pending)) = match &task {
            _ if self.settings.shadow => self.run_in_shadow(&task),
            Task::Claim(name) => self.reconcile_claim(name),
            Task::Node(name) => self.reconcile_node(name),
            _ if self.stopping => Ok(()),
            Task::Evict(pod) => self.evict(pod),
            Task::ForceDelete(pod) => self.force_delete(pod),
            Task::CollectInstances => self.collect_instances(),
            _ if self.settings.kaito_only => Ok(()),
            Task::Buffer(key) => self.reconcile_buffer(key),
            Task::Overlays => self.reconcile_overlays(),
            Task::Commands => self.advance_commands(),
            Task::Provision => self.provision(),
            Task::Surge(pod) => self.start_surge(pod),
            Task::Pool(name) => self.reconcile_pool(name),
            Task::Tolerations => self.send_tolerations(),
            Task::Disrupt => self.disrupt(),
            Task::Reminders => self.repeat_reasons(),
        };
        self.note_run(&task);
        self.agenda.settle(&task);
    }

    /// Whether `deadline` has come. If not, the running task will be woken when it does.
    fn is_due(&mut self, deadline: Timestamp) -> bool {
        if self.now < deadline {
            self.agenda.wake_at(self.task.clone(), deadline);
        }
        deadline <= self.now
    }

    /// Like [`Control::is_due`], for a deadline that runs from `start`.
    fn has_elapsed(&mut self, delay: SignedDuration, start: Timestamp) -> bool {
        self.is_due(after(start, delay))
    }

    fn run_again_in(&mut self, delay: SignedDuration) {
        self.agenda.wake_at(self.task.clone(), after(self.now, delay));
    }

    /// Holds the running task back while any kind is being listed again, since objects may be missing or stale.
    fn await_lists(&mut self) -> Step {
        self.park_unless(self.cluster.store.is_current())
    }

    /// A new leader buys without waiting for its longest lists: at worst, stale pods get a node that is not needed.
    fn may_buy(&self) -> bool {
        self.cluster.store.is_current_in(if self.catching_up { &FLEET_KINDS } else { Kind::ALL })
    }

    fn park_unless(&mut self, may_go_on: bool) -> Step {
        if may_go_on {
            return Ok(());
        }
        self.agenda.park(self.task.clone());
        Err(Pending)
    }
}
