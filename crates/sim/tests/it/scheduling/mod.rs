//! The scheduling rules, as manifests. Every plan made here must also pass the independent checker.
//!
//! The catalog has `small`, `medium` and `large`, with 2, 4 and 8 CPUs, in the zones `a`, `b` and `c`.

mod causes;
mod labels;
mod nodes;
mod pools;
mod topology;
mod volumes;

use std::collections::BTreeMap;
use std::sync::Arc;

use tenon_api::Manifests;
use tenon_model::keys::{HOSTNAME, ZONE};
use tenon_model::*;
use tenon_planner::{Effort, Options, Plan, Problem};

use crate::fixtures;

const CLASS: &str = "nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}";

/// `body` is the rest of a YAML mapping in flow style, as are the other fragments below.
fn object(api_version: &str, kind: &str, body: &str) -> String {
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, {body}}}\n")
}

fn pool_with(name: &str, spec: &str, labels: &str, template: &str) -> String {
    let template = format!("template: {{metadata: {{labels: {{{labels}}}}}, spec: {{{CLASS}, {template}}}}}");
    object("karpenter.sh/v1", "NodePool", &format!("metadata: {{name: {name}}}, spec: {{{template}, {spec}}}"))
}

fn pool(requirements: &str) -> String {
    pool_with("general", "", "", &format!("requirements: [{requirements}]"))
}

/// Turns `zone In a b` into a requirement.
fn req(text: &str) -> String {
    let words: Vec<&str> = text.split(' ').collect();
    let key = match words[0] {
        "zone" => ZONE,
        "type" => keys::INSTANCE_TYPE,
        key => key,
    };
    format!("{{key: {key}, operator: {}, values: {:?}}}", words[1], &words[2..])
}

fn pod_spec(cpu: &str, spec: &str) -> String {
    let container = format!("containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}], ");
    format!("spec: {{{}{spec}}}", if spec.contains("containers:") { "" } else { &container })
}

fn workload(kind: &str, name: &str, cpu: &str, own: &str, spec: &str) -> String {
    let template = format!("template: {{metadata: {{labels: {{app: {name}}}}}, {}}}", pod_spec(cpu, spec));
    let selector = format!("selector: {{matchLabels: {{app: {name}}}}}");
    object("apps/v1", kind, &format!("metadata: {{name: {name}}}, spec: {{{selector}, {template}, {own}}}"))
}

/// A Deployment whose pods are labelled `app=NAME`.
fn app(name: &str, replicas: u32, cpu: &str, spec: &str) -> String {
    workload("Deployment", name, cpu, &format!("replicas: {replicas}"), spec)
}

fn daemon(name: &str, cpu: &str, spec: &str) -> String {
    workload("DaemonSet", name, cpu, "", spec)
}

fn pod(metadata: &str, cpu: &str, spec: &str) -> String {
    object("v1", "Pod", &format!("metadata: {{{metadata}}}, {}", pod_spec(cpu, spec)))
}

/// A pod of the app, with one CPU.
fn running(app: &str, node: &str, spec: &str) -> String {
    pod(&format!("name: {app}-on-{node}, labels: {{app: {app}}}"), "1", &format!("nodeName: {node}, {spec}"))
}

fn node_with(name: &str, zone: &str, cpus: u32, labels: &str, spec: &str) -> String {
    let room = format!("{{cpu: {cpus}, memory: 64Gi, pods: 110}}");
    let status = format!("capacity: {room}, allocatable: {room}, conditions: [{{type: Ready, status: 'True'}}]");
    let metadata = format!("name: {name}, labels: {{{HOSTNAME}: {name}, {ZONE}: {zone}, {labels}}}");
    object("v1", "Node", &format!("metadata: {{{metadata}}}, spec: {{{spec}}}, status: {{{status}}}"))
}

fn node(name: &str, zone: &str, cpus: u32) -> String {
    node_with(name, zone, cpus, "", "")
}

/// Required node affinity, with one requirement in each term.
fn requires(terms: &[&str]) -> String {
    format!("affinity: {{nodeAffinity: {{{}}}}}", required_terms(terms))
}

