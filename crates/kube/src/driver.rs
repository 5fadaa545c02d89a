//! The task that owns the controllers.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tenon_control::Control;
use tenon_control::protocol::{Change, Effect, Input, Notice, OpId, Outcome, Write, WriteError};
use tenon_model::{Kind, Timestamp};
use tenon_planner::{Effort, Problem};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::claims::ClaimWatch;
use crate::cloud::FromCloud;
use crate::decode::{Reader, SharedDecoder};
use crate::metrics::Metrics;
use crate::observers::Observers;
use crate::outbox::{Lane, Outbox};
use crate::watch::Watch;
use crate::window::Look;
use crate::write::{Writer, Written};
use crate::{CloudLink, Cluster, Error, Options, Resource, ToCloud, fake_kubelet, notice};

/// Each request in flight holds a connection.
const MAX_IN_FLIGHT: usize = 24;
const MAX_QUEUED_CHANGES: usize = 1024;
const MAX_QUEUED_EVENTS: usize = 1000;
/// The loop turns at least this often, which bounds the harm of a wall clock that jumps and shows that it is alive.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// Well inside the 30 seconds that a pod gets by default.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);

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
    changes: mpsc::Receiver<Change>,
    notices: mpsc::Receiver<Notice>,
    to_cloud: mpsc::UnboundedSender<ToCloud>,
    from_cloud: mpsc::UnboundedReceiver<FromCloud>,
    to_kubelet: Option<mpsc::UnboundedSender<Change>>,
    requests: JoinSet<Option<Input>>,
    solves: JoinSet<Input>,
    /// The watches, the provider and the fake kubelet. None of them ever ends.
    services: JoinSet<()>,
}

impl Driver {
    /// Starts the watches and the provider. Dropping the driver ends them, and every request in flight.
    pub fn start<F: Future<Output = ()> + Send + 'static>(
        cluster: &Cluster,
        control: Control,
        options: &Options,
        observers: Observers,
        looks: mpsc::Receiver<Look>,
        provider: impl FnOnce(CloudLink) -> F,
    ) -> Self {
        let mut services = JoinSet::new();
        let decoder = SharedDecoder::default();
        let (sender, changes) = mpsc::channel(MAX_QUEUED_CHANGES);
        let (complain, notices) = mpsc::channel(MAX_QUEUED_EVENTS);
        for &kind in control.watched_kinds() {
            let watch = |resource| {
                let reader = Reader::new(kind, decoder.clone());
                let (cluster, changes, notices) = (cluster.clone(), sender.clone(), complain.clone());
                Watch { cluster, kind, resource, reader, changes, notices }
            };
            let own = watch(Resource::of(kind, options.class));
            match kind {
                Kind::NodeClaim => {
                    services.spawn(ClaimWatch { node_claims: own, machines: watch(Resource::MACHINE) }.run())
                }
                _ => services.spawn(own.run()),
            };
        }
        let (to_cloud, incoming) = mpsc::unbounded_channel();
        let (outgoing, from_cloud) = mpsc::unbounded_channel();
        services.spawn(provider(CloudLink { incoming, outgoing }));
        if let Some(groups) = options.instance_groups.clone() {
            services.spawn(groups.keep_in_step(cluster.clone()));
        }
        let to_kubelet = options.fake_kubelet.then(|| {
            let (sender, changes) = mpsc::unbounded_channel();
            services.spawn(fake_kubelet::run(cluster.clone(), changes));
            sender
        });
        Self {
            control,
            now: Timestamp::now(),
            observers,
            looks,
            writer: Writer { cluster: cluster.clone(), class: options.class, decoder },
            outbox: Outbox::new(options.rate_limit, Instant::now()),
            changes,
            notices,
            to_cloud,
            from_cloud,
            to_kubelet,
            requests: JoinSet::new(),
            solves: JoinSet::new(),
            services,
        }
    }

    /// Runs until `stop` completes and the controllers have tidied up.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let mut stop = pin!(stop);
        loop {
            tokio::select! {
                turned = self.turn() => turned?,
                () = &mut stop => break,
            }
        }
        tracing::info!("shutting down");
        self.handle(Input::Shutdown);
        tokio::time::timeout(SHUTDOWN_LIMIT, self.wind_down()).await.unwrap_or_else(|_| {
            tracing::warn!("gave up on the last writes; the next start will finish them");
            Ok(())
        })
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
        self.receive().await
    }

    /// Waits for an input, and takes with it all that are ready, so that the controllers reconcile once for many.
    async fn receive(&mut self) -> Result<(), Error> {
        let mut changes = Vec::new();
        let idle = sleep(self.idle_time());
        tokio::select! {
            _ = self.changes.recv_many(&mut changes, MAX_QUEUED_CHANGES) => {}
            Some(notice) = self.notices.recv() => self.announce(notice),
            Some(look) = self.looks.recv() => look(&self.control),
            Some(message) = self.from_cloud.recv() => self.hear_cloud(message),
            Some(done) = self.requests.join_next() => done?.into_iter().for_each(|input| self.handle(input)),
            Some(solved) = self.solves.join_next() => self.handle(solved?),
            Some(ended) = self.services.join_next() => {
                ended?;
                return Err(Error::Task("a watch or the provider ended".into()));
            }
            () = idle => {}
        }
        changes.into_iter().for_each(|change| self.observe(change));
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
        self.control.handle(self.now, input);
    }

    /// A service that no longer listens has ended, which `receive` reports.
    fn observe(&mut self, change: Change) {
        let kind = match &change {
            Change::ListStarted(kind) | Change::ListDone(kind) => *kind,
            Change::Applied(object) | Change::Deleted(object) => object.kind(),
        };
        if matches!(kind, Kind::NodeClass | Kind::NodePool | Kind::NodeClaim | Kind::Node) {
            let _ = self.to_cloud.send(ToCloud::Watch(change.clone()));
        }
        if let (Some(kubelet), Kind::Node | Kind::Pod) = (&self.to_kubelet, kind) {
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
        while let Some((op, effect)) = self.control.poll_effect() {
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
        self.observers.health.record_turn(self.control.is_synced());
    }

    fn solve(&mut self, op: OpId, problem: Box<Problem>, effort: Effort) {
        let metrics = self.observers.metrics.clone();
        self.solves.spawn_blocking(move || {
            let started = Instant::now();
            let plan = tenon_planner::plan(&problem, effort);
            metrics.record_plan(started.elapsed());
            Input::Done(op, Outcome::Solved(plan))
        });
    }

    fn announce(&mut self, notice: Notice) {
        notice::log(&notice, self.writer.class);
        let events = self.outbox.lane(Lane::Events);
        if notice.event.is_some() && events.len() < MAX_QUEUED_EVENTS {
            events.push_back(Request::Event(notice));
        }
    }
}

fn lane_of(write: &Write) -> Lane {
    match write {
        Write::Tolerate { .. } | Write::Evict(_) => Lane::Pods,
        Write::Delete { target, .. } if target.kind == Kind::Pod => Lane::Pods,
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
