use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{Kind, Meta, Object, ObjectKey, Snapshot, Workload, WorkloadKind};

use super::admission::{Admission, Ticket};
use super::kinds::{self, Use};
use super::timeline::{self, Timeline};
use super::{Convert, Foreign, Manifests, replicas, some_of, storage};
use crate::catalog::is_bare_config;
use crate::decode::{Decoder, pod_count};
use crate::document::Value;
use crate::error::{InputError, Result};
use crate::{limits, scenario};

type Other<'o> = dyn FnMut(Foreign<'_>) -> Result<bool> + 'o;

/// Collects objects in any order. What depends on other objects waits for [`Reader::finish`].
pub(super) struct Reader<'o> {
    other: &'o mut Other<'o>,
    pub converter: Option<&'o mut dyn Convert>,
    pub decoder: Decoder,
    pub reads_scenario: bool,
    pub timeline: Timeline,
    admission: Admission,
    objects: IndexMap<(Kind, ObjectKey), (Object, Option<Ticket>), FxBuildHasher>,
    workloads: IndexMap<(WorkloadKind, ObjectKey), ReadWorkload, FxBuildHasher>,
    /// The `minReplicas` of each HorizontalPodAutoscaler, by its target.
    minimums: FxHashMap<(WorkloadKind, ObjectKey), u32>,
    pods: u64,
    generated_names: usize,
    /// The things that each warning is about.
    warnings: BTreeMap<&'static str, BTreeSet<String>>,
}

struct ReadWorkload {
    workload: Workload,
    ticket: Ticket,
    states_replicas: bool,
}

impl<'o> Reader<'o> {
    pub fn new(other: &'o mut Other<'o>) -> Self {
        Self {
            other,
            converter: None,
            decoder: Decoder::default(),
            reads_scenario: false,
            timeline: Timeline::default(),
            admission: Admission::default(),
            objects: IndexMap::default(),
            workloads: IndexMap::default(),
            minimums: FxHashMap::default(),
            pods: 0,
            generated_names: 0,
            warnings: BTreeMap::new(),
        }
    }

    /// `stray_in` is the file, if it was found in a folder and so may hold other things than manifests.
    pub fn add(&mut self, object: Value<'_>, list: Option<Value<'_>>, stray_in: Option<&Path>) -> Result<()> {
        // An empty map, or what Helm prints before a chart that it pulled from a registry.
        if object.entries().is_ok_and(|mut entries| entries.all(|(key, _)| matches!(key, "Pulled" | "Digest"))) {
            return Ok(());
        }
        if is_bare_config(object) {
            return self.add_foreign(Foreign { api_version: "", kind: "", object });
        }
        let of_list = |field| list.and_then(|list| list.get(field).text().ok().flatten());
        let implied_kind = of_list("kind").and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
        let Some(kind) = object.get("kind").nonempty().ok().flatten().or(implied_kind) else {
            if self.offer_to_converter(Foreign { api_version: "", kind: "", object })? {
                return Ok(());
            }
            let Some(file) = stray_in.filter(|_| !(object.is_map() && object.get("metadata").exists())) else {
                return Err(not_a_manifest(object));
            };
            self.warn("skipped files that hold no Kubernetes objects", file.display().to_string());
            return Ok(());
        };
        if kind == "List" || (kind.ends_with("List") && object.get("items").exists()) {
            return object.get("items").items()?.try_for_each(|item| self.add(item, Some(object), stray_in));
        }
        let api_version = object.get("apiVersion").text()?.or(of_list("apiVersion")).unwrap_or_default();
        // What an API server has stored may have fields newer than Tenon. NodePools are the exception: people start
        // theirs from a dump, and a field dropped from one is costly.
        self.decoder.validates = kind == "NodePool" || !object.at("metadata.uid").exists();
        self.add_object(Foreign { api_version, kind, object }).map_err(|error| error.about(subject(kind, object)))?;
        for slip in std::mem::take(&mut self.decoder.slips) {
            self.warn("ignored fields that Kubernetes does not have", format!("{} {slip}", subject(kind, object)));
        }
        Ok(())
    }

