//! How many nodes each object takes, what they cost, and which types would cost less.

use std::sync::Arc;

use tenon_model::{
    Alternative, Catalog, CountBasis, InstanceType, Name, ObjectKey, Offering, Snapshot, WorkspaceEstimate, keys,
};

use super::gpus::{self, Gpus};
use super::models::Model;
use super::{INFERENCE_SET, MOST_NODES, Request, Work, Workspaces, claims, read};
use crate::error::{InputError, Result};

const DEFAULT_CONTEXT: u32 = 2048;

impl Workspaces {
    /// An estimate for each object that asks for nodes, and warnings that the user must be told.
    pub fn estimate(&self, catalog: &Catalog, cluster: &Snapshot) -> Result<(Vec<WorkspaceEstimate>, Vec<String>)> {
        let (mut estimates, mut warnings, mut total) = (Vec::new(), self.warnings.clone(), 0);
        for request in self.requests.values().filter(|request| self.set_of(request).is_none()) {
            let mut warn = |warning: String| warnings.push(format!("{}: {warning}", request.subject()));
            let Some(name) = &request.instance_type else {
                warn("has no instanceType, so it runs on nodes that you bring yourself, and none is counted".into());
                continue;
            };
            let mut estimate = self.size(request, name, catalog, &mut warn)?;
            total = estimate.nodes.saturating_add(total);
            if total > MOST_NODES {
                let problem = format!("brings Kaito's nodes to more than the limit of {MOST_NODES}");
                let remedy = "lower the replicas or the context, or choose a type with more GPU memory";
                return Err(InputError::new(problem, remedy).about(request.subject()));
            }
            let members = self.requests.values().filter(|member| self.set_of(member) == Some(request));
            let members: Vec<_> = members.map(|member| &member.key.name).collect();
            let model = request.preset.as_ref().and_then(|preset| self.models.get(preset));
            let missing = claims::running(request, &members, cluster)..estimate.nodes;
            let claims = missing.map(|index| claims::claim(request, &estimate, model, index)).collect();
            estimate.claims = claims;
            estimates.push(estimate);
        }
        Ok((estimates, warnings))
    }

    /// A dump holds both an InferenceSet and the Workspaces that it made, which must not count twice.
    fn set_of(&self, member: &Request) -> Option<&Request> {
        self.requests.get(&(INFERENCE_SET, ObjectKey::new(member.key.namespace.clone(), member.set.clone()?)))
    }

    fn size(
        &self,
        request: &Request,
        name: &Name,
        catalog: &Catalog,
        warn: &mut impl FnMut(String),
    ) -> Result<WorkspaceEstimate> {
        let sold = catalog.get(name);
        let gpus = gpus::of(name, sold.map(Arc::as_ref));
        if !gpus::is_admitted(name) {
            warn(format!("Kaito 0.12 does not list the instance type {name:?}, and would refuse it"));
        }
        let priced = sold.and_then(|sold| Some((sold.clone(), offering_for(request, sold)?.clone())));
        let (instance_type, offering) = priced.unwrap_or_else(|| {
            warn(format!(
                "the catalog has no {} {name:?} for it, so its price is unknown and no cost includes it; {}",
                request.capacity_type().as_str(),
                how_to_price(name)
            ));
            claims::stand_in(name, gpus, request.capacity_type())
        });
        let load = self.load_of(request, warn)?;
        let (basis, each) = match (request.target, load, gpus) {
            (Some(target), ..) => (CountBasis::Status, target),
            _ if request.work == Work::Single => (CountBasis::Single, 1),
            (_, Some((model, context)), Some(gpus)) => match model.gpus_needed(gpus, context) {
                Some(needed) => (CountBasis::Model { context, gpus: needed }, needed.div_ceil(gpus.count)),
                None => (CountBasis::NoFit { context }, 0),
            },
            (_, Some(_), None) => {
                warn(format!("the GPU memory of {name:?} is unknown, so the nodes are counted, not estimated"));
                (CountBasis::Count, request.count)
            }
            (_, None, _) => (CountBasis::Count, request.count),
        };
        if !matches!(basis, CountBasis::Count | CountBasis::NoFit { .. }) && request.count > 1 && request.count != each
        {
            warn(format!("Kaito ignores its count of {}, and asks for {each}", request.count));
        }
        let nodes = each.saturating_mul(request.replicas);
        if let Some(limit) = request.node_limit.filter(|limit| nodes > *limit) {
            warn(format!("its replicas take {nodes} nodes, more than its nodeCountLimit of {limit}; all are counted"));
        }
        let in_catalog = sold.and_then(|sold| u32::try_from(sold.capacity.gpus()).ok());
        let mut estimate = WorkspaceEstimate {
            kind: request.kind,
            key: request.key.clone(),
            model: request.preset.clone(),
            instance_type,
            offering,
            replicas: request.replicas,
            nodes,
            gpus_per_node: gpus.map(|gpus| gpus.count).or(in_catalog),
            basis,
            claims: Vec::new(),
            alternatives: Vec::new(),
        };
        if let Some((model, context)) = load {
            let (mut others, cost) = (alternatives(request, model, context, catalog), estimate.cost_to_beat());
            others.retain(|other| other.instance_type != *name && is_azures(&other.instance_type) == is_azures(name));
            others.retain(|other| cost.is_none_or(|cost| other.cost < cost));
            estimate.alternatives = others;
        }
        Ok(estimate)
    }

