//! What an API server adds to a new pod from LimitRanges, RuntimeClasses and PriorityClasses.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tenon_model::{Labels, Name, Object, PodShape, Resources, Toleration};

use super::some_of;
use crate::decode::{ContainerDefaults, Decoder, Unadmitted};
use crate::document::Value;
use crate::error::Result;

/// Stands for an [`Unadmitted`] until every object has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Ticket(usize);

#[derive(Default)]
pub(super) struct Admission {
    waiting: IndexSet<Unadmitted, FxBuildHasher>,
    /// By namespace.
    defaults: FxHashMap<Name, ContainerDefaults>,
    runtime_classes: FxHashMap<Name, RuntimeClass>,
    priorities: FxHashMap<Name, i32>,
    default_priority_class: Option<Name>,
    missing_runtime_classes: BTreeSet<Name>,
    /// Keeps pods that shared a shape sharing one.
    admitted: IndexSet<Arc<PodShape>, FxBuildHasher>,
}

struct RuntimeClass {
    overhead: Resources,
    node_selector: Labels,
    tolerations: Vec<Toleration>,
}

impl Admission {
    pub fn ticket(&mut self, unadmitted: Unadmitted) -> Ticket {
        Ticket(self.waiting.insert_full(unadmitted).0)
    }

    pub fn add_limit_range(&mut self, decoder: &mut Decoder, object: Value<'_>) -> Result<()> {
        let defaults = self.defaults.entry(decoder.namespace_of(object)?).or_default();
        for limit in object.at("spec.limits").items()? {
            if limit.get("type").text()? != Some("Container") {
                continue;
            }
            // The API server fills each of these fields from the next.
            for field in ["defaultRequest", "default", "max", "min"] {
                for (name, amount) in decoder.resources(limit.get(field))?.iter() {
                    defaults.set(name.clone(), defaults.find(name).unwrap_or(amount));
                }
            }
        }
        Ok(())
    }

    pub fn add_runtime_class(&mut self, decoder: &mut Decoder, object: Value<'_>) -> Result<()> {
        let class = RuntimeClass {
            overhead: decoder.resources(object.at("overhead.podFixed"))?,
            node_selector: decoder.labels(object.at("scheduling.nodeSelector"))?,
            tolerations: decoder.tolerations(object.at("scheduling.tolerations"))?,
        };
        self.runtime_classes.insert(decoder.required_name(object.at("metadata.name"))?, class);
        Ok(())
    }

    pub fn add_priority_class(&mut self, decoder: &mut Decoder, object: Value<'_>) -> Result<()> {
        let name = decoder.required_name(object.at("metadata.name"))?;
        if object.get("globalDefault").flag()? {
            self.default_priority_class = Some(name.clone());
        }
        self.priorities.insert(name, object.get("value").int()?.unwrap_or(0));
        Ok(())
    }

    pub fn admit_object(&mut self, object: &mut Object, ticket: Ticket) {
        let namespace = object.meta().namespace.clone();
        match object {
            Object::Pod(pod) => self.admit(&mut Arc::make_mut(pod).shape, &namespace, ticket),
            Object::PodTemplate(own) => self.admit(&mut Arc::make_mut(own).template.shape, &namespace, ticket),
            Object::DaemonSet(set) => self.admit(&mut Arc::make_mut(set).template.shape, &namespace, ticket),
            _ => {}
        }
    }

    pub fn admit(&mut self, shape: &mut Arc<PodShape>, namespace: &str, ticket: Ticket) {
        let Unadmitted { demand, runtime_class } = &self.waiting[ticket.0];
        let defaults = self.defaults.get(namespace);
        let priority_class = shape.priority_class.clone().or_else(|| self.default_priority_class.clone());
        if defaults.is_none() && runtime_class.is_none() && priority_class.is_none() {
            return;
        }
        let (mut admitted, mut demand) = (PodShape::clone(shape), demand.clone());
        match runtime_class.as_ref().map(|name| self.runtime_classes.get(name).ok_or(name)) {
            Some(Ok(class)) => {
                demand.overhead = class.overhead.clone();
                admitted.node_selector = class.node_selector.merged(&admitted.node_selector);
                admitted.tolerations.extend(class.tolerations.iter().cloned());
            }
            Some(Err(name)) if demand.overhead.is_empty() => drop(self.missing_runtime_classes.insert(name.clone())),
            _ => {}
        }
        admitted.requests = demand.requests(defaults.unwrap_or(&Resources::default()));
        admitted.priority = priority_class.as_deref().and_then(|name| self.priority_of(name)).unwrap_or(shape.priority);
        admitted.priority_class = priority_class;
        let (index, _) = self.admitted.insert_full(Arc::new(admitted));
        *shape = self.admitted[index].clone();
    }

    fn priority_of(&self, class: &str) -> Option<i32> {
        match class {
            "system-cluster-critical" => Some(2_000_000_000),
            "system-node-critical" => Some(2_000_001_000),
            _ => self.priorities.get(class).copied(),
        }
    }

    pub fn warning(&self) -> Option<String> {
        let missing = &self.missing_runtime_classes;
        (!missing.is_empty())
            .then(|| format!("assuming no overhead for RuntimeClasses that are not in the input: {}", some_of(missing)))
    }
}
