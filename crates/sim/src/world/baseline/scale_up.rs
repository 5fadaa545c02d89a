//! Grows one group a scan, for the pods that fit no node.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenon_control::cloud::{CloudError, CloudReply, CloudRequest};
use tenon_model::{
    ClaimSpec, Kind, Labels, Meta, Node, NodeClaim, NodeClass, NodeGroup, NodePool, Object, ObjectKey, Operator,
    Requirement, SignedDuration, Timestamp, format_duration, keys,
};

use super::sandbox::Sandbox;
use super::{Baseline, Member, Surroundings, counted, later, pool_of};
use crate::scheduler::Candidate;
use crate::world::env::Env;
use crate::world::store::{Store, target};

/// More pods are likely to follow one that is younger than this.
const POD_BUFFER: SignedDuration = SignedDuration::from_secs(2);
const GPU_POD_BUFFER: SignedDuration = SignedDuration::from_secs(30);
const MOST_NODES_AT_ONCE: u32 = 1000;
const PROVISION_TIME: SignedDuration = SignedDuration::from_mins(15);
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(30);
const BACKOFF_RESET: SignedDuration = SignedDuration::from_hours(3);
const PAUSE_AFTER_ADDING: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy)]
pub(super) struct Backoff {
    failed: Timestamp,
    length: SignedDuration,
}

impl Backoff {
    fn end(self) -> Timestamp {
        later(self.failed, self.length)
    }
}

/// What growing one group would do.
struct Expansion {
    group: usize,
    nodes: usize,
    pods: usize,
    /// The shares of the new CPU and memory that would go unused.
    waste: [f64; 2],
}

impl Baseline {
    /// Seats the pending pods on the nodes that exist or are coming, and returns the rest.
    pub(super) fn place_pending(&self, sandbox: &mut Sandbox<'_>) -> Vec<Candidate> {
        if self.pending.is_empty() {
            return Vec::new();
        }
        for group in self.members.values().filter_map(|member| member.booting_since.and(member.group)) {
            sandbox.add_node(&self.groups[group].spec.template);
        }
        let mut pods: Vec<Candidate> = self.pending.values().map(|pod| sandbox.candidate(pod)).collect();
        // The original remembers where each pod went in earlier scans. Largest first comes close to that packing.
        pods.sort_by_key(|own| {
            let shape = &own.pod.shape;
            (
                Reverse((shape.priority, shape.requests.gpus(), shape.requests.cpu(), shape.requests.memory())),
                own.profile,
            )
        });
        let mut hopeless = FxHashSet::default();
        pods.retain(|pod| {
            if pod.is_typical() && hopeless.contains(&pod.profile) {
                return true;
            }
            let host = sandbox.first_fit(pod, sandbox.hosts());
            match host {
                Some(host) => sandbox.place(pod, host),
                None => hopeless.extend(pod.is_typical().then_some(pod.profile)),
            }
            host.is_none()
        });
        pods
    }

    /// Returns whether it tried to add nodes or is about to, in which case none is removed in this scan.
    pub(super) fn scale_up(
        &mut self,
        around: &mut Surroundings<'_>,
        sandbox: &mut Sandbox<'_>,
        pods: &[Candidate],
    ) -> bool {
        let now = around.env.now();
        if pods.is_empty() || are_new(pods, now) {
            return !pods.is_empty();
        }
        if let Some(designer) = &mut self.designer {
            pods.iter().for_each(|pod| designer.provide_for(pod, sandbox, &mut self.groups));
        }
        let Some(Expansion { group, nodes, pods, waste }) = self.choose(around.env, sandbox, pods) else {
            self.refuse(now, pods);
            return false;
        };
        let [cpu, memory] = waste.map(|share| (100.0 * share).round());
        let why = format!("for {}, wasting least: {cpu}% of CPU and {memory}% of memory", counted(pods, "pending pod"));
        self.grow(around, group, nodes, &why);
        true
    }

    /// The cloud's part: it starts a group at its desired size, and replaces what it loses below its minimum.
    pub(super) fn fill_groups(&mut self, around: &mut Surroundings<'_>) {
        for index in 0..self.groups.len() {
            let group = &mut self.groups[index];
            let size = if std::mem::replace(&mut group.started, true) { group.spec.min } else { group.spec.desired };
            if size > 0 && group.backoff.is_none_or(|backoff| backoff.end() <= around.env.now()) {
                let missing = size.saturating_sub(self.sizes()[index]);
                self.grow(around, index, missing as usize, "to reach its desired size");
            }
        }
    }

    pub(super) fn abandon_late_machines(&mut self, around: &mut Surroundings<'_>) {
        let now = around.env.now();
        let is_late = |member: &Member| member.booting_since.is_some_and(|since| later(since, PROVISION_TIME) <= now);
        let late: Vec<_> = self.members.extract_if(.., |_, member| is_late(member)).collect();
        for (provider_id, member) in late {
            around.ask_cloud(&CloudRequest::Terminate { provider_id });
            if let Some(group) = member.group {
                self.back_off(around.env, group, "a node took more than 15m to be Ready");
            }
        }
    }

