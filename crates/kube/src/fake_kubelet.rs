//! Plays the kubelet of simulated nodes where KWOK is not installed: they turn Ready and stay so, the pods bound to
//! them run, and deleted pods go. No other node, and no pod on one, is touched.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tenon_api::encode;
use tenon_control::protocol::Change;
use tenon_model::{ConditionStatus, Kind, Name, Node, Object, ObjectKey, Pod, PodPhase, Timestamp};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::cluster::{APPLY_PATCH, Failure, STRATEGIC_PATCH};
use crate::lease::micro_time;
use crate::{Cluster, Resource};

const SIMULATED_PROVIDER_ID: &str = "kwok://";
const HEARTBEAT: Duration = Duration::from_secs(10);
const MAX_IN_FLIGHT: usize = 8;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Step {
    ReportReady,
    RenewLease,
    StartPod,
    RemovePod,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Chore {
    step: Step,
    key: ObjectKey,
    uid: Name,
}

#[derive(Default)]
struct Kubelets {
    /// The simulated nodes' UIDs, by name.
    nodes: HashMap<Name, Name>,
    /// What pods need from nodes that are not known to be simulated. The node's watch may just be behind.
    parked: HashMap<ObjectKey, (Name, Chore)>,
    queue: VecDeque<Chore>,
    /// Queued or in flight.
    unfinished: HashSet<Chore>,
}

pub(crate) async fn run(cluster: Cluster, mut changes: mpsc::UnboundedReceiver<Change>) {
    let mut kubelets = Kubelets::default();
    let mut running = JoinSet::new();
    let mut heartbeat = interval(HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some(change) = changes.recv() => kubelets.observe(change),
            Some(Ok(chore)) = running.join_next() => drop(kubelets.unfinished.remove(&chore)),
            _ = heartbeat.tick() => kubelets.renew_leases(),
        }
        while running.len() < MAX_IN_FLIGHT
            && let Some(chore) = kubelets.queue.pop_front()
        {
            running.spawn(chore.finish(cluster.clone()));
        }
    }
}

impl Kubelets {
    fn observe(&mut self, change: Change) {
        match change {
            Change::Applied(Object::Node(node)) => self.observe_node(&node),
            Change::Applied(Object::Pod(pod)) => self.observe_pod(&pod),
            Change::Deleted(Object::Node(node)) => drop(self.nodes.remove(&node.meta.name)),
            Change::Deleted(Object::Pod(pod)) => drop(self.parked.remove(&pod.meta.key())),
            Change::ListStarted(Kind::Node) => self.nodes.clear(),
            Change::ListStarted(Kind::Pod) => self.parked.clear(),
            _ => {}
        }
    }

    fn observe_node(&mut self, node: &Arc<Node>) {
        let Node { meta, provider_id, conditions, .. } = &**node;
        if !provider_id.as_ref().is_some_and(|id| id.starts_with(SIMULATED_PROVIDER_ID)) {
            return;
        }
        // Ready=False is left alone, so that a user can break a node on purpose.
        if conditions.get("Ready").is_none_or(|ready| ready.status == ConditionStatus::Unknown) {
            self.add(Chore { step: Step::ReportReady, key: meta.key(), uid: meta.uid.clone() });
        }
        if self.nodes.insert(meta.name.clone(), meta.uid.clone()).is_none() {
            let waiting: Vec<_> = self.parked.extract_if(|_, (host, _)| *host == meta.name).collect();
            waiting.into_iter().for_each(|(_, (_, chore))| self.add(chore));
        }
    }

    fn observe_pod(&mut self, pod: &Pod) {
        let key = pod.meta.key();
        self.parked.remove(&key);
        let Some(host) = &pod.node else { return };
        let step = match pod.status.phase {
            _ if pod.meta.is_deleting() => Step::RemovePod,
            PodPhase::Pending => Step::StartPod,
            _ => return,
        };
        let chore = Chore { step, key: key.clone(), uid: pod.meta.uid.clone() };
        if self.nodes.contains_key(host) {
            self.add(chore);
        } else {
            self.parked.insert(key, (host.clone(), chore));
        }
    }

    fn renew_leases(&mut self) {
        for (name, uid) in self.nodes.clone() {
            self.add(Chore { step: Step::RenewLease, key: ObjectKey::new("kube-node-lease", name), uid });
        }
    }

    fn add(&mut self, chore: Chore) {
        if self.unfinished.insert(chore.clone()) {
            match chore.step {
                Step::ReportReady | Step::RenewLease => self.queue.push_front(chore),
                Step::StartPod | Step::RemovePod => self.queue.push_back(chore),
            }
        }
    }
}

impl Chore {
    async fn finish(self, cluster: Cluster) -> Self {
        loop {
            match self.attempt(&cluster).await {
                Err(failure) if failure.is_transient() => sleep(RETRY_PAUSE).await,
                // 404 and 409: the object has gone, or another has its name.
                Err(error) if !error.is(404) && !error.is(409) => {
                    tracing::warn!(step = ?self.step, object = %self.key, %error, "the fake kubelet was refused");
                    return self;
                }
                _ => return self,
            }
        }
    }

    async fn attempt(&self, cluster: &Cluster) -> Result<String, Failure> {
        let Self { key, uid, .. } = self;
        let now = encode::time(Timestamp::now());
        let report = async |resource: Resource, status: Value| {
            let patch = json!({"metadata": {"uid": uid}, "status": status});
            cluster.patch(&format!("{}/status", resource.object(key)), STRATEGIC_PATCH, &patch).await
        };
        match self.step {
            Step::ReportReady => report(Resource::NODE, ready_node(&now)).await,
            Step::RenewLease => {
                let path = format!("{}?fieldManager=tenon&force=true", Resource::LEASE.object(key));
                cluster.patch(&path, APPLY_PATCH, &node_lease(&key.name, uid)).await
            }
            Step::StartPod => {
                let pod: Value = cluster.get(&Resource::POD.object(key)).await?;
                if pod["metadata"]["uid"] != **uid || pod["status"]["phase"] != "Pending" {
                    return Ok(String::new());
                }
                report(Resource::POD, running_pod(&pod["spec"], &now)).await
            }
            Step::RemovePod => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                cluster.delete(&Resource::POD.object(key), &options).await
            }
        }
    }
}

fn ready_node(now: &str) -> Value {
    json!({"conditions": [{
        "type": "Ready",
        "status": "True",
        "reason": "KubeletReady",
        "message": "simulated by Tenon",
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }]})
}

fn node_lease(name: &str, uid: &str) -> Value {
    json!({
        "apiVersion": Resource::LEASE.api_version,
        "kind": Resource::LEASE.kind,
        "metadata": {"name": name, "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": micro_time()},
    })
}

fn running_pod(spec: &Value, now: &str) -> Value {
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": now});
    let running = |container: &Value| {
        let (name, image) = (&container["name"], &container["image"]);
        json!({"name": name, "image": image, "ready": true, "started": true, "state": {"running": {"startedAt": now}}})
    };
    json!({
        "phase": "Running",
        "startTime": now,
        "conditions": (["Initialized", "ContainersReady", "Ready"].map(condition)),
        "containerStatuses": spec["containers"].as_array().into_iter().flatten().map(running).collect::<Value>(),
    })
}