    fn add_object(&mut self, found: Foreign<'_>) -> Result<()> {
        let Foreign { api_version, kind, object } = found;
        if let Some((_, second)) = object.entries()?.filter(|(key, _)| *key == "kind").nth(1)
            && object.entries()?.filter(|(key, _)| *key == "metadata").count() > 1
        {
            return Err(second.bad_key("is given twice", "put a line with --- between objects"));
        }
        if self.offer_to_converter(found)? {
            return Ok(());
        }
        let Some(used_as) = kinds::use_of(api_version, kind) else { return self.add_foreign(found) };
        let hook = object.at("metadata.annotations").get("helm.sh/hook").text()?;
        if hook.is_some_and(|hooks| hooks.split(',').all(|hook| hook.trim().starts_with("test"))) {
            self.warn("skipped Helm tests, which an installation does not run", subject(kind, object));
            return Ok(());
        }
        match used_as {
            Use::Object(model_kind) => self.add_model_object(model_kind, found),
            Use::Workload(kind) => self.add_workload(kind, object),
            Use::Autoscaler => self.add_autoscaler(object),
            Use::LimitRange => self.admission.add_limit_range(&mut self.decoder, object),
            Use::PriorityClass => self.admission.add_priority_class(&mut self.decoder, object),
            Use::RuntimeClass => self.admission.add_runtime_class(&mut self.decoder, object),
        }
    }

    fn add_foreign(&mut self, found: Foreign<'_>) -> Result<()> {
        if self.reads_scenario && scenario::is_ours(found) {
            return self.add_scenario(found);
        }
        if (self.other)(found)? { Ok(()) } else { self.skip_foreign(found) }
    }

    pub fn skip_foreign(&mut self, Foreign { api_version, kind, object }: Foreign<'_>) -> Result<()> {
        if let Some(meant) = kinds::meant_by(api_version, kind) {
            return Err(object.get("kind").invalid("not a known kind", format!("did you mean {meant}?")));
        }
        let has_pods = object.at("spec.template.spec.containers").items().is_ok_and(|mut all| all.next().is_some());
        if has_pods {
            self.warn("did not count the pods of kinds that Tenon does not know", subject(kind, object));
        } else if kind == "Kustomization" && kinds::group_of(api_version) == "kustomize.config.k8s.io" {
            self.warn("did not apply what only `kubectl kustomize` can render", subject(kind, object));
        } else if matches!(kinds::group_of(api_version), "karpenter.sh" | "kaito.sh" | "autoscaling.x-k8s.io") {
            self.warn("skipped objects that this command does not read", subject(kind, object));
        }
        Ok(())
    }

    fn add_model_object(&mut self, kind: Kind, found: Foreign<'_>) -> Result<()> {
        let (object, ticket) = self.decode_object(kind, found)?;
        let (index, earlier) = self.objects.insert_full((kind, object.meta().key()), (object, ticket));
        if earlier.is_some_and(|earlier| earlier != self.objects[index]) {
            self.warn(REDEFINED, subject(found.kind, found.object));
        }
        Ok(())
    }

    pub fn decode_object(&mut self, kind: Kind, found: Foreign<'_>) -> Result<(Object, Option<Ticket>)> {
        let value = found.object;
        if matches!(kind, Kind::NodePool | Kind::NodeClaim) && !matches!(found.api_version, "karpenter.sh/v1" | "") {
            let remedy = "use karpenter.sh/v1, which `tenon convert` prints";
            return Err(value.get("apiVersion").invalid("not a version that Tenon reads", remedy));
        }
        let (mut object, unadmitted) = match kind {
            Kind::Pod => {
                self.pods += 1;
                check_pod_count(self.pods)?;
                let (pod, unadmitted) = self.decoder.pod(value)?;
                let is_stored = !pod.meta.uid.is_empty();
                (Object::Pod(Arc::new(pod)), (!is_stored).then_some(unadmitted))
            }
            Kind::DaemonSet => {
                let (daemon_set, unadmitted) = self.decoder.daemon_set(value)?;
                (Object::DaemonSet(Arc::new(daemon_set)), Some(unadmitted))
            }
            Kind::PodTemplate => {
                let (template, unadmitted) = self.decoder.stored_template(value)?;
                (Object::PodTemplate(Arc::new(template)), Some(unadmitted))
            }
            _ => (self.decoder.object(kind, value)?, None),
        };
        let resizes_nodes = ["kubelet", "maxPods", "osDiskSizeGB"];
        if found.kind == "AKSNodeClass" && resizes_nodes.iter().any(|field| value.get("spec").get(field).exists()) {
            let warning = "node sizes come from the catalog alone, not from the kubelet and disk settings of";
            self.warn(warning, subject(found.kind, value));
        }
        self.generate_name(object.meta_mut(), value);
        Ok((object, unadmitted.map(|unadmitted| self.admission.ticket(unadmitted))))
    }

