use tenon_model::{
    Amount, Budget, CapacityType, ClaimSpec, ClassRef, ConsolidationPolicy, Disruption, HourlyPrice, Lifetime,
    NodeOverlay, NodePool, NodeTemplate, PoolStatus, PriceChange, Resources, Schedule, SignedDuration, keys,
};

use super::Decoder;
use crate::document::{Value, closest};
use crate::error::Result;

const OBJECT_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

impl Decoder {
    pub(super) fn pool(&mut self, object: Value<'_>) -> Result<NodePool> {
        self.known(object, &OBJECT_FIELDS)?;
        let spec = self.known(object.get("spec"), &["template", "disruption", "limits", "weight", "replicas"])?;
        let status = object.get("status");
        let pool = NodePool {
            meta: self.cluster_meta(object)?,
            template: self.node_template(spec.get("template"))?,
            weight: spec.get("weight").int_within(0, 100)?.unwrap_or(0),
            limits: self.resources(spec.get("limits"))?,
            replicas: super::pod_count(spec.get("replicas"))?,
            disruption: self.disruption(spec.get("disruption"))?,
            status: PoolStatus {
                resources: self.resources(status.get("resources"))?,
                nodes: status.get("nodes").int()?,
                class_observed_generation: status.get("nodeClassObservedGeneration").int()?.unwrap_or(0),
                conditions: self.conditions(object)?,
            },
        };
        if self.validates {
            check_pool(spec)?;
        }
        Ok(pool)
    }

    fn node_template(&mut self, template: Value<'_>) -> Result<NodeTemplate> {
        const SPEC_FIELDS: [&str; 6] =
            ["nodeClassRef", "requirements", "taints", "startupTaints", "expireAfter", "terminationGracePeriod"];
        self.known(template, &["metadata", "spec"])?;
        let metadata = self.known(template.get("metadata"), &["labels", "annotations"])?;
        let spec = self.known(template.get("spec"), &SPEC_FIELDS)?;
        if !spec.exists() {
            return Err(spec.missing());
        }
        self.known(spec.get("nodeClassRef"), &["group", "kind", "name"])?;
        let (labels, annotations) = (self.labels(metadata.get("labels"))?, self.labels(metadata.get("annotations"))?);
        let claim = self.claim_spec(spec)?;
        let collections = [
            (metadata, "labels", labels.is_empty()),
            (metadata, "annotations", annotations.is_empty()),
            (spec, "taints", claim.taints.is_empty()),
            (spec, "startupTaints", claim.startup_taints.is_empty()),
        ];
        let written_empty =
            collections.into_iter().filter(|(parent, field, empty)| *empty && parent.get(field).exists());
        let written_empty = written_empty.map(|(_, field, _)| field).collect();
        Ok(NodeTemplate { labels, annotations, spec: claim, written_empty })
    }

    pub(super) fn claim_spec(&mut self, spec: Value<'_>) -> Result<ClaimSpec> {
        let class = spec.get("nodeClassRef");
        Ok(ClaimSpec {
            class: ClassRef {
                group: self.name_or_empty(class.get("group"))?,
                kind: self.name_or_empty(class.get("kind"))?,
                name: self.name_or_empty(class.get("name"))?,
            },
            requirements: self.requirements(spec.get("requirements"))?,
            taints: self.taints(spec.get("taints"))?,
            startup_taints: self.taints(spec.get("startupTaints"))?,
            expire_after: spec
                .get("expireAfter")
                .lifetime()?
                .unwrap_or(Lifetime::Limited(SignedDuration::from_hours(720))),
            termination_grace: spec.get("terminationGracePeriod").duration()?,
        })
    }

    fn disruption(&mut self, value: Value<'_>) -> Result<Disruption> {
        const POLICIES: [(&str, ConsolidationPolicy); 3] = [
            ("WhenEmpty", ConsolidationPolicy::WhenEmpty),
            ("WhenEmptyOrUnderutilized", ConsolidationPolicy::WhenEmptyOrUnderutilized),
            ("Balanced", ConsolidationPolicy::Balanced),
        ];
        self.known(value, &["consolidationPolicy", "consolidateAfter", "budgets"])?;
        let budgets = value.get("budgets").optional(|budgets| budgets.list(|budget| self.budget(budget)))?;
        Ok(Disruption {
            policy: value.get("consolidationPolicy").choice(&POLICIES)?.unwrap_or_default(),
            consolidate_after: value
                .get("consolidateAfter")
                .lifetime()?
                .unwrap_or(Lifetime::Limited(SignedDuration::ZERO)),
            budgets: budgets.unwrap_or_else(|| vec![Budget { nodes: "10%".into(), ..Budget::default() }]),
        })
    }