fn required_terms(terms: &[&str]) -> String {
    let terms: Vec<String> = terms.iter().map(|term| format!("{{matchExpressions: [{}]}}", req(term))).collect();
    format!("requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{}]}}", terms.join(", "))
}

/// A required constraint on the pods of `web`, unless `rest` says otherwise.
fn spread(key: &str, rest: &str) -> String {
    let defaults = ["maxSkew: 1", "whenUnsatisfiable: DoNotSchedule", "labelSelector: {matchLabels: {app: web}}"];
    let unset = defaults.into_iter().filter(|field| !rest.contains(field.split(':').next().unwrap()));
    format!("topologySpreadConstraints: [{{topologyKey: {key}, {}, {rest}}}]", unset.collect::<Vec<_>>().join(", "))
}

/// `kind` is `podAffinity` or `podAntiAffinity`.
fn affinity(kind: &str, key: &str, app: &str, rest: &str) -> String {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}, {rest}}}");
    format!("affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
}

fn host_port(port: &str) -> String {
    format!("containers: [{{name: main, ports: [{{containerPort: 80, {port}}}]}}]")
}

/// The usual catalog with one type changed.
fn catalog_where(name: &str, change: impl Fn(&mut InstanceType)) -> Arc<Catalog> {
    let mut types: Vec<InstanceType> = fixtures::catalog().types().iter().map(|own| (**own).clone()).collect();
    types.iter_mut().filter(|own| *own.name == *name).for_each(change);
    Arc::new(Catalog::new(types))
}

/// One `medium` in zone `a` is reserved.
fn catalog_with_reservation() -> Arc<Catalog> {
    catalog_where("medium", |medium| {
        let reservation = Some(Reservation { id: "r-1".into(), capacity: 1 });
        medium.offerings.push(Offering { reservation, ..fixtures::offering("a", CapacityType::Reserved, 0.19) });
    })
}

#[track_caller]
fn plan(manifests: &[String]) -> Outcome {
    plan_with(manifests, fixtures::catalog(), Options::default())
}

#[track_caller]
fn plan_with(manifests: &[String], catalog: Arc<Catalog>, options: Options) -> Outcome {
    let text = manifests.concat();
    let mut manifests = Manifests::parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let pending = manifests.pending_pods();
    let problem = Problem { cluster: manifests.cluster, catalog, pending, options, ..Problem::default() };
    let plan = tenon_planner::plan(&problem, Effort::Normal);
    assert_eq!(tenon_sim::check_plan(&problem, &plan), Ok(()), "{text}");
    Outcome(plan)
}

struct Outcome(Plan);

impl Outcome {
    /// The label's value on each new node, then the existing nodes that take pods, then a `!` for each pod left over.
    fn by(&self, key: &str) -> String {
        let mut words: Vec<&str> = self.0.nodes.iter().map(|node| node.labels.get(key).unwrap_or("-")).collect();
        words.sort_unstable();
        words.extend(self.0.existing.iter().map(|placed| placed.host.as_str()));
        words.extend(self.0.unschedulable.iter().flat_map(|group| &group.pods).map(|_| "!"));
        words.join(" ")
    }

    fn types(&self) -> String {
        self.by(keys::INSTANCE_TYPE)
    }

    fn pools(&self) -> String {
        self.by(keys::NODE_POOL)
    }

    /// How many pods the new nodes hold for each value of the label, such as `a=2 b=1`.
    fn pods_by(&self, key: &str) -> String {
        let mut counts = BTreeMap::<&str, usize>::new();
        for node in &self.0.nodes {
            *counts.entry(node.labels.get(key).unwrap_or("-")).or_default() += node.pods.len();
        }
        counts.iter().map(|(value, count)| format!("{value}={count}")).collect::<Vec<_>>().join(" ")
    }

    fn reason(&self) -> String {
        self.0.unschedulable.iter().map(|group| group.reason.to_string()).collect::<Vec<_>>().join("\n")
    }
}
