//! A kOps Cluster and its InstanceGroups, as NodePools and EC2NodeClasses.
//!
//! Each object is read as it is added, while errors can still point at its lines. An error is raised only if the
//! object turns out to be needed.

mod class;
mod cluster;
mod controls;
mod group;
mod kubelet;
mod left_out;
mod pool;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};
use tenon_api::{Decoder, Foreign, InputError, Value};
use tenon_model::Kind;

use crate::notes::Notes;
use crate::{Conversion, Options, Result};
use cluster::Cluster;
use group::Group;

const API_VERSION: &str = "kops.k8s.io/v1alpha2";

/// What kOps's manifests do not say. `Debug` shows none of it, as user data can hold secrets.
#[derive(Clone, Default)]
pub struct KopsOptions {
    /// By group. It wins over `stored_user_data`.
    pub user_data: BTreeMap<String, String>,
    /// From a state store, by cluster and group.
    pub stored_user_data: BTreeMap<(String, String), String>,
    /// Also convert node groups that are autoscaling groups.
    pub all_groups: bool,
    /// For groups whose annotations name none.
    pub root_device: Option<String>,
}

impl std::fmt::Debug for KopsOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KopsOptions").finish_non_exhaustive()
    }
}

#[derive(Default)]
pub(crate) struct Kops {
    cluster: Option<Cluster>,
    groups: BTreeMap<String, Entry>,
    /// The groups that completed a class of the input, and so need no objects of their own.
    lent: BTreeSet<String>,
}

struct Entry {
    is_managed: bool,
    is_for_nodes: bool,
    group: Result<Group>,
}

/// One group with all that bears on it.
#[derive(Clone, Copy)]
struct Source<'a> {
    cluster: &'a Cluster,
    group: &'a Group,
    options: &'a Options,
}

impl Kops {
    /// Says whether it took the object. Of two with one name, the later counts.
    pub fn add(&mut self, Foreign { api_version, kind, object }: Foreign<'_>) -> Result<bool> {
        if !matches!(api_version.split_once('/'), Some(("kops.k8s.io" | "kops", _))) {
            return Ok(false);
        }
        match kind {
            "Cluster" | "InstanceGroup" => {}
            "Host" | "Keyset" | "SSHCredential" => return Ok(false),
            _ => return Err(object.get("kind").invalid("not a kind of kOps's", "write Cluster or InstanceGroup")),
        }
        if !api_version.ends_with("/v1alpha2") {
            let remedy = format!("use {API_VERSION}, which `kops get all -o yaml` prints");
            return Err(object.get("apiVersion").invalid("not a version that Tenon reads", remedy));
        }
        let name = object.at("metadata.name").required(Value::nonempty)?;
        if kind == "Cluster" {
            if self.cluster.as_ref().is_some_and(|other| other.name != name) {
                return Err(object.at("metadata.name").invalid("a second Cluster", "convert one cluster at a time"));
            }
            self.cluster = Some(Cluster::read(name, object)?);
            return Ok(true);
        }
        let managers = [("Karpenter", true), ("CloudGroup", false)];
        let is_managed = object.at("spec.manager").choice(&managers)?.unwrap_or(false);
        let is_for_nodes = object.at("spec.role").text()?.is_some_and(|role| role.eq_ignore_ascii_case("Node"));
        if is_managed && !is_for_nodes {
            let remedy = "write role: Node, or remove manager: Karpenter";
            return Err(object.at("spec.role").invalid("only worker nodes can be autoscaled", remedy));
        }
        let group = match Group::read(name, is_managed, object) {
            Err(error) if is_managed => return Err(error),
            group => group,
        };
        self.groups.insert(name.into(), Entry { is_managed, is_for_nodes, group });
        Ok(true)
    }

    /// The spec of a class that launches what kOps's launch template `GROUP.CLUSTER` does, if that group is here.
    pub fn class_spec(&mut self, launch_template: &str, options: &Options, notes: &mut Notes) -> Option<Result<Json>> {
        let cluster = self.cluster.as_ref()?;
        let name = launch_template.strip_suffix(&cluster.name)?.strip_suffix('.')?;
        let group = self.groups.get(name)?.group.as_ref().map_err(Clone::clone);
        self.lent.insert(name.into());
        let note =
            "give user data from kOps 1.34 or later, whose nodes register with the taint karpenter.sh/unregistered";
        notes.add_for_cluster(&subject(name), note);
        let spec = group.and_then(|group| class::spec(Source { cluster, group, options }, notes));
        Some(spec.map_err(|error| error.about(subject(name))))
    }

