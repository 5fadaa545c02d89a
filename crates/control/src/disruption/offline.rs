//! What disruption would do next in a cluster that is only described.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tenon_model::{
    ClaimStatus, Condition, ConditionStatus, Conditions, Kind, Meta, Name, Node, NodeClaim, Object, Pod, Snapshot,
    Timestamp, keys,
};
use tenon_planner::{Effort, Move, Overlays, Plan, Problem, Seat};

use super::blocker::Blocker;
use super::command::is_tainted;
use super::survey::{Member, Roll, Survey, take_one};
use super::wear::Wear;
use super::{DisruptionReason, Reason, tuning};
use crate::cluster::Cluster;
use crate::conditions::READY;
use crate::lifecycle::{INITIALIZED, LAUNCHED, REGISTERED};
use crate::placement::Host;
use crate::pool::static_node;
use crate::{Control, Gates, Settings};

/// A move that Tenon would make.
#[derive(Clone, Debug)]
pub struct Removal {
    pub reason: DisruptionReason,
    pub planned: Move,
}

/// What would become of a node.
#[derive(Clone, Debug)]
pub enum Prospect {
    Goes(Removal),
    /// Why, as a clause.
    Stays(String),
}

/// The moves that Tenon would start now: one round, within the budgets.
pub struct Outlook {
    control: Control,
    problem: Problem,
    removals: Vec<Removal>,
}

impl Outlook {
    /// `plan` is for the problem's pending pods. Nodes that it puts pods on stay.
    pub fn new(problem: &Problem, plan: &Plan, spot_to_spot: bool, now: Timestamp) -> Self {
        let mut problem = Problem { pending: Vec::new(), ..problem.clone() };
        complete(&mut problem.cluster, now);
        let unlisted = tenon_planner::unlisted_daemon_sets(&problem.cluster);
        problem.cluster.daemon_sets.extend(unlisted);
        let gates = Gates { spot_to_spot_consolidation: spot_to_spot, static_capacity: true, ..Gates::default() };
        let mut control = Control::described(&problem.cluster, Settings { gates, ..Settings::new("", "") }, now);
        for placement in &plan.existing {
            let node = placement.host.node.as_ref().and_then(|node| control.cluster.node(node));
            let Some(host) = node.map(|node| control.host_of(node)) else { continue };
            for pod in &placement.pods {
                control.seating.put(pod);
                control.seating.seat(&pod.meta.key(), &host, now);
                match &host {
                    Host::Claim(claim) => problem.seats.push(Seat { pod: pod.clone(), claim: claim.clone() }),
                    Host::Node(node) => {
                        problem.cluster.pods.push(Arc::new(Pod { node: Some(node.clone()), ..(**pod).clone() }));
                    }
                }
            }
        }
        Self::decided(control, problem)
    }

    /// For a problem that the controllers have described, in which nothing is left out and no pod is pending.
    pub(super) fn of_running(problem: Problem, own: &Settings, wear: Wear, now: Timestamp) -> Self {
        let settings =
            Settings { gates: own.gates, default_spread: own.default_spread.clone(), ..Settings::new("", "") };
        let mut control = Control::described(&problem.cluster, settings, now);
        control.disruptor.wear = wear;
        Self::decided(control, problem)
    }

    /// The moves, and the wear on the workloads once those are made.
    pub(super) fn conclude(self) -> (Vec<Removal>, Wear) {
        let (cluster, mut wear) = (self.control.cluster, self.control.disruptor.wear);
        let moves = self.removals.iter().filter(|removal| removal.reason == Reason::Underutilized);
        let nodes = moves.flat_map(|removal| &removal.planned.removed).filter_map(|host| host.node.as_deref());
        let evicted = nodes.flat_map(|node| cluster.pods_on(node)).filter(|pod| pod.is_reschedulable());
        wear.record(&Vec::from_iter(evicted.cloned()), &cluster);
        (self.removals, wear)
    }

    fn decided(mut control: Control, problem: Problem) -> Self {
        control.file_claims();
        control.foresee_refusals();
        let mut outlook = Self { control, problem, removals: Vec::new() };
        outlook.removals = outlook.decide();
        outlook
    }

    pub fn removals(&self) -> &[Removal] {
        &self.removals
    }

    /// When the first of the things that hold nodes back ends by itself.
    pub(super) fn next_change(&self) -> Option<Timestamp> {
        let survey = Survey::new(&self.control);
        Reason::ALL.into_iter().filter_map(|reason| survey.roll(reason).next_change()).min()
    }

    /// Sentences about annotations that cannot be read.
    pub fn warnings(&self) -> Vec<String> {
        let pools = self.problem.cluster.pools.iter();
        pools
            .flat_map(|pool| tuning::complaints(pool).map(|why| format!("in NodePool {}, {why}", pool.meta.name)))
            .collect()
    }

