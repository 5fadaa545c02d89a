//! The figures of language models, and Kaito's estimate of the GPUs that they need.

use std::collections::BTreeMap;
use std::path::Path;

use super::gpus::Gpus;
use crate::document::{self, Value, closest};
use crate::error::{InputError, Result};

const GIB: f64 = (1 << 30) as f64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Model {
    /// Of its weight files.
    pub gibibytes: f64,
    /// Of the key-value cache.
    bytes_per_token: u64,
}

/// A key and a value of 16 bits, for each layer, key-value head and dimension.
const fn attention(gibibytes: f64, layers: u64, kv_heads: u64, head_size: u64) -> Model {
    Model { gibibytes, bytes_per_token: 4 * layers * kv_heads * head_size }
}

/// Latent attention caches one compressed vector for each layer.
const fn latent(gibibytes: f64, layers: u64, rank: u64, rope_size: u64) -> Model {
    Model { gibibytes, bytes_per_token: 2 * layers * (rank + rope_size) }
}

const BUILT_IN: &[(Model, &[&str])] = &[
    (attention(4.35, 26, 8, 128), &["ministral-3-3b-instruct", "ministral-3-3b-instruct-2512"]),
    (attention(7.12, 32, 32, 96), &["phi-3-mini-4k-instruct", "phi-3-mini-128k-instruct", "phi-3.5-mini-instruct"]),
    (attention(7.15, 32, 8, 128), &["phi-4-mini-instruct"]),
    (attention(8.01, 34, 4, 256), &["gemma-3-4b-instruct", "gemma-3-4b-it"]),
    (attention(13.5, 32, 8, 128), &["mistral-7b", "mistral-7b-v0.3"]),
    (attention(13.5, 32, 8, 128), &["mistral-7b-instruct", "mistral-7b-instruct-v0.3"]),
    (attention(14.19, 28, 4, 128), &["qwen2.5-coder-7b-instruct"]),
    (attention(14.96, 32, 8, 128), &["llama-3.1-8b-instruct", "deepseek-r1-distill-llama-8b"]),
    (attention(25.63, 24, 8, 64), &["gpt-oss-20b"]),
    (attention(26.0, 40, 10, 128), &["phi-3-medium-4k-instruct", "phi-3-medium-128k-instruct"]),
    (attention(27.31, 40, 10, 128), &["phi-4"]),
    (attention(27.51, 48, 8, 128), &["deepseek-r1-distill-qwen-14b"]),
    (attention(51.1, 62, 16, 128), &["gemma-3-27b-instruct", "gemma-3-27b-it"]),
    (attention(61.03, 64, 8, 128), &["qwen2.5-coder-32b-instruct"]),
    (attention(121.54, 36, 8, 64), &["gpt-oss-120b"]),
    (attention(131.42, 80, 8, 128), &["llama-3.3-70b-instruct"]),
    (latent(641.3, 61, 512, 64), &["deepseek-r1-0528", "deepseek-v3-0324"]),
];

impl Model {
    /// `None` if the cache for that many tokens leaves no room for weights.
    pub fn gpus_needed(self, node: Gpus, context: u32) -> Option<u32> {
        let cache = f64::from(context) * self.bytes_per_token as f64 / GIB / f64::from(node.count);
        let usable = (0.84 * node.gibibytes_each - 2.3 - cache) / 1.05;
        (usable > 0.0).then(|| ((1.02 * self.gibibytes / usable).floor() + 1.0) as u32)
    }
}

/// By name in lower case, both with and without the publisher.
pub(super) struct Models(BTreeMap<String, Model>);

impl Models {
    pub fn load(catalog: Option<&Path>) -> Result<Self> {
        let named = BUILT_IN.iter().flat_map(|(model, names)| names.iter().map(|name| ((*name).to_owned(), *model)));
        let mut models = Self(named.collect());
        let Some(path) = catalog else { return Ok(models) };
        let mut is_empty = true;
        document::read_path(path, &mut |catalog, _| {
            let list = catalog.get("models");
            if !list.exists() {
                return Err(list.missing());
            }
            for entry in list.items()? {
                let name = entry.get("name").required(Value::nonempty)?.to_lowercase();
                let model = figures(entry)?;
                models.0.extend([(without_publisher(&name).to_owned(), model), (name, model)]);
                is_empty = false;
            }
            Ok(())
        })?;
        if is_empty {
            let error = InputError::new("the model catalog lists no model", "give Kaito's model_catalog.yaml");
            return Err(error.in_file(&document::name_of(path), ""));
        }
        Ok(models)
    }

    pub fn get(&self, preset: &str) -> Option<Model> {
        let name = preset.to_lowercase();
        self.0.get(&name).or_else(|| self.0.get(without_publisher(&name))).copied()
    }

    pub fn meant_by(&self, preset: &str) -> Option<&str> {
        closest(preset, self.0.keys().map(String::as_str))
    }
}

fn without_publisher(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn figures(entry: Value<'_>) -> Result<Model> {
    let optional = |field| entry.get(field).int_within::<u64>(0, 1 << 20).map(|found| found.filter(|own| *own > 0));
    let required = |field| entry.get(field).required(|value| value.int_within::<u64>(1, 1 << 20));
    let gibibytes = entry.get("modelFileSize").required(Value::quantity)?.whole() as f64 / GIB;
    let layers = required("numHiddenLayers")?;
    if let Some(rank) = optional("kvLoraRank")? {
        return Ok(latent(gibibytes, layers, rank, optional("qkRopeHeadDim")?.unwrap_or(0)));
    }
    let head_size = match optional("headDim")? {
        Some(size) => size,
        None => required("hiddenSize")? / required("numAttentionHeads")?,
    };
    let kv_heads = optional("numKeyValueHeads")?.map_or_else(|| required("numAttentionHeads"), Ok)?;
    Ok(attention(gibibytes, layers, kv_heads, head_size))
}