    /// Adds a class and a pool for each group. A pool of the group's name that is there already only gets its controls.
    pub fn finish(self, options: &Options, conversion: &mut Conversion) -> Result<()> {
        if let Some(name) = options.kops.user_data.keys().find(|name| !self.groups.contains_key(*name)) {
            let problem = format!("there is user data for {name:?}, but no InstanceGroup of that name");
            return Err(InputError::new(problem, "correct the name, or add the group with -f"));
        }
        let mut notes = Notes::default();
        notes.for_planning = options.for_planning;
        for (name, entry) in self.groups.iter().filter(|(_, entry)| entry.is_for_nodes) {
            let subject = subject(name);
            let is_enabled = self.cluster.as_ref().is_none_or(|cluster| cluster.has_karpenter);
            if options.kops.all_groups || self.lent.contains(name) || (entry.is_managed && is_enabled) {
                self.convert(entry, options, &mut conversion.objects, &mut notes).map_err(|e| e.about(&subject))?;
            } else {
                let lacking = if entry.is_managed {
                    "the Cluster lacks karpenter.enabled: true"
                } else {
                    "it lacks manager: Karpenter"
                };
                notes.add(&subject, format!("skipped, as {lacking}; set that, or use `tenon convert --all-groups`"));
            }
        }
        conversion.warnings.extend(notes.into_warnings());
        Ok(())
    }

    fn convert(&self, entry: &Entry, options: &Options, objects: &mut Vec<Json>, notes: &mut Notes) -> Result<()> {
        let group = entry.group.as_ref().map_err(Clone::clone)?;
        let cluster = self.cluster.as_ref().ok_or_else(|| {
            InputError::new("its Cluster is missing", "add the Cluster, which `kops get cluster -o yaml` prints")
        })?;
        if let Some(other) = group.cluster.as_ref().filter(|other| **other != cluster.name) {
            let problem = format!("it belongs to the cluster {other:?}, not to {:?}", cluster.name);
            return Err(InputError::new(problem, "convert one cluster at a time"));
        }
        cluster.problems.iter().for_each(|note| notes.add_for_cluster("the Cluster", *note));
        let (source, subject) = (Source { cluster, group, options }, subject(&group.name));
        let is = |kind: &str, object: &Json| object["kind"] == kind && object["metadata"]["name"] == group.name;
        if let Some(pool) = objects.iter_mut().find(|object| is("NodePool", object)) {
            notes.add(&subject, "the input has a pool of this name, which takes only the group's disruption controls");
            controls::apply(source, &mut pool["spec"], notes)?;
            return Decoder::check(Kind::NodePool, pool);
        }
        if self.lent.contains(&group.name) {
            notes.add(&subject, "no pool has the group's name, so its disruption controls apply to none");
            return Ok(());
        }
        if objects.iter().any(|object| is("EC2NodeClass", object)) {
            return Err(InputError::new("the input has a class of this name", "leave out the class or the group"));
        }
        // No labels: kOps prunes what carries those of its addon, and the nodes with it.
        let object = |api_version: &str, kind: &str, spec: Json| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": group.name}, "spec": spec});
        let class = object("karpenter.k8s.aws/v1", "EC2NodeClass", class::spec(source, notes)?);
        let pool = object("karpenter.sh/v1", "NodePool", pool::spec(source, notes)?);
        Decoder::check(Kind::NodeClass, &class)?;
        Decoder::check(Kind::NodePool, &pool)?;
        objects.extend([class, pool]);
        Ok(())
    }
}

impl Source<'_> {
    fn subject(self) -> String {
        subject(&self.group.name)
    }
}

fn subject(group: &str) -> String {
    format!("InstanceGroup {}", group.escape_debug())
}

type Texts = BTreeMap<String, String>;

fn text(value: Value<'_>) -> Result<Option<String>> {
    Ok(value.nonempty()?.map(str::to_owned))
}

fn text_list(list: Value<'_>) -> Result<Vec<String>> {
    list.list(|item| item.required(text))
}

fn text_map(map: Value<'_>) -> Result<Texts> {
    map.entries()?.map(|(key, value)| Ok((key.to_owned(), text(value)?.unwrap_or_default()))).collect()
}

/// Less the fields that are null or an empty collection.
fn compact(mut object: Json) -> Json {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    }
    object
}
