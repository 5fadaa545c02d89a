//! Reads what the API server sends, and copes with objects that it accepts but Tenon cannot read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Value, json};
use tenon_control::protocol::{Notice, Severity, Target};
use tenon_model::{Kind, Name, Object, ObjectKey};

/// One decoder for watches and replies alike, so that all copies of a pod share its shape.
#[derive(Clone, Default)]
pub(crate) struct SharedDecoder(Arc<Mutex<tenon_api::Decoder>>);

impl SharedDecoder {
    pub fn decode(&self, kind: Kind, json: &str) -> Result<Object, String> {
        let mut decoder = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        decoder.decode(kind, json.as_bytes()).map_err(|error| error.to_string())
    }
}

/// Reads one kind for its watch.
///
/// Skipping an unreadable object would be dangerous: a node would look empty, or a claim gone. So its last readable
/// version stands in for it, and for a pod a bare one that holds its node in place.
pub(crate) struct Reader {
    kind: Kind,
    decoder: SharedDecoder,
    /// By UID. Pods are left out, because there are too many.
    last_readable: HashMap<Name, Object>,
    /// What `last_readable` held when the list in progress began.
    before_list: HashMap<Name, Object>,
}

#[derive(Debug)]
pub(crate) struct Unreadable {
    pub stand_in: Option<Object>,
    pub notice: Notice,
}

impl Reader {
    pub fn new(kind: Kind, decoder: SharedDecoder) -> Self {
        Self { kind, decoder, last_readable: HashMap::new(), before_list: HashMap::new() }
    }

    pub fn start_list(&mut self) {
        self.before_list.extend(self.last_readable.drain());
    }

    pub fn end_list(&mut self) {
        self.before_list = HashMap::new();
    }

    pub fn forget(&mut self, object: &Object) {
        self.last_readable.remove(&object.meta().uid);
    }

    pub fn read(&mut self, json: &str) -> Result<Object, Box<Unreadable>> {
        let object = self.decoder.decode(self.kind, json).map_err(|error| self.salvage(json, &error))?;
        if self.kind == Kind::Pod {
            return Ok(object);
        }
        // The controllers keep their copy of what a list repeats, so a new one would double the memory.
        let object = self.before_list.remove(&object.meta().uid).filter(|known| *known == object).unwrap_or(object);
        self.last_readable.insert(object.meta().uid.clone(), object.clone());
        Ok(object)
    }

    fn salvage(&mut self, json: &str, error: &str) -> Box<Unreadable> {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        let [namespace, name, uid] =
            ["namespace", "name", "uid"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
        self.last_readable.extend(self.before_list.remove_entry(uid));
        let (stand_in, consequence) = match self.last_readable.get(uid) {
            Some(last) => (Some(last.clone()), "goes by an earlier version"),
            None if self.kind == Kind::Pod => {
                let bare = self.decoder.decode(Kind::Pod, &immovable_pod(&object).to_string());
                (bare.ok(), "will neither buy a node for it nor move it")
            }
            None => (None, "ignores it"),
        };
        let notice = Notice {
            severity: Severity::Error,
            message: format!("Tenon cannot read this object, and {consequence}: {error}"),
            object: Some(Target { kind: self.kind, key: ObjectKey::new(namespace, name), uid: uid.into() }),
            event: Some("Unreadable"),
            fields: Vec::new(),
        };
        Box::new(Unreadable { stand_in, notice })
    }
}

/// Without its conditions, a pod never counts as waiting for a node.
fn immovable_pod(pod: &Value) -> Value {
    let mut metadata = pod["metadata"].as_object().cloned().unwrap_or_default();
    metadata.insert("annotations".into(), json!({"karpenter.sh/do-not-disrupt": "true"}));
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let containers: Value = containers.map(|container| json!({"resources": container["resources"]})).collect();
    json!({
        "metadata": metadata,
        "spec": {"nodeName": pod["spec"]["nodeName"], "containers": containers},
        "status": {"phase": pod["status"]["phase"]},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unreadable_pod_still_holds_its_node() {
        let pod = json!({
            "metadata": {"namespace": "shop", "name": "odd", "uid": "1"},
            "spec": {
                "nodeName": "a",
                "containers": [{"resources": {"requests": {"cpu": "2"}}}],
                "topologySpreadConstraints": "of the future",
            },
        });
        let unreadable = Reader::new(Kind::Pod, SharedDecoder::default()).read(&pod.to_string()).unwrap_err();
        let Some(Object::Pod(pod)) = unreadable.stand_in else { panic!("no stand-in") };
        assert_eq!((pod.node.as_deref(), pod.shape.requests.cpu()), (Some("a"), 2000));
        assert_eq!(pod.meta.annotations.get("karpenter.sh/do-not-disrupt"), Some("true"));
    }

    #[test]
    fn last_readable_version_outlasts_lists_until_the_object_is_gone() {
        let node = |cpu| json!({"metadata": {"name": "a", "uid": "1"}, "status": {"capacity": {"cpu": cpu}}});
        let mut reader = Reader::new(Kind::Node, SharedDecoder::default());
        let readable = reader.read(&node("2").to_string()).unwrap();
        for _ in 0..2 {
            reader.start_list();
            assert_eq!(reader.read(&node("many").to_string()).unwrap_err().stand_in, Some(readable.clone()));
            reader.end_list();
        }
        reader.start_list();
        reader.end_list();
        assert_eq!(reader.read(&node("many").to_string()).unwrap_err().stand_in, None);
    }
}