    /// The model and its context, if Kaito estimates from them and the figures are known.
    fn load_of(&self, request: &Request, warn: &mut impl FnMut(String)) -> Result<Option<(Model, u32)>> {
        let (Work::Estimated { config }, Some(preset)) = (&request.work, &request.preset) else { return Ok(None) };
        let Some(model) = self.models.get(preset) else {
            let remedy = match self.models.meant_by(preset) {
                Some(meant) => format!("did you mean {}?", meant.escape_debug()),
                None => "give them with --model-catalog".into(),
            };
            warn(format!("there are no figures for the model {preset:?}, so Kaito may ask for more nodes; {remedy}"));
            return Ok(None);
        };
        let Some(name) = config else { return Ok(Some((model, DEFAULT_CONTEXT))) };
        let key = ObjectKey::new(request.key.namespace.clone(), name.clone());
        let text = self.configs.get(&key);
        if text.is_none() {
            warn(format!(
                "assumed a context of {DEFAULT_CONTEXT} tokens; add ConfigMap {name:?}, with its inference_config.yaml"
            ));
        }
        let context = text.map(|text| read::context_in(&key, text)).transpose()?.flatten();
        Ok(Some((model, context.unwrap_or(DEFAULT_CONTEXT))))
    }
}

fn is_azures(name: &str) -> bool {
    name.starts_with("Standard_")
}

fn how_to_price(name: &str) -> &'static str {
    if is_azures(name) {
        "export Azure's prices with `tenon catalog --provider azure`, and pass that file as --catalog"
    } else {
        "check the name, or pass a --catalog that lists it, as `tenon catalog --provider aws` exports"
    }
}

/// The cheapest whose labels agree with those that the object asks for, such as a zone.
fn offering_for<'a>(request: &Request, instance_type: &'a InstanceType) -> Option<&'a Offering> {
    let suits = |own: &&Offering| {
        let label = |key: &str| own.labels.get(key).or(instance_type.labels.get(key));
        own.capacity_type == request.capacity_type()
            && label(keys::OS).is_none_or(|os| os == "linux")
            && request.labels.iter().all(|(key, value)| label(key).is_none_or(|own| *own == **value))
    };
    let on_sale = instance_type.offerings.iter().filter(|own| own.available && !own.is_on_request());
    let on_sale = on_sale.filter(|own| own.price < crate::azure::PLACEHOLDER_PRICE);
    on_sale.filter(suits).min_by_key(|own| own.price)
}

/// Kaito's presets are built for NVIDIA's GPUs, so no others are proposed.
fn alternatives(request: &Request, model: Model, context: u32, catalog: &Catalog) -> Vec<Alternative> {
    let on = |instance_type: &Arc<InstanceType>| {
        let gpus: Gpus = gpus::listed(&instance_type.name).filter(|gpus| gpus.resource == gpus::NVIDIA)?;
        let nodes = model.gpus_needed(gpus, context)?.div_ceil(gpus.count).checked_mul(request.replicas)?;
        let cost = offering_for(request, instance_type)?.price.times(nodes);
        let instance_type = instance_type.name.clone();
        Some(Alternative { instance_type, nodes, gpus: nodes.checked_mul(gpus.count)?, cost })
    };
    let mut all: Vec<_> = catalog.types().iter().filter_map(on).collect();
    all.retain(|other| other.nodes <= request.node_limit.unwrap_or(MOST_NODES));
    all.sort_by_key(|other| (other.cost, other.nodes));
    all
}