    /// The expanders `priority` and `least-waste`, in that order, and then chance.
    fn choose(&self, env: &mut Env, sandbox: &mut Sandbox<'_>, pods: &[Candidate]) -> Option<Expansion> {
        let (sizes, now) = (self.sizes(), env.now());
        let priorities: BTreeSet<i32> = self.groups.iter().map(|group| group.spec.priority).collect();
        priorities.into_iter().rev().find_map(|priority| {
            let open = self.groups.iter().enumerate().filter(|(_, group)| {
                group.spec.priority == priority && group.backoff.is_none_or(|backoff| backoff.end() <= now)
            });
            let options = open.filter_map(|(index, group)| {
                let room = group.spec.max.saturating_sub(sizes[index]).min(self.room_in_pool(&env.store, &group.spec));
                estimate(sandbox, index, &group.spec.template, pods, room.min(MOST_NODES_AT_ONCE) as usize)
            });
            let mut options: Vec<Expansion> = options.collect();
            env.random.shuffle(&mut options);
            options.into_iter().min_by(|a, b| (a.waste[0] + a.waste[1]).total_cmp(&(b.waste[0] + b.waste[1])))
        })
    }

    /// How many more of the group's nodes its NodePool's limits allow.
    fn room_in_pool(&self, store: &Store, group: &NodeGroup) -> u32 {
        let Some(pool) = pool_behind(store, group) else { return u32::MAX };
        let rooms = pool.limits.iter().filter_map(|(resource, limit)| {
            let amount = |node: &Node| if **resource == *keys::NODES { 1 } else { node.capacity.get(resource) };
            let nodes = self.members.values().filter_map(|member| {
                member.group.map(|group| &self.groups[group].spec.template).or(member.node.as_deref())
            });
            let used: i64 = nodes.filter(|node| pool_of(node) == Some(&pool.meta.name)).map(amount).sum();
            (limit - used).max(0).checked_div(amount(&group.template))
        });
        rooms.min().and_then(|room| room.try_into().ok()).unwrap_or(u32::MAX)
    }

    fn grow(&mut self, around: &mut Surroundings<'_>, index: usize, nodes: usize, why: &str) {
        let now = around.env.now();
        let (mut launched, mut failure) = (0, None);
        while launched < nodes && failure.is_none() {
            let request = launch_request(around.env, &self.groups[index].spec);
            match around.ask_cloud(&request) {
                CloudReply::Launched(instance) => {
                    let member = Member { group: Some(index), booting_since: Some(now), ..Member::default() };
                    self.members.insert(instance.provider_id, member);
                    launched += 1;
                }
                CloudReply::Failed(CloudError::InsufficientCapacity(_)) => failure = Some("it is sold out"),
                _ => failure = Some("a launch failed"),
            }
        }
        if launched > 0 {
            let group = &self.groups[index];
            let message = format!("{} of type {}, {why}", counted(launched, "node"), group.spec.instance_type());
            self.say(now, "TriggeredScaleUp", group.target(), message);
            self.removals_resume = self.removals_resume.max(later(now, PAUSE_AFTER_ADDING));
            self.scan_at(around.env, later(now, PROVISION_TIME));
        }
        if let Some(cause) = failure {
            self.back_off(around.env, index, cause);
        }
    }

    fn back_off(&mut self, env: &mut Env, index: usize, cause: &str) {
        let (now, group) = (env.now(), &mut self.groups[index]);
        let length = match group.backoff {
            Some(last) if now < last.end() => return,
            Some(last) if now < later(last.failed, BACKOFF_RESET) => (last.length * 2).min(LONGEST_BACKOFF),
            _ => FIRST_BACKOFF,
        };
        group.backoff = Some(Backoff { failed: now, length });
        let subject = group.target();
        self.say(now, "FailedToScaleUpGroup", subject, format!("backed off for {}: {cause}", format_duration(length)));
        self.scan_at(env, later(now, length));
    }

    fn refuse(&mut self, now: Timestamp, pods: &[Candidate]) {
        for Candidate { pod, .. } in pods {
            if self.refused.insert(pod.meta.key()) {
                let why = "every node group is unfit for it, at its maximum or backed off";
                self.say(now, "FailedScheduling", target(Kind::Pod, &pod.meta), why.into());
            }
        }
    }
}

impl Surroundings<'_> {
    fn ask_cloud(&mut self, request: &CloudRequest) -> CloudReply {
        let reply = self.cloud.answer(self.env.now(), request);
        self.ledger.after_request(self.env.now(), request, &reply);
        reply
    }
}