    /// The nodes of NodePools that something other than prices and room holds back, each with what that is.
    pub fn blocked(&self) -> Vec<(Name, String)> {
        let survey = self.survey_after_removals();
        let members = self.problem.cluster.claims.iter().filter_map(|claim| survey.member(&claim.meta.name).ok());
        let staying = members.filter(|member| !survey.spoken_for.contains(&member.claim.meta.name));
        let first = Survey::new(&self.control);
        // Working out an allowance reads the whole pool.
        let mut overdrafts = BTreeMap::new();
        let blocked = staying.filter_map(|member| {
            let blocker = |reason| {
                first.blocker(member, reason).or_else(|| {
                    let known = overdrafts.entry((member.pool.meta.name.clone(), reason));
                    known.or_insert_with(|| first.allowance(member.pool, reason).err()).clone()
                })
            };
            // Every reason must be blocked, and the most pressing is reported.
            let blockers = self.reasons(member).map(blocker).collect::<Option<Vec<_>>>()?;
            Some((member.node.meta.name.clone(), blockers.first()?.to_string()))
        });
        blocked.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// `None` if there is no Node or NodeClaim of that name.
    pub fn prospect(&self, name: &str) -> Option<Prospect> {
        let cluster = &self.control.cluster;
        let claim = match cluster.node(&name.into()) {
            Some(node) => cluster.claim_of(node),
            None => Some(cluster.claim(&name.into())?),
        };
        let survey = Survey::new(&self.control);
        let member = match claim.ok_or(Blocker::NoPool).and_then(|claim| survey.member(&claim.meta.name)) {
            Ok(member) => member,
            Err(blocker) => return Some(Prospect::Stays(blocker.to_string())),
        };
        Some(match self.removals.iter().find(|removal| removal.planned.removed.contains(&member.name())) {
            Some(removal) => Prospect::Goes(removal.clone()),
            None => Prospect::Stays(self.why_kept(&survey, member)),
        })
    }

    /// The reasons for which the node could go, the most pressing first.
    fn reasons(&self, member: Member) -> impl Iterator<Item = Reason> {
        let drifted = self.control.disruptor.drifted.contains(&member.claim.meta.name).then_some(Reason::Drifted);
        let is_empty = self.control.is_empty(member.claim, member.node);
        drifted.into_iter().chain([if is_empty { Reason::Empty } else { Reason::Underutilized }])
    }

    fn why_kept<'a>(&self, survey: &Survey<'a>, member: Member<'a>) -> String {
        let reason = self.reasons(member).next().unwrap_or(Reason::Underutilized);
        let preface = if reason == Reason::Drifted { "it has drifted, but " } else { "" };
        if let Some(blocker) = survey.blocker(member, reason).or_else(|| survey.allowance(member.pool, reason).err()) {
            return format!("{preface}{blocker}");
        }
        let roll =
            Roll { eligible: vec![member], allowances: [(member.pool.meta.name.clone(), 1)].into(), ..Roll::default() };
        let review = survey.review(self.problem.clone(), reason, &roll);
        let kept = match reason {
            Reason::Drifted if member.pool.replicas.is_none() => {
                tenon_planner::replace(&review, Effort::Normal).pop().and_then(|(_, outcome)| outcome.err())
            }
            Reason::Underutilized => tenon_planner::why_kept(&review, &member.node.meta.name).err(),
            _ => None,
        };
        let takes_pods =
            |removal: &Removal| removal.planned.existing.iter().any(|placement| placement.host == member.name());
        let why = match (kept, self.survey_after_removals().allowance(member.pool, reason)) {
            (Some(kept), _) => kept.to_string(),
            _ if self.removals.iter().any(takes_pods) => "it is to take the pods of other nodes that go".into(),
            (None, Err(blocker)) => format!("other nodes go first: {blocker}"),
            (None, Ok(_)) => "it could go, and will be looked at again once the moves that save more are done".into(),
        };
        format!("{preface}{why}")
    }