    pub fn decode_workload(&mut self, kind: WorkloadKind, object: Value<'_>) -> Result<(Workload, Ticket)> {
        let (mut workload, unadmitted) = self.decoder.workload(kind, object)?;
        self.generate_name(&mut workload.meta, object);
        Ok((workload, self.admission.ticket(unadmitted)))
    }

    fn add_workload(&mut self, kind: WorkloadKind, object: Value<'_>) -> Result<()> {
        let (workload, ticket) = self.decode_workload(kind, object)?;
        let (key, states_replicas) = ((kind, workload.meta.key()), object.at("spec.replicas").exists());
        let (index, earlier) = self.workloads.insert_full(key, ReadWorkload { workload, ticket, states_replicas });
        if earlier.is_some_and(|earlier| earlier.workload != self.workloads[index].workload) {
            self.warn(REDEFINED, subject(kind.as_str(), object));
        }
        Ok(())
    }

    fn add_autoscaler(&mut self, object: Value<'_>) -> Result<()> {
        let target = object.at("spec.scaleTargetRef");
        let name = target.get("name").required(Value::text)?;
        let minimum = pod_count(object.at("spec.minReplicas"))?.unwrap_or(1);
        if let Some(kind) = WorkloadKind::parse(target.get("kind").required(Value::text)?) {
            self.minimums.insert((kind, ObjectKey::new(self.decoder.namespace_of(object)?, name)), minimum);
        }
        Ok(())
    }

    /// Objects that share a `generateName` are distinct.
    fn generate_name(&mut self, meta: &mut Meta, object: Value<'_>) {
        if object.at("metadata.name").nonempty() == Ok(None) {
            meta.name = format!("{}{}", meta.name, self.generated_names).into();
            self.generated_names += 1;
        }
    }

    pub fn warn(&mut self, warning: &'static str, about: String) {
        self.warnings.entry(warning).or_default().insert(about);
    }

    pub fn finish(mut self) -> Result<Manifests> {
        let mut cluster = Snapshot::default();
        for (mut object, ticket) in self.objects.into_values() {
            if let Some(ticket) = ticket {
                self.admission.admit_object(&mut object, ticket);
            }
            cluster.push(object);
        }
        let mut workloads = Vec::with_capacity(self.workloads.len());
        for (key, ReadWorkload { mut workload, ticket, states_replicas }) in self.workloads {
            self.admission.admit(&mut workload.template.shape, &workload.meta.namespace, ticket);
            if let Some(minimum) = self.minimums.get(&key).filter(|_| !states_replicas) {
                workload.replicas = *minimum;
            }
            workloads.push(workload);
        }
        let mut scenario = self.timeline.finish(&mut self.admission);
        let mut warnings: Vec<_> =
            self.warnings.iter().map(|(warning, about)| format!("{warning}: {}", some_of(about))).collect();
        warnings.extend(self.admission.warning());
        let workloads = replicas::without_owned(workloads);
        check_pod_count(replicas::total(&cluster.pods, &workloads))?;
        warnings.extend(storage::assume_missing(&mut cluster, &workloads, timeline::storage_needs(&mut scenario)));
        warnings.extend(replicas::unbind_from_missing_nodes(&mut cluster));
        Ok(Manifests { cluster, workloads, scenario, warnings })
    }
}

const REDEFINED: &str = "used the last of several different definitions";

pub(super) fn subject(kind: &str, object: Value<'_>) -> String {
    let field = |path| object.at(path).nonempty().ok().flatten().map(str::escape_debug);
    match (field("metadata.namespace"), field("metadata.name")) {
        (Some(namespace), Some(name)) => format!("{kind} {namespace}/{name}"),
        (None, Some(name)) => format!("{kind} {name}"),
        (_, None) => kind.to_owned(),
    }
}

pub(super) fn not_a_manifest(document: Value<'_>) -> InputError {
    if document.is_map() && (document.get("metadata").exists() || document.get("apiVersion").exists()) {
        return document.get("kind").missing();
    }
    let remedy = "give manifests with apiVersion, kind and metadata; a catalog goes after --catalog";
    document.invalid("not a Kubernetes object, as it has no kind", remedy)
}

fn check_pod_count(count: u64) -> Result<()> {
    if count <= limits::PODS {
        return Ok(());
    }
    let message = format!("the input has {count} pods, more than the limit of {}", limits::PODS);
    Err(InputError::new(message, "lower the replicas, or plan one cluster at a time"))
}
