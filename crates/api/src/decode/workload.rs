use tenon_model::{
    ClaimTemplate, Concurrency, DaemonSet, LabelSelector, Pacing, Rollout, TaintEffect, Toleration, Workload,
    WorkloadKind,
};

use super::slips::WORKLOAD_FIELDS;
use super::{Decoder, Unadmitted};
use crate::document::Value;
use crate::error::Result;
use crate::limits;

/// The taints that the DaemonSet controller makes every pod tolerate. The last is only for pods on the host's network.
const DAEMON_TOLERATIONS: [(&str, TaintEffect); 7] = [
    ("node.kubernetes.io/not-ready", TaintEffect::NoExecute),
    ("node.kubernetes.io/unreachable", TaintEffect::NoExecute),
    ("node.kubernetes.io/disk-pressure", TaintEffect::NoSchedule),
    ("node.kubernetes.io/memory-pressure", TaintEffect::NoSchedule),
    ("node.kubernetes.io/pid-pressure", TaintEffect::NoSchedule),
    ("node.kubernetes.io/unschedulable", TaintEffect::NoSchedule),
    ("node.kubernetes.io/network-unavailable", TaintEffect::NoSchedule),
];

impl Decoder {
    pub(crate) fn daemon_set(&mut self, object: Value<'_>) -> Result<(DaemonSet, Unadmitted)> {
        self.note_slips(object.get("spec"), &["template"])?;
        let template = object.at("spec.template");
        let count = DAEMON_TOLERATIONS.len() - usize::from(!template.at("spec.hostNetwork").flag()?);
        let added: Vec<_> = DAEMON_TOLERATIONS[..count]
            .iter()
            .map(|(key, effect)| Toleration { key: Some(self.interner.name(key)), value: None, effect: Some(*effect) })
            .collect();
        let (template, unadmitted) = self.template(template, |shape| shape.tolerations.extend(added))?;
        Ok((DaemonSet { meta: self.meta(object)?, template }, unadmitted))
    }

    pub(crate) fn workload(&mut self, kind: WorkloadKind, object: Value<'_>) -> Result<(Workload, Unadmitted)> {
        let spec = object.at(if kind == WorkloadKind::CronJob { "spec.jobTemplate.spec" } else { "spec" });
        let meta = self.meta(object)?;
        self.note_slips(spec, &WORKLOAD_FIELDS)?;
        let (mut template, unadmitted) = self.template(spec.get("template"), |_| {})?;
        for claim in spec.get("volumeClaimTemplates").items()? {
            let name = self.required_name(claim.at("metadata.name"))?;
            template.claim_templates.push(ClaimTemplate {
                name,
                class: self.storage_class_of(claim)?,
                ephemeral: false,
            });
        }
        let replicas = match kind {
            WorkloadKind::Job | WorkloadKind::CronJob => job_pods(object, spec)?,
            _ => pod_count(spec.get("replicas"))?.unwrap_or(1),
        };
        if kind == WorkloadKind::Job {
            // Jobs select and repel their own pods by these labels, which the API server adds.
            for key in ["job-name", "batch.kubernetes.io/job-name"] {
                template.labels.insert(self.interner.name(key), meta.name.clone());
            }
        }
        let selector = match kind {
            WorkloadKind::ReplicationController => {
                spec.get("selector").optional(|labels| Ok(LabelSelector::of(&self.labels(labels)?)))?
            }
            _ => self.label_selector(spec.get("selector"))?,
        };
        let selector = selector.unwrap_or_else(|| LabelSelector::of(&template.labels));
        let first_ordinal = spec.at("ordinals.start").int_within(0, i32::MAX.into())?.unwrap_or(0);
        let pacing = self.pacing(object, spec)?;
        Ok((Workload { kind, meta, replicas, first_ordinal, selector, template, pacing }, unadmitted))
    }

    fn pacing(&mut self, object: Value<'_>, spec: Value<'_>) -> Result<Pacing> {
        let policies =
            [("Allow", Concurrency::Allow), ("Forbid", Concurrency::Forbid), ("Replace", Concurrency::Replace)];
        let succeeded = object.at("status.succeeded").int()?.unwrap_or(0);
        Ok(Pacing {
            ordered: spec.get("podManagementPolicy").text()? != Some("Parallel"),
            rollout: rollout(spec)?,
            completions: spec.get("completions").int::<u32>()?.map(|all| all.saturating_sub(succeeded)),
            schedule: self.name(object.at("spec.schedule"))?,
            time_zone: self.name(object.at("spec.timeZone"))?,
            concurrency: object.at("spec.concurrencyPolicy").choice(&policies)?.unwrap_or_default(),
            ..Pacing::default()
        })
    }
}

/// Kubernetes rounds a percentage of surge up, and one of unavailability down. Both default to 25%.
fn rollout(spec: Value<'_>) -> Result<Rollout> {
    let percent = |field| {
        let value = spec.at("strategy.rollingUpdate").get(field);
        let read = |text: &str| match text.strip_suffix('%') {
            Some(percent) => percent.parse::<u32>(),
            None => text.parse::<u32>().map(|pods| pods.saturating_mul(100)),
        };
        let percent = value.text()?.map_or(Ok(25), read);
        percent.map_err(|_| value.invalid("not a number of pods", "write a count such as 1, or a percentage"))
    };
    let is_rolling = spec.at("strategy.type").text()? != Some("Recreate");
    Ok(if spec.get("paused").flag()? {
        Rollout::Paused
    } else if is_rolling && percent("maxSurge")? > 0 && percent("maxUnavailable")? < 100 {
        Rollout::AddsFirst
    } else {
        Rollout::RemovesFirst
    })
}

pub(crate) fn pod_count(value: Value<'_>) -> Result<Option<u32>> {
    if value.int::<u64>()?.is_some_and(|count| count > limits::PODS) {
        return Err(
            value.invalid(format_args!("more than the limit of {} pods", limits::PODS), "write a smaller number")
        );
    }
    value.int()
}

/// How many pods a Job, or one run of a CronJob, has at once from now on.
fn job_pods(object: Value<'_>, job: Value<'_>) -> Result<u32> {
    let has_ended = object.at("status.conditions").items()?.any(|condition| {
        matches!(condition.get("type").text(), Ok(Some("Complete" | "Failed")))
            && condition.get("status").bool() == Ok(Some(true))
    });
    if has_ended || object.at("status.completionTime").exists() || object.at("spec.suspend").flag()? {
        return Ok(0);
    }
    let succeeded: u32 = object.at("status.succeeded").int()?.unwrap_or(0);
    let remaining = match job.get("completions").int::<u32>()? {
        Some(completions) => completions.saturating_sub(succeeded),
        // Without a count of completions, the first success ends the Job.
        None if succeeded > 0 => 0,
        None => u32::MAX,
    };
    Ok(pod_count(job.get("parallelism"))?.unwrap_or(1).min(remaining))
}