    fn survey_after_removals(&self) -> Survey<'_> {
        let mut survey = Survey::new(&self.control);
        let removed = self.removals.iter().flat_map(|removal| &removal.planned.removed);
        survey.spoken_for.extend(removed.filter_map(|host| host.claim.clone()));
        survey
    }

    fn decide(&self) -> Vec<Removal> {
        let mut survey = Survey::new(&self.control);
        let removal = |reason| move |planned| Removal { reason, planned };
        let empty = survey.choose_empty().eligible;
        let mut removals: Vec<Removal> =
            empty.iter().map(|member| self.plain_move(member)).map(removal(Reason::Empty)).collect();

        let mut roll = survey.roll(Reason::Drifted);
        let fixed: Vec<Member> = roll.eligible.extract_if(.., |member| member.pool.replicas.is_some()).collect();
        let fixed = fixed.iter().filter(|member| take_one(&mut roll.allowances, member)).filter_map(|member| {
            Some(Move { nodes: vec![static_node(member.pool, &self.problem.catalog)?], ..self.plain_move(member) })
        });
        let mut drifted: Vec<Move> = fixed.collect();
        let replaced =
            tenon_planner::replace(&survey.review(self.problem.clone(), Reason::Drifted, &roll), Effort::Normal);
        drifted.extend(replaced.into_iter().filter_map(|(_, outcome)| outcome.ok()));
        let removed = drifted.iter().flat_map(|planned| &planned.removed);
        survey.spoken_for.extend(removed.filter_map(|host| host.claim.clone()));
        let filled: BTreeSet<&str> =
            drifted.iter().flat_map(|planned| &planned.existing).map(|own| own.host.as_str()).collect();

        let mut roll = survey.roll(Reason::Underutilized);
        roll.eligible.retain(|member| !filled.contains(&*member.node.meta.name));
        let mut review = survey.review(self.problem.clone(), Reason::Underutilized, &roll);
        review.closed.extend(filled.into_iter().map(Name::from));
        removals.extend(drifted.into_iter().map(removal(Reason::Drifted)));
        removals.extend(
            tenon_planner::consolidate(&review, Effort::Normal).into_iter().map(removal(Reason::Underutilized)),
        );
        removals
    }

    /// Removes the node without planning for its pods.
    fn plain_move(&self, member: &Member) -> Move {
        let Problem { cluster, catalog, .. } = &self.problem;
        let price =
            Overlays::new(&cluster.overlays, &cluster.pools, catalog).price_of(catalog, &member.node.meta.labels);
        let pods = self.control.cluster.pods_on(&member.node.meta.name).filter(|pod| pod.is_reschedulable());
        Move {
            removed: vec![member.name()],
            removed_price: price.unwrap_or_default(),
            evictions: pods.count(),
            ..Move::default()
        }
    }
}

impl Control {
    /// Controllers that know these objects and do not run. They serve every provider, and have no catalog of their own.
    fn described(cluster: &Snapshot, settings: Settings, now: Timestamp) -> Self {
        let mut control = Self { now, ..Self::new(settings) };
        control.cluster = Cluster::new(Kind::ALL);
        for mut object in cluster.objects() {
            match &mut object {
                Object::NodePool(pool) => Arc::make_mut(pool).template.spec.class = Default::default(),
                Object::NodeClaim(claim) => Arc::make_mut(claim).spec.class = Default::default(),
                _ => {}
            }
            control.cluster.store.observe(object).iter().for_each(|delta| control.cluster.index(delta));
        }
        control
    }

    fn file_claims(&mut self) {
        let claims: Vec<Arc<NodeClaim>> = self.cluster.all().cloned().collect();
        for claim in claims {
            let Some((pool, node)) = self.cluster.pool_of(&claim).zip(self.cluster.node_of(&claim)) else { continue };
            let is_empty = self.is_empty(&claim, node);
            if self.is_drifted(&claim, pool) {
                self.disruptor.drifted.insert(claim.meta.name.clone());
            }
            self.disruptor.empty.extend(is_empty.then(|| (claim.meta.name.clone(), self.now)));
        }
    }
}

pub(super) fn holding(kinds: &[&str]) -> impl Iterator<Item = Condition> {
    kinds.iter().map(|kind| Condition {
        kind: (*kind).into(),
        status: ConditionStatus::True,
        reason: (*kind).into(),
        message: Name::default(),
        since: None,
        observed_generation: 0,
    })
}

/// Manifests leave out what a cluster would fill in. A pool's node is taken to be Ready and to have an initialized claim.
fn complete(cluster: &mut Snapshot, now: Timestamp) {
    for node in &mut cluster.nodes {
        let Some(pool) =
            cluster.pools.iter().find(|pool| node.meta.labels.get_name(keys::NODE_POOL) == Some(&pool.meta.name))
        else {
            continue;
        };
        let node: &mut Node = Arc::make_mut(node);
        if node.conditions.get(READY).is_none() {
            node.conditions.0.extend(holding(&[READY]));
        }
        if is_tainted(node) {
            node.meta.deleted.get_or_insert(now);
        }
        let id = node.provider_id.get_or_insert_with(|| format!("described://{}", node.meta.name).into()).clone();
        let is_own = |claim: &&mut Arc<NodeClaim>| {
            claim.status.provider_id.as_ref() == Some(&id) || claim.status.node_name.as_ref() == Some(&node.meta.name)
        };
        let stages = || holding(&[LAUNCHED, REGISTERED, INITIALIZED]);
        if let Some(claim) = cluster.claims.iter_mut().find(is_own) {
            let status = &mut Arc::make_mut(claim).status;
            status.provider_id = Some(id);
            if status.conditions.get(INITIALIZED).is_none() {
                status.conditions.0.extend(stages());
            }
            continue;
        }
        let meta = Meta {
            labels: node.meta.labels.clone(),
            created: node.meta.created,
            ..Meta::named("", format!("node/{}", node.meta.name))
        };
        let status =
            ClaimStatus { provider_id: Some(id), conditions: Conditions(stages().collect()), ..ClaimStatus::default() };
        cluster.claims.push(Arc::new(NodeClaim {
            meta,
            spec: pool.template.spec.clone(),
            status,
            ..NodeClaim::default()
        }));
    }
}
