//! Turns the controllers' writes into requests.

use serde::Deserialize;
use serde_json::{Value, json};
use tenon_api::encode;
use tenon_control::SURGED_POD;
use tenon_control::protocol::{Edit, Target, Write, WriteError};
use tenon_model::{Kind, Meta, Node, Object, ObjectKey, Toleration};

use crate::claims::NO_V1;
use crate::cluster::{Failure, JSON_PATCH, MERGE_PATCH};
use crate::decode::SharedDecoder;
use crate::{Cluster, Resource};

/// The object as the API server now has it, or `None` if it is gone.
pub(crate) type Written = Result<Option<Object>, WriteError>;

#[derive(Clone)]
pub(crate) struct Writer {
    pub cluster: Cluster,
    pub class: Resource,
    pub decoder: SharedDecoder,
}

/// Which half of an object a patch goes to.
#[derive(Clone, Copy)]
enum Part {
    Main,
    Status,
}

/// Enough of a reply to tell whether the object is still there.
#[derive(Deserialize)]
struct Reply {
    kind: String,
    #[serde(default)]
    metadata: ReplyMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReplyMeta {
    deletion_timestamp: Option<String>,
    deletion_grace_period_seconds: Option<i64>,
    finalizers: Vec<String>,
}

impl Reply {
    /// The write that lets an object go is answered with the object's last state.
    fn is_gone(&self, was_deleted: bool) -> bool {
        let meta = &self.metadata;
        let lingers = !meta.finalizers.is_empty() || meta.deletion_grace_period_seconds.is_some_and(|grace| grace > 0);
        self.kind == "Status" || ((was_deleted || meta.deletion_timestamp.is_some()) && !lingers)
    }
}

impl Writer {
    pub async fn write(&self, write: Write) -> Written {
        match write {
            Write::CreateClaim(_) if self.cluster.routes().is_beta => Err(WriteError::Refused(NO_V1.into())),
            Write::CreateClaim(claim) => self.create(Kind::NodeClaim, encode::claim(&claim)).await,
            Write::CreateNode(node) => self.create(Kind::Node, encode::node(&node, &[])).await,
            Write::EditClaim(edit) => {
                self.edit(Kind::NodeClaim, Part::Main, &edit, |claim| &claim.meta, encode::claim).await
            }
            Write::EditClaimStatus(edit) => {
                self.edit(Kind::NodeClaim, Part::Status, &edit, |claim| &claim.meta, encode::claim).await
            }
            Write::EditPool(edit) => {
                self.edit(Kind::NodePool, Part::Main, &edit, |pool| &pool.meta, encode::pool).await
            }
            Write::EditPoolStatus(edit) => {
                self.edit(Kind::NodePool, Part::Status, &edit, |pool| &pool.meta, encode::pool).await
            }
            Write::EditOverlayStatus(edit) => {
                self.edit(Kind::NodeOverlay, Part::Status, &edit, |overlay| &overlay.meta, encode::overlay).await
            }
            Write::EditBufferStatus(edit) => {
                self.edit(Kind::CapacityBuffer, Part::Status, &edit, |buffer| &buffer.meta, encode::buffer).await
            }
            Write::EditNode(edit) => self.edit_node(&edit).await,
            Write::Tolerate { pod, toleration } => self.tolerate(&pod, &toleration).await,
            Write::Surge { deployment, pod } => self.surge(&deployment, &pod).await,
            Write::Evict(pod) => self.evict(&pod).await,
            Write::Delete { target, grace_seconds } => {
                let options = json!({"preconditions": {"uid": target.uid}, "gracePeriodSeconds": grace_seconds});
                let reply = self.cluster.delete(&self.path(target.kind, &target.key, &target.uid), &options).await?;
                self.read(target.kind, &reply, true)
            }
        }
    }

    async fn create(&self, kind: Kind, object: Value) -> Written {
        let reply = self.cluster.post(&Resource::of(kind, self.class).collection(""), &object).await?;
        self.read(kind, &reply, false)
    }

    async fn edit<T>(
        &self,
        kind: Kind,
        part: Part,
        edit: &Edit<T>,
        meta: fn(&T) -> &Meta,
        encode: impl Fn(&T) -> Value,
    ) -> Written {
        let (before, after) = (meta(&edit.before), meta(&edit.after));
        let mut patch = encode::merge_patch(&encode(&edit.before), &encode(&edit.after), before.version);
        let mut path = self.path(kind, &before.key(), &before.uid);
        match part {
            Part::Main => drop(patch.as_object_mut().and_then(|fields| fields.remove("status"))),
            Part::Status => path += "/status",
        }
        let reply = self.cluster.patch(&path, MERGE_PATCH, &patch).await?;
        if matches!(part, Part::Main) && before.is_deleting() && after.finalizers.is_empty() {
            return Ok(None);
        }
        self.read(kind, &reply, false)
    }