    fn budget(&mut self, budget: Value<'_>) -> Result<Budget> {
        self.known(budget, &["nodes", "reasons", "schedule", "duration"])?;
        Ok(Budget {
            nodes: self.name(budget.get("nodes"))?.unwrap_or_else(|| "10%".into()),
            reasons: self.names(budget.get("reasons"))?,
            schedule: self.name(budget.get("schedule"))?,
            duration: budget.get("duration").duration()?,
        })
    }

    pub(super) fn overlay(&mut self, object: Value<'_>) -> Result<NodeOverlay> {
        self.known(object, &OBJECT_FIELDS)?;
        let spec =
            self.known(object.get("spec"), &["requirements", "weight", "price", "priceAdjustment", "capacity"])?;
        let (price, adjustment) = (spec.get("price"), spec.get("priceAdjustment"));
        if price.exists() && adjustment.exists() {
            return Err(adjustment.invalid("price is set too", "keep either price or priceAdjustment"));
        }
        Ok(NodeOverlay {
            meta: self.cluster_meta(object)?,
            requirements: self.requirements(spec.get("requirements"))?,
            weight: spec.get("weight").int()?.unwrap_or(0),
            price: price.price()?.map(PriceChange::Replace).or(price_adjustment(adjustment)?),
            capacity: self.resources(spec.get("capacity"))?,
            conditions: self.conditions(object)?,
        })
    }
}

fn price_adjustment(value: Value<'_>) -> Result<Option<PriceChange>> {
    let Some(text) = value.nonempty()? else { return Ok(None) };
    let invalid =
        || value.invalid("not an adjustment", "write a signed amount or percentage, such as \"+0.05\" or \"-10%\"");
    let size = text.strip_prefix(['+', '-']).ok_or_else(invalid)?;
    let percentage = size.strip_suffix('%');
    let billionths = percentage.unwrap_or(size).parse::<HourlyPrice>().map_err(|_| invalid())?.nanos() as i64;
    let signed = if text.starts_with('-') { -billionths } else { billionths };
    Ok(Some(if percentage.is_some() { PriceChange::Scale(signed / 100) } else { PriceChange::Add(signed) }))
}

/// Refuses values that are well formed but cannot be meant, and that would quietly change a plan.
fn check_pool(spec: Value<'_>) -> Result<()> {
    for (key, value) in spec.at("template.metadata.labels").entries()? {
        if is_restricted(key) {
            return Err(
                value.bad_key("is a label that a NodePool cannot set", "remove it, or use a domain of your own")
            );
        }
    }
    for requirement in spec.at("template.spec.requirements").items()? {
        let key = requirement.get("key");
        match key.required(Value::text)? {
            keys::CAPACITY_TYPE => {
                check_words(requirement.get("values"), &CapacityType::ALL.map(CapacityType::as_str))?
            }
            text if is_restricted(text) => {
                let remedy = format!("remove it; of Karpenter's own labels only {} is allowed", keys::CAPACITY_TYPE);
                return Err(key.invalid("a NodePool cannot require this label", remedy));
            }
            _ => {}
        }
    }
    for (name, value) in spec.get("limits").entries()? {
        let known = [keys::CPU, keys::MEMORY, keys::NODES, keys::PODS, keys::EPHEMERAL_STORAGE];
        if !known.contains(&name) && !Resources::is_bytes(name) && !Resources::is_extended(name) {
            let remedy = closest(name, known).map_or_else(
                || format!("write {}, or a name with a domain such as nvidia.com/gpu", known.join(", ")),
                |meant| format!("did you mean {meant}?"),
            );
            return Err(value.bad_key("is not a resource that nodes have", remedy));
        }
    }
    spec.at("disruption.budgets").items()?.try_for_each(check_budget)
}

fn check_budget(budget: Value<'_>) -> Result<()> {
    let nodes = budget.get("nodes");
    if nodes.text()?.is_some_and(|text| Amount::parse(text).is_none()) {
        return Err(nodes.invalid("not a number of nodes", "write a count such as \"5\", or a percentage up to 100%"));
    }
    if budget.get("schedule").exists() != budget.get("duration").exists() {
        return Err(budget.invalid("only one of schedule and duration is set", "set both, or neither"));
    }
    let schedule = budget.get("schedule");
    if schedule.text()?.is_some_and(|text| Schedule::parse(text).is_none()) {
        return Err(schedule.invalid("not a schedule", "write five cron fields such as \"0 9 * * mon-fri\", or @daily"));
    }
    check_words(budget.get("reasons"), &["Underutilized", "Empty", "Drifted"])
}

fn check_words(list: Value<'_>, words: &[&str]) -> Result<()> {
    let choices: Vec<_> = words.iter().map(|word| (*word, ())).collect();
    list.items()?.try_for_each(|item| item.choice(&choices).map(drop))
}

fn is_restricted(key: &str) -> bool {
    let domain = key.split('/').next().unwrap_or_default();
    key == keys::HOSTNAME
        || (key != keys::CAPACITY_TYPE && (domain == "karpenter.sh" || domain.ends_with(".karpenter.sh")))
}