fn are_new(pods: &[Candidate], now: Timestamp) -> bool {
    let is_within = |pod: &Candidate, buffer| pod.pod.meta.created.is_some_and(|created| now < later(created, buffer));
    let mut with_gpus = pods.iter().filter(|own| own.pod.shape.requests.gpus() > 0).peekable();
    pods.iter().all(|pod| is_within(pod, POD_BUFFER))
        || (with_gpus.peek().is_some() && with_gpus.all(|pod| is_within(pod, GPU_POD_BUFFER)))
}

/// The `binpacking` estimator: first fit, largest first, on at most `room` new nodes.
fn estimate(
    sandbox: &mut Sandbox<'_>,
    group: usize,
    template: &Node,
    pods: &[Candidate],
    room: usize,
) -> Option<Expansion> {
    let size = &template.allocatable;
    let mut pods: Vec<&Candidate> = pods.iter().filter(|own| own.pod.shape.requests.fits_in(size)).collect();
    if room == 0 || pods.is_empty() {
        return None;
    }
    let mark = sandbox.mark();
    let mut hosts = vec![sandbox.add_node(template)];
    let mut verdicts = FxHashMap::default();
    pods.retain(|pod| {
        let mut fits = || sandbox.first_fit(pod, hosts.iter().copied()).is_some();
        if pod.is_typical() { *verdicts.entry(pod.profile).or_insert_with(fits) } else { fits() }
    });
    pods.sort_by_cached_key(|own| {
        let requests = &own.pod.shape.requests;
        let share = requests.cpu() as f64 / size.cpu() as f64 + requests.memory() as f64 / size.memory() as f64;
        // The bits of a float that is not negative sort as it does.
        (Reverse(share.to_bits()), own.profile)
    });
    for replicas in pods.chunk_by(|a, b| a.profile == b.profile) {
        // A node that turned one replica away turns the next away too.
        let mut first = 0;
        for pod in replicas {
            let mut host = sandbox.first_fit(pod, hosts[first..].iter().copied());
            if host.is_none() && hosts.len() < room && !sandbox.guests(hosts[hosts.len() - 1]).is_empty() {
                hosts.push(sandbox.add_node(template));
                host = sandbox.first_fit(pod, hosts.last().copied().into_iter());
            }
            let Some(host) = host else { break };
            first += hosts[first..].iter().take_while(|own| **own != host).count();
            sandbox.place(pod, host);
        }
    }
    let nodes = hosts.iter().filter(|host| !sandbox.guests(**host).is_empty()).count();
    let placed = || hosts.iter().flat_map(|host| sandbox.guests(*host));
    let waste = [keys::CPU, keys::MEMORY].map(|resource| {
        let requested: f64 = placed().map(|own| own.pod.shape.requests.get(resource) as f64).sum();
        1.0 - requested / (nodes as f64 * template.capacity.get(resource) as f64)
    });
    let expansion = Expansion { group, nodes, pods: placed().count(), waste };
    sandbox.undo(mark);
    (nodes > 0).then_some(expansion)
}

/// Asks for exactly the group's offering, with the registration delay that Tenon's nodes have.
fn launch_request(env: &mut Env, group: &NodeGroup) -> CloudRequest {
    let name = env.generate_pod_name(&"".into(), &group.name);
    let pool = pool_behind(&env.store, group);
    let class = pool.map(|pool| pool.template.spec.class.clone()).unwrap_or_default();
    let mut labels = Labels::from_iter([(NodeGroup::LABEL, group.name.clone())]);
    if let Some(pool) = pool {
        labels.insert(keys::NODE_POOL, pool.meta.name.clone());
        labels.insert(class.label_key(), class.name.clone());
    }
    let offering = group.offering.labels.iter().map(|(key, value)| (&**key, &**value));
    let pinned = offering.chain([(keys::INSTANCE_TYPE, group.instance_type())]);
    let requirements = pinned.map(|(key, value)| Requirement::new(key, Operator::In, [value])).collect();
    let claim = NodeClaim {
        meta: Meta { uid: env.store.new_uid(), labels, ..Meta::named("", name) },
        spec: ClaimSpec { class, requirements, ..ClaimSpec::default() },
        ..NodeClaim::default()
    };
    let named = &claim.spec.class.name;
    let class = env.store.list(Kind::NodeClass).into_iter().find_map(|object| match object {
        Object::NodeClass(class) if named.is_empty() || *named == class.meta.name => Some(class),
        _ => None,
    });
    CloudRequest::Launch { claim: Arc::new(claim), class: class.unwrap_or_else(|| Arc::new(NodeClass::default())) }
}

fn pool_behind<'a>(store: &'a Store, group: &NodeGroup) -> Option<&'a NodePool> {
    match store.get(Kind::NodePool, &ObjectKey::cluster_scoped(pool_of(&group.template)?))? {
        Object::NodePool(pool) => Some(pool),
        _ => None,
    }
}
