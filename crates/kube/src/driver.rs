//! The task that owns the controllers.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tenon_control::protocol::{Change, Effect, Input, Notice, OpId, Outcome, Write, WriteError};
use tenon_control::{Control, FLEET_KINDS};
use tenon_model::{Kind, Timestamp};
use tenon_planner::{Effort, Problem};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::cloud::FromCloud;
use crate::decode::SharedDecoder;
use crate::metrics::Metrics;
use crate::observers::Observers;
use crate::outbox::{Lane, Outbox};
use crate::pace::{Pace, WAKE_UPS};
use crate::watches::Watches;
use crate::window::Look;
use crate::write::{Writer, Written};
use crate::{CloudLink, Cluster, Error, Options, ToCloud, fake_kubelet, notice};

/// Each request in flight holds a connection.
const MAX_IN_FLIGHT: usize = 24;
const MAX_QUEUED_CHANGES: usize = 1024;
const MAX_QUEUED_EVENTS: usize = 1000;
/// The loop turns at least this often, which bounds the harm of a wall clock that jumps and shows that it is alive.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// Well inside the 30 seconds that a pod gets by default.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);

const KUBELET_KINDS: [Kind; 2] = [Kind::Node, Kind::Pod];

/// How a leader ended its work.
#[derive(PartialEq, Eq)]
pub(crate) enum Ending {
    Tidy,
    /// Writes that it sent may yet take effect.
    Unfinished,
}

enum Request {
    Control(OpId, Write),
    Cloud(Write, oneshot::Sender<Written>),
    Event(Notice),
}

pub(crate) struct Driver {
    control: Control,
    /// The last time given to the controllers, which never see it go back.
    now: Timestamp,
    observers: Observers,
    looks: mpsc::Receiver<Look>,
    writer: Writer,
    outbox: Outbox<Request>,
    turns: Pace,
    watches: Watches,
    changes: mpsc::Receiver<Change>,
    notices: mpsc::Receiver<Notice>,
    to_cloud: mpsc::UnboundedSender<ToCloud>,
    from_cloud: mpsc::UnboundedReceiver<FromCloud>,
    to_kubelet: Option<mpsc::UnboundedSender<Change>>,
    requests: JoinSet<Option<Input>>,
    solves: JoinSet<Input>,
    /// What only a leader runs, such as the provider. None of them ever ends.
    services: JoinSet<()>,
}

impl Driver {
    /// A standby that watches nothing yet. Dropping the driver ends all that it started, and every request in flight.
    pub fn new(
        cluster: &Cluster,
        mut control: Control,
        options: &Options,
        observers: Observers,
        looks: mpsc::Receiver<Look>,
    ) -> Self {
        control.stand_by();
        let decoder = SharedDecoder::default();
        let (sender, changes) = mpsc::channel(MAX_QUEUED_CHANGES);
        let (complain, notices) = mpsc::channel(MAX_QUEUED_EVENTS);
        let watches = Watches {
            cluster: cluster.clone(),
            class: options.class,
            decoder: decoder.clone(),
            changes: sender,
            notices: complain,
            running: Vec::new(),
        };
        Self {
            control,
            now: Timestamp::now(),
            observers,
            looks,
            writer: Writer { cluster: cluster.clone(), class: options.class, decoder },
            outbox: Outbox::new(options.rate_limit, Instant::now()),
            turns: Pace::new(WAKE_UPS, Instant::now()),
            watches,
            changes,
            notices,
            // With their other ends gone, nothing piles up for a provider that has not started.
            to_cloud: mpsc::unbounded_channel().0,
            from_cloud: mpsc::unbounded_channel().1,
            to_kubelet: None,
            requests: JoinSet::new(),
            solves: JoinSet::new(),
            services: JoinSet::new(),
        }
    }

    /// Starts the watches that are not running.
    pub fn watch(&mut self) {
        for &kind in self.control.watched_kinds() {
            if !self.watches.is_running(kind) {
                self.watches.start(kind);
            }
        }
    }

    /// Turns until `end` completes.
    pub async fn turn_until<T>(&mut self, end: impl Future<Output = T>) -> Result<T, Error> {
        let mut end = pin!(end);
        loop {
            tokio::select! {
                biased;
                ended = &mut end => return Ok(ended),
                turned = self.turn() => turned?,
            }
        }
    }

