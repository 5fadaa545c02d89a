//! Kaito's Workspaces, RAGEngines and InferenceSets, and the nodes that Kaito would ask for.
//!
//! Offer each foreign object to [`Workspaces::read`], then call [`Workspaces::estimate`].

mod claims;
mod estimate;
mod gpus;
mod models;
mod read;

use std::collections::BTreeMap;
use std::path::Path;

use tenon_model::{CapacityType, Labels, Name, ObjectKey, keys};

use crate::Decoder;
use crate::error::Result;
pub use claims::with_stand_ins;
use models::Models;

/// Kaito's objects among some manifests. A later one replaces an earlier one of the same kind and name.
pub struct Workspaces {
    models: Models,
    decoder: Decoder,
    requests: BTreeMap<(&'static str, ObjectKey), Request>,
    /// The inference settings of each ConfigMap that has any, as text. Only those in use have to be valid.
    configs: BTreeMap<ObjectKey, String>,
    warnings: Vec<String>,
}

const WORKSPACE: &str = "Workspace";
const RAG_ENGINE: &str = "RAGEngine";
const INFERENCE_SET: &str = "InferenceSet";
/// As many nodes as Kubernetes supports.
const MOST_NODES: u32 = 5000;

/// What one object asks for.
#[derive(Debug, PartialEq)]
struct Request {
    kind: &'static str,
    key: ObjectKey,
    /// `None` runs on nodes that the user brings.
    instance_type: Option<Name>,
    labels: Labels,
    work: Work,
    preset: Option<Name>,
    count: u32,
    replicas: u32,
    node_limit: Option<u32>,
    target: Option<u32>,
    /// The InferenceSet that made this Workspace.
    set: Option<Name>,
}

#[derive(Debug, PartialEq)]
enum Work {
    /// Inference on a preset with vLLM, the only work whose nodes Kaito estimates.
    Estimated {
        config: Option<Name>,
    },
    Counted,
    Single,
}

impl Workspaces {
    /// `model_catalog` is a file in the format of Kaito's `model_catalog.yaml`. It adds to the built-in models.
    pub fn new(model_catalog: Option<&Path>) -> Result<Self> {
        Ok(Self {
            models: Models::load(model_catalog)?,
            decoder: Decoder::default(),
            requests: BTreeMap::new(),
            configs: BTreeMap::new(),
            warnings: Vec::new(),
        })
    }
}

impl Request {
    /// Unless its labels choose one, the provider does, and on-demand is the price to be sure of.
    fn capacity_type(&self) -> CapacityType {
        self.labels.get(keys::CAPACITY_TYPE).and_then(CapacityType::parse).unwrap_or(CapacityType::OnDemand)
    }

    fn subject(&self) -> String {
        format!("{} {}", self.kind, self.key.to_string().escape_debug())
    }
}