    /// A patch replaces the whole list of taints, so those that stay are read first, for the fields that the model drops.
    async fn edit_node(&self, edit: &Edit<Node>) -> Written {
        let (before, after) = (&edit.before.taints, &edit.after.taints);
        let mut stored = Value::Null;
        if before != after && after.iter().any(|taint| before.contains(taint)) {
            stored = self.cluster.get(&Resource::NODE.object(&edit.before.meta.key())).await?;
        }
        let taints = stored["spec"]["taints"].as_array().map_or(&[][..], Vec::as_slice);
        self.edit(Kind::Node, Part::Main, edit, |node| &node.meta, |node| encode::node(node, taints)).await
    }

    /// Appends without a version, so that kube-scheduler's updates to the pod cause no conflict.
    async fn tolerate(&self, pod: &Target, toleration: &Toleration) -> Written {
        let (path, toleration) = (Resource::POD.object(&pod.key), encode::toleration(toleration));
        let append = json!([
            {"op": "test", "path": "/metadata/uid", "value": pod.uid},
            {"op": "add", "path": "/spec/tolerations/-", "value": toleration},
        ]);
        let failure = match self.cluster.patch(&path, JSON_PATCH, &append).await {
            Err(failure) if failure.is(422) => failure,
            reply => return self.read(Kind::Pod, &reply?, false),
        };
        // The same status stands for another UID, no list to append to, and a refusal.
        let stored: Value = self.cluster.get(&path).await?;
        if stored["metadata"]["uid"] != *pod.uid {
            return Err(WriteError::Conflict);
        }
        if stored["spec"]["tolerations"].is_array() {
            return Err(failure.into());
        }
        let version = &stored["metadata"]["resourceVersion"];
        let first = json!({"metadata": {"resourceVersion": version}, "spec": {"tolerations": [toleration]}});
        self.read(Kind::Pod, &self.cluster.patch(&path, MERGE_PATCH, &first).await?, false)
    }

    /// The patch names the version that was checked, so the Deployment cannot have changed in between.
    async fn surge(&self, deployment: &ObjectKey, pod: &Target) -> Written {
        let path = Resource::of(Kind::Deployment, self.class).object(deployment);
        let refusal = |why| WriteError::Refused(format!("Deployment {deployment} {why}"));
        let stored: Value = match self.cluster.get(&path).await {
            Err(failure) if failure.is(404) => return Err(refusal("does not exist")),
            stored => stored?,
        };
        let read = self.decoder.decode(Kind::Deployment, &stored.to_string()).map_err(WriteError::Refused)?;
        if let Object::Deployment(workload) = read
            && let Some(why) = workload.surge_obstacle()
        {
            return Err(refusal(why));
        }
        let patch = json!({
            "metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]},
            "spec": {"template": {"metadata": {"annotations": {SURGED_POD: pod.uid}}}},
        });
        self.cluster.patch(&path, MERGE_PATCH, &patch).await?;
        Ok(None)
    }

    async fn evict(&self, pod: &Target) -> Written {
        let path = Resource::POD.object(&pod.key);
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.key.namespace, "name": pod.key.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        });
        self.cluster.post(&format!("{path}/eviction"), &eviction).await?;
        // The reply holds no pod. The watch will tell what became of it.
        Ok(None)
    }

    fn path(&self, kind: Kind, key: &ObjectKey, uid: &str) -> String {
        self.cluster.locate(Resource::of(kind, self.class), uid).object(key)
    }

    fn read(&self, kind: Kind, reply: &str, was_deleted: bool) -> Written {
        let object = self.decoder.decode(kind, reply);
        let stays = !was_deleted && object.as_ref().is_ok_and(|object| !object.meta().is_deleting());
        if !stays && serde_json::from_str::<Reply>(reply).map_err(Failure::from)?.is_gone(was_deleted) {
            return Ok(None);
        }
        object.map(Some).map_err(WriteError::Unknown)
    }
}

impl From<Failure> for WriteError {
    fn from(failure: Failure) -> Self {
        match failure.code {
            Some(404) => Self::NotFound,
            Some(409) if failure.reason == "AlreadyExists" => Self::AlreadyExists,
            Some(409) => Self::Conflict,
            // Credentials that expire are renewed, so 401 passes too.
            Some(401 | 429) => Self::Throttled(failure.message),
            _ if failure.is_transient() => Self::Unknown(failure.message),
            _ => Self::Refused(failure.message),
        }
    }
}
