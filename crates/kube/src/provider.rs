//! What a cloud provider asks of the cluster, beyond the watches.

use serde_json::{Value, json};
use tenon_model::Meta;

use crate::cluster::MERGE_PATCH;
use crate::{Cluster, Resource};

impl Cluster {
    /// The API server's major and minor version, such as `1.34`.
    pub async fn version(&self) -> Result<String, String> {
        let version: Value = self.get("/version").await.map_err(|failure| failure.message)?;
        // Managed clusters write their minor version as `34+`.
        let number = |field: &str| version[field].as_str().unwrap_or_default().trim_end_matches('+');
        Ok(format!("{}.{}", number("major"), number("minor")))
    }

    /// The address of the Service `kube-system/kube-dns`, if it exists and may be read.
    pub async fn dns_address(&self) -> Result<Option<String>, String> {
        match self.get::<Value>("/api/v1/namespaces/kube-system/services/kube-dns").await {
            Ok(service) => Ok(service["spec"]["clusterIP"].as_str().filter(|ip| *ip != "None").map(str::to_owned)),
            Err(failure) if failure.is(403) || failure.is(404) => Ok(None),
            Err(failure) => Err(failure.message),
        }
    }

    /// Merges `metadata` into that of the object. Fails if the name has another UID by now.
    pub async fn patch_metadata(&self, resource: Resource, object: &Meta, mut metadata: Value) -> Result<(), String> {
        metadata["uid"] = json!(object.uid);
        self.merge(&self.locate(resource, &object.uid).object(&object.key()), json!({"metadata": metadata})).await
    }

    /// Merges `status` into that of the object.
    pub async fn patch_status(&self, resource: Resource, object: &Meta, status: &Value) -> Result<(), String> {
        let path = format!("{}/status", self.locate(resource, &object.uid).object(&object.key()));
        self.merge(&path, json!({"metadata": {"uid": object.uid}, "status": status})).await
    }

    async fn merge(&self, path: &str, patch: Value) -> Result<(), String> {
        self.patch(path, MERGE_PATCH, &patch).await.map(drop).map_err(|failure| failure.message)
    }
}
