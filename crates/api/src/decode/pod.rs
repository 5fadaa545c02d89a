use tenon_model::{
    AffinityTerm, ClaimTemplate, ConditionStatus, HostPort, Labels, Meta, Name, Pod, PodPhase, PodShape, PodStatus,
    PodTemplate, Protocol, Resources, SignedDuration, SpreadConstraint, Weighted, keys,
};

use super::common::condition_status;
use super::demand::{Role, containers};
use super::slips::POD_FIELDS;
use super::{Decoder, Demand};
use crate::document::Value;
use crate::error::Result;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// What admission still needs to know of a pod that no API server has seen, once its shape is made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Unadmitted {
    pub demand: Demand,
    pub runtime_class: Option<Name>,
}

impl Decoder {
    pub(crate) fn pod(&mut self, object: Value<'_>) -> Result<(Pod, Unadmitted)> {
        let meta = Meta {
            namespace: self.namespace_of(object)?,
            annotations: self.pod_annotations(object.at("metadata.annotations"))?,
            ..self.bare_meta(object)?
        };
        let (spec, status) = (object.get("spec"), object.get("status"));
        let (mut shape, unadmitted) = self.shape(spec, status, &meta.labels)?;
        let reservations = shape.tolerations.extract_if(.., |toleration| {
            toleration.key.as_deref() == Some(keys::RESERVED_TAINT) && toleration.value.is_some()
        });
        let reserved_for = reservations.filter_map(|toleration| toleration.value).collect();
        let node = self.name(spec.get("nodeName"))?;
        if node.is_some() && meta.owner("DaemonSet").is_some() {
            // Its pin has done its work, and would make every DaemonSet pod a shape of its own.
            shape.node_affinity = Vec::new();
        }
        let (mut volume_claims, ephemeral) = self.volumes(spec)?;
        volume_claims.extend(ephemeral.iter().map(|template| template.claim_name(&meta.name)));
        let pod = Pod {
            meta,
            shape: self.interner.shape(shape),
            limits: self.interner.limits(unadmitted.demand.limits()),
            node,
            volume_claims,
            reserved_for,
            status: self.pod_status(status)?,
        };
        Ok((pod, unadmitted))
    }

    /// `adjust` adds what the template's controller adds to each pod.
    pub(super) fn template(
        &mut self,
        template: Value<'_>,
        adjust: impl FnOnce(&mut PodShape),
    ) -> Result<(PodTemplate, Unadmitted)> {
        let spec = template.get("spec");
        let labels = self.labels(template.at("metadata.labels"))?;
        let (mut shape, unadmitted) = self.shape(spec, template.get("status"), &labels)?;
        if let Some(node) = self.name(spec.get("nodeName"))? {
            shape.node_selector.insert(keys::HOSTNAME, node);
        }
        adjust(&mut shape);
        let (volume_claims, claim_templates) = self.volumes(spec)?;
        let annotations = self.pod_annotations(template.at("metadata.annotations"))?;
        let shape = self.interner.shape(shape);
        Ok((PodTemplate { labels, annotations, shape, volume_claims, claim_templates }, unadmitted))
    }

    fn shape(&mut self, spec: Value<'_>, status: Value<'_>, labels: &Labels) -> Result<(PodShape, Unadmitted)> {
        if self.validates && spec.get("containers").items()?.next().is_none() {
            return Err(spec.get("containers").missing());
        }
        self.note_slips(spec, &POD_FIELDS)?;
        let demand = self.demand(spec, status)?;
        let affinity = self.known(spec.get("affinity"), &["nodeAffinity", "podAffinity", "podAntiAffinity"])?;
        let rules = |name| self.known(affinity.get(name), &[REQUIRED, PREFERRED]);
        let (nodes, near, apart) = (rules("nodeAffinity")?, rules("podAffinity")?, rules("podAntiAffinity")?);
        let shape = PodShape {
            requests: demand.requests(&Resources::default()),
            node_selector: self.labels(spec.get("nodeSelector"))?,
            node_affinity: self.node_selector(nodes.get(REQUIRED))?,
            preferred_node_affinity: preferred(nodes, "preference", |term| self.node_selector_term(term))?,
            tolerations: self.tolerations(spec.get("tolerations"))?,
            spread: spec.get("topologySpreadConstraints").list(|constraint| self.spread(constraint, labels))?,
            affinity: near.get(REQUIRED).list(|term| self.affinity_term(term, labels))?,
            preferred_affinity: preferred(near, "podAffinityTerm", |term| self.affinity_term(term, labels))?,
            anti_affinity: apart.get(REQUIRED).list(|term| self.affinity_term(term, labels))?,
            preferred_anti_affinity: preferred(apart, "podAffinityTerm", |term| self.affinity_term(term, labels))?,
            host_ports: self.host_ports(spec)?,
            has_resource_claims: spec.get("resourceClaims").items()?.next().is_some(),
            has_scheduling_gates: spec.get("schedulingGates").items()?.next().is_some(),
            has_local_storage: has_local_storage(spec)?,
            priority: spec.get("priority").int()?.unwrap_or(0),
            priority_class: self.name(spec.get("priorityClassName"))?,
            termination_grace: SignedDuration::from_secs(
                spec.get("terminationGracePeriodSeconds").int()?.unwrap_or(30),
            ),
        };
        Ok((shape, Unadmitted { demand, runtime_class: self.name(spec.get("runtimeClassName"))? }))
    }