    /// Starts the provider, and lets the controllers act as they list the cluster anew.
    ///
    /// A standby's watches may have stalled. A claim that it has not seen would be bought again, and a node whose pods
    /// it has not seen would look empty. A list holds every write that came before it.
    pub async fn lead<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        options: &Options,
        provider: impl FnOnce(CloudLink) -> F,
    ) {
        let relisted = self.control.watched_kinds().to_vec();
        for &kind in &relisted {
            self.watches.stop(kind).await;
        }
        // The end of an earlier list, still in the queue, must not pass for that of the new one.
        self.observe_queued();
        relisted.into_iter().for_each(|kind| self.observe(Change::ListStarted(kind)));
        self.control.lead();
        self.observers.health.record_leadership();
        self.watch();

        let cluster = &self.writer.cluster;
        let (to_cloud, incoming) = mpsc::unbounded_channel();
        let (outgoing, from_cloud) = mpsc::unbounded_channel();
        (self.to_cloud, self.from_cloud) = (to_cloud, from_cloud);
        self.services.spawn(provider(CloudLink { incoming, outgoing }));
        if let Some(groups) = options.instance_groups.clone() {
            self.services.spawn(groups.keep_in_step(cluster.clone()));
        }
        if options.fake_kubelet {
            let (sender, changes) = mpsc::unbounded_channel();
            self.services.spawn(fake_kubelet::run(cluster.clone(), changes));
            self.to_kubelet = Some(sender);
        }
    }

    /// Runs until `stop` completes and the controllers have tidied up.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Result<Ending, Error> {
        self.turn_until(stop).await?;
        tracing::info!("shutting down");
        self.handle(Input::Shutdown);
        match tokio::time::timeout(SHUTDOWN_LIMIT, self.wind_down()).await {
            Ok(wound_down) => wound_down.map(|()| Ending::Tidy),
            Err(_) => {
                tracing::warn!("gave up on the last writes; the next leader will finish them");
                Ok(Ending::Unfinished)
            }
        }
    }

    async fn wind_down(&mut self) -> Result<(), Error> {
        // Tolerations are pointless now, and evictions unwanted.
        for request in std::mem::take(self.outbox.lane(Lane::Pods)) {
            if let Request::Control(op, _) = request {
                self.handle(Input::Done(op, Outcome::Written(Err(WriteError::Throttled("shutting down".into())))));
            }
        }
        loop {
            self.dispatch();
            if self.control.is_stopped() {
                return Ok(());
            }
            self.receive().await?;
        }
    }

    /// Safe to cancel.
    async fn turn(&mut self) -> Result<(), Error> {
        self.dispatch();
        if self.changes.len() < MAX_QUEUED_CHANGES / 2 {
            self.turns.keep().await;
        }
        self.receive().await
    }

    /// Waits for an input, and takes with it all that are ready, so that the controllers reconcile once for many.
    async fn receive(&mut self) -> Result<(), Error> {
        let idle = sleep(self.idle_time());
        tokio::select! {
            Some(change) = self.changes.recv() => self.observe(change),
            Some(notice) = self.notices.recv() => self.announce(notice),
            Some(look) = self.looks.recv() => look(&self.control),
            Some(message) = self.from_cloud.recv() => self.hear_cloud(message),
            Some(done) = self.requests.join_next() => done?.into_iter().for_each(|input| self.handle(input)),
            Some(solved) = self.solves.join_next() => self.handle(solved?),
            Some(ended) = self.services.join_next() => {
                ended?;
                return Err(Error::Task("the provider ended".into()));
            }
            Some(ended) = self.watches.ended() => {
                ended?;
                return Err(Error::Task("a watch ended".into()));
            }
            () = idle => {}
        }
        self.observe_queued();
        while let Ok(notice) = self.notices.try_recv() {
            self.announce(notice);
        }
        while let Ok(message) = self.from_cloud.try_recv() {
            self.hear_cloud(message);
        }
        while let Some(done) = self.requests.try_join_next() {
            done?.into_iter().for_each(|input| self.handle(input));
        }
        if self.control.next_wake().is_some_and(|wake| wake <= Timestamp::now().max(self.now)) {
            self.handle(Input::Wake);
        }
        Ok(())
    }

    fn idle_time(&self) -> Duration {
        let until = |wake| Duration::try_from(Timestamp::now().duration_until(wake)).unwrap_or_default();
        let can_send = self.requests.len() < MAX_IN_FLIGHT;
        let next_request = self.outbox.wait(Instant::now()).filter(|_| can_send);
        self.control.next_wake().map(until).into_iter().chain(next_request).fold(LONGEST_SLEEP, Duration::min)
    }

    fn handle(&mut self, input: Input) {
        self.now = self.now.max(Timestamp::now());
        self.observers.metrics.record_input(&input);
        self.control.handle(self.now, input);
    }

    /// Bounded, as the watches may fill the queue as fast as it empties.
    fn observe_queued(&mut self) {
        for _ in 0..MAX_QUEUED_CHANGES {
            let Ok(change) = self.changes.try_recv() else { break };
            self.observe(change);
        }
    }

    /// A service that does not listen has yet to start, or has ended, which `receive` reports.
    fn observe(&mut self, change: Change) {
        let kind = match &change {
            Change::ListStarted(kind) | Change::ListDone(kind) => *kind,
            Change::Applied(object) | Change::Deleted(object) => object.kind(),
        };
        if FLEET_KINDS.contains(&kind) {
            let _ = self.to_cloud.send(ToCloud::Watch(change.clone()));
        }
        if let Some(kubelet) = self.to_kubelet.as_ref().filter(|_| KUBELET_KINDS.contains(&kind)) {
            let _ = kubelet.send(change.clone());
        }
        self.handle(Input::Watch(change));
    }

    fn hear_cloud(&mut self, message: FromCloud) {
        match message {
            FromCloud::Input(input) => self.handle(input),
            FromCloud::Notice(notice) => self.announce(notice),
            FromCloud::Write(write, done) => self.outbox.lane(Lane::Nodes).push_back(Request::Cloud(write, done)),
        }
    }

    fn dispatch(&mut self) {
        while let Some((op, mut effect)) = self.control.poll_effect() {
            self.observers.metrics.record_effect(op, &mut effect);
            match effect {
                Effect::Write(write) => self.outbox.lane(lane_of(&write)).push_back(Request::Control(op, write)),
                Effect::Cloud(request) => drop(self.to_cloud.send(ToCloud::Request(op, request))),
                Effect::Solve(problem, effort) => self.solve(op, problem, effort),
                Effect::Inquire(inquiry) => {
                    self.solves.spawn_blocking(move || Input::Done(op, Outcome::Found(inquiry.answer())));
                }
                Effect::Notice(notice) => self.announce(notice),
            }
        }
        while self.requests.len() < MAX_IN_FLIGHT
            && let Some(request) = self.outbox.pop(Instant::now())
        {
            self.requests.spawn(send(self.writer.clone(), self.observers.metrics.clone(), request));
        }
        self.observers.metrics.record_turn(&mut self.control);
        self.observers.health.record_turn(self.control.is_synced());
    }

    fn solve(&mut self, op: OpId, problem: Box<Problem>, effort: Effort) {
        self.solves.spawn_blocking(move || Input::Done(op, Outcome::Solved(tenon_planner::plan(&problem, effort))));
    }

    fn announce(&mut self, notice: Notice) {
        notice::log(&notice, self.writer.class);
        let events = self.outbox.lane(Lane::Events);
        if notice.event.is_some() && !self.control.is_standing_by() && events.len() < MAX_QUEUED_EVENTS {
            events.push_back(Request::Event(notice));
        }
    }
}

fn lane_of(write: &Write) -> Lane {
    match write {
        Write::Tolerate { .. } | Write::Evict(_) => Lane::Pods,
        Write::Delete { target, .. } if target.kind == Kind::Pod => Lane::Pods,
        Write::EditClaimStatus(edit) if edit.before.status.last_pod_event != edit.after.status.last_pod_event => {
            Lane::Upkeep
        }
        _ => Lane::Nodes,
    }
}

async fn send(writer: Writer, metrics: Arc<Metrics>, request: Request) -> Option<Input> {
    let counted = async |write| {
        let written = writer.write(write).await;
        metrics.record_write(&written);
        written
    };
    match request {
        Request::Control(op, write) => return Some(Input::Done(op, Outcome::Written(counted(write).await))),
        Request::Cloud(write, done) => drop(done.send(counted(write).await)),
        Request::Event(event) => notice::publish(&writer.cluster, &event, writer.class).await,
    }
    None
}
