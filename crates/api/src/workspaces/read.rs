//! Reads Kaito's objects, and the ConfigMaps that hold their inference settings.

use tenon_model::{Labels, ObjectKey};

use super::{INFERENCE_SET, MOST_NODES, RAG_ENGINE, Request, WORKSPACE, Work, Workspaces};
use crate::Foreign;
use crate::document::{self, Value};
use crate::error::Result;

const CONFIG_KEY: &str = "inference_config.yaml";
const RESOURCE_FIELDS: [&str; 5] = ["count", "instanceType", "labelSelector", "partition", "preferredNodes"];
const SET_FIELDS: [&str; 6] =
    ["autoUpgrade", "labelSelector", "nodeCountLimit", "replicas", "template", "updateStrategy"];

impl Workspaces {
    /// Says whether it took the object. A ConfigMap is noted, but left for other readers.
    pub fn read(&mut self, Foreign { api_version, kind, object }: Foreign<'_>) -> Result<bool> {
        if kind == "ConfigMap"
            && let Ok(Some(text)) = object.get("data").get(CONFIG_KEY).text()
        {
            self.configs.insert(self.decoder.meta(object)?.key(), text.to_owned());
        }
        let known = [WORKSPACE, RAG_ENGINE, INFERENCE_SET].into_iter().find(|own| *own == kind);
        let Some(kind) = known.filter(|_| api_version.starts_with("kaito.sh/")) else { return Ok(false) };
        let request = self.request(kind, object)?;
        let key = (kind, request.key.clone());
        if self.requests.get(&key).is_some_and(|earlier| *earlier != request) {
            self.warnings.push(format!("used the last of several different definitions: {}", request.subject()));
        }
        self.requests.insert(key, request);
        Ok(true)
    }

    fn request(&mut self, kind: &'static str, object: Value<'_>) -> Result<Request> {
        let (meta, spec) = (self.decoder.meta(object)?, object.get("spec"));
        // What an API server has stored may have fields newer than Tenon.
        let check = |map: Value<'_>, known| if meta.uid.is_empty() { map.only(known).map(drop) } else { Ok(()) };
        if kind == WORKSPACE && spec.exists() {
            return Err(spec.bad_key("is not a field of a Workspace", "move resource and inference to the top level"));
        }
        let body = if kind == INFERENCE_SET { spec.get("template") } else { object };
        let resource = if kind == RAG_ENGINE { spec.get("compute") } else { body.get("resource") };
        if kind == WORKSPACE && !resource.exists() {
            return Err(resource.missing());
        }
        check(resource, &RESOURCE_FIELDS)?;
        let selector = if kind == INFERENCE_SET { spec } else { resource }.get("labelSelector");
        let labels = self.decoder.labels(selector.get("matchLabels"))?;

        let (inference, tuning) = (body.get("inference"), body.get("tuning"));
        check(inference, &["adapters", "config", "preset", "template"])?;
        let preset = if tuning.exists() { tuning } else { inference }.get("preset");
        let preset = preset.optional(|preset| self.decoder.required_name(preset.get("name")))?;
        let runtime = body.at("metadata.annotations").get("kaito.sh/runtime").text()?;
        let work = match &preset {
            _ if kind == RAG_ENGINE || tuning.exists() => Work::Single,
            _ if !inference.exists() => return Err(inference.missing()),
            Some(_) if runtime != Some("transformers") => {
                Work::Estimated { config: self.decoder.name(inference.get("config"))? }
            }
            _ => Work::Counted,
        };
        let number = |value: Value<'_>, least| value.int_within::<u32>(least, MOST_NODES.into());
        let (mut replicas, mut node_limit) = (1, None);
        if kind == INFERENCE_SET {
            check(spec, &SET_FIELDS)?;
            replicas = number(spec.get("replicas"), 0)?.unwrap_or(1);
            node_limit = spec.get("nodeCountLimit").int::<u32>()?.filter(|limit| *limit > 0);
        }
        let request = Request {
            kind,
            key: meta.key(),
            instance_type: self.decoder.name(resource.get("instanceType"))?,
            labels: without_ownership(&labels),
            work,
            preset,
            count: number(resource.get("count"), 1)?.unwrap_or(1),
            replicas,
            node_limit,
            target: number(object.at("status.targetNodeCount"), 0)?.filter(|target| *target > 0),
            set: meta.owner(INFERENCE_SET).map(|owner| owner.name.clone()),
        };
        for field in ["partition", "preferredNodes"].into_iter().filter(|field| resource.get(field).exists()) {
            let subject = request.subject();
            self.warnings.push(format!("{subject}: left out {field}, which concerns nodes that you bring yourself"));
        }
        Ok(request)
    }
}

/// Kaito sets these itself.
fn without_ownership(labels: &Labels) -> Labels {
    let is_own = |key: &str| ["kaito.sh/workspace", "kaito.sh/ragengine"].iter().any(|own| key.starts_with(own));
    labels.iter().filter(|(key, _)| !is_own(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// `max-model-len`, if the settings state a number.
pub(super) fn context_in(config_map: &ObjectKey, text: &str) -> Result<Option<u32>> {
    let (name, mut context) = (format!("{CONFIG_KEY} of ConfigMap {}", config_map.to_string().escape_debug()), None);
    document::read(&name, text.as_bytes(), &mut |settings, _| {
        let length = settings.at("vllm.max-model-len");
        if length.text()? != Some("auto") {
            context = length.int_within(1, u32::MAX.into())?;
        }
        Ok(())
    })?;
    Ok(context)
}