    pub(super) fn spread(&mut self, constraint: Value<'_>, labels: &Labels) -> Result<SpreadConstraint> {
        const FIELDS: [&str; 8] = [
            "maxSkew",
            "topologyKey",
            "whenUnsatisfiable",
            "labelSelector",
            "minDomains",
            "matchLabelKeys",
            "nodeAffinityPolicy",
            "nodeTaintsPolicy",
        ];
        self.known(constraint, &FIELDS)?;
        let positive = |value: Value<'_>| value.int_within(1, i32::MAX.into());
        let honors = |policy| constraint.get(policy).choice(&[("Honor", true), ("Ignore", false)]);
        let required =
            constraint.get("whenUnsatisfiable").choice(&[("DoNotSchedule", true), ("ScheduleAnyway", false)]);
        Ok(SpreadConstraint {
            key: self.required_name(constraint.get("topologyKey"))?,
            max_skew: constraint.get("maxSkew").required(positive)?,
            min_domains: positive(constraint.get("minDomains"))?,
            required: required?.unwrap_or(true),
            selector: self.peer_selector(constraint, labels)?,
            honor_node_affinity: honors("nodeAffinityPolicy")?.unwrap_or(true),
            honor_taints: honors("nodeTaintsPolicy")?.unwrap_or(false),
        })
    }

    fn affinity_term(&mut self, term: Value<'_>, labels: &Labels) -> Result<AffinityTerm> {
        const FIELDS: [&str; 6] =
            ["topologyKey", "labelSelector", "namespaces", "namespaceSelector", "matchLabelKeys", "mismatchLabelKeys"];
        self.known(term, &FIELDS)?;
        Ok(AffinityTerm {
            key: self.required_name(term.get("topologyKey"))?,
            selector: self.peer_selector(term, labels)?,
            namespaces: self.names(term.get("namespaces"))?,
            namespace_selector: self.label_selector(term.get("namespaceSelector"))?,
        })
    }

    fn host_ports(&mut self, spec: Value<'_>) -> Result<Vec<HostPort>> {
        const PROTOCOLS: [(&str, Protocol); 3] =
            [("TCP", Protocol::Tcp), ("UDP", Protocol::Udp), ("SCTP", Protocol::Sctp)];
        let on_host_network = spec.get("hostNetwork").flag()?;
        let mut ports = Vec::new();
        for (_, container) in containers(spec)?.into_iter().filter(|(role, _)| *role != Role::Init) {
            for entry in container.get("ports").items()? {
                let number = |field| entry.get(field).int_within(0, u16::MAX.into()).map(|port| port.unwrap_or(0));
                let port = match number("hostPort")? {
                    0 if on_host_network => number("containerPort")?,
                    port => port,
                };
                if port != 0 {
                    let protocol = entry.get("protocol").choice(&PROTOCOLS)?.unwrap_or(Protocol::Tcp);
                    let ip = self.name(entry.get("hostIP"))?.filter(|ip| !matches!(&**ip, "0.0.0.0" | "::"));
                    ports.push(HostPort { port, protocol, ip });
                }
            }
        }
        ports.sort();
        ports.dedup();
        Ok(ports)
    }

    /// The claims that the pod names, and its generic ephemeral volumes.
    fn volumes(&mut self, spec: Value<'_>) -> Result<(Vec<Name>, Vec<ClaimTemplate>)> {
        let (mut claims, mut templates) = (Vec::new(), Vec::new());
        for volume in spec.get("volumes").items()? {
            claims.extend(self.name(volume.at("persistentVolumeClaim.claimName"))?);
            let template = volume.at("ephemeral.volumeClaimTemplate");
            if template.exists() {
                let name = self.required_name(volume.get("name"))?;
                templates.push(ClaimTemplate { name, class: self.storage_class_of(template)?, ephemeral: true });
            }
        }
        claims.sort();
        claims.dedup();
        Ok((claims, templates))
    }

    fn pod_status(&mut self, value: Value<'_>) -> Result<PodStatus> {
        const PHASES: [(&str, PodPhase); 5] = [
            ("Pending", PodPhase::Pending),
            ("Running", PodPhase::Running),
            ("Succeeded", PodPhase::Succeeded),
            ("Failed", PodPhase::Failed),
            ("Unknown", PodPhase::Unknown),
        ];
        let mut status = PodStatus {
            phase: value.get("phase").choice(&PHASES)?.unwrap_or_default(),
            nominated_node: self.name(value.get("nominatedNodeName"))?,
            started: value.get("startTime").timestamp()?,
            ..PodStatus::default()
        };
        for condition in value.get("conditions").items()? {
            match (condition.get("type").text()?, condition_status(condition)) {
                (Some("PodScheduled"), _) => {
                    status.unschedulable = condition.get("reason").text()? == Some("Unschedulable");
                }
                (Some("Ready"), ConditionStatus::True) => status.ready = Some(true),
                (Some("Ready"), ConditionStatus::False) => status.ready = Some(false),
                _ => {}
            }
        }
        Ok(status)
    }
}

fn has_local_storage(spec: Value<'_>) -> Result<bool> {
    let is_on_disk = |dir: Value<'_>| dir.is_map() && dir.get("medium").text() != Ok(Some("Memory"));
    Ok(spec.get("volumes").items()?.any(|own| own.get("hostPath").exists() || is_on_disk(own.get("emptyDir"))))
}

fn preferred<'a, T>(
    rules: Value<'a>,
    field: &'a str,
    mut read: impl FnMut(Value<'a>) -> Result<T>,
) -> Result<Vec<Weighted<T>>> {
    rules.get(PREFERRED).list(|entry| {
        let weight = entry.get("weight").required(|weight| weight.int_within(1, 100))?;
        Ok(Weighted { weight, term: read(entry.get(field))? })
    })
}
