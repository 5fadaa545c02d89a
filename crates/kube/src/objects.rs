//! Whole objects of any kind, for commands that work on kinds or fields that the controllers do not know.

use serde_json::{Value, json};
use tenon_model::ObjectKey;

use crate::cluster::{Failure, MERGE_PATCH, STRATEGIC_PATCH};
use crate::{Cluster, Error, Resource};

/// What to do with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Merge,
    MergeStatus,
    /// Merges lists too. Only Kubernetes' own kinds allow it.
    MergeLists,
    Delete,
}

impl Cluster {
    /// The objects whose JSON text `keeps` accepts, from every namespace, each with its `apiVersion` and `kind`.
    pub async fn objects(&self, resource: Resource, keeps: impl Fn(&str) -> bool) -> Result<Vec<Value>, Error> {
        let (mut objects, mut token) = (Vec::new(), String::new());
        let failed = |failure| self.list_error(resource, failure);
        loop {
            let page = self.page(resource, &token).await.map_err(failed)?;
            for item in page.items.iter().flatten().filter(|item| keeps(item.get())) {
                let mut object: Value = serde_json::from_str(item.get()).map_err(|error| failed(error.into()))?;
                (object["apiVersion"], object["kind"]) = (resource.api_version.into(), resource.kind.into());
                objects.push(object);
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(objects);
            }
        }
    }

    /// `body.metadata` names the object. A UID or a resource version in it is a precondition.
    pub async fn submit(&self, verb: Verb, resource: Resource, body: &Value, dry_run: bool) -> Result<Value, Failure> {
        let field = |name: &str| body["metadata"][name].as_str().unwrap_or_default();
        let key = ObjectKey::new(field("namespace"), field("name"));
        let query = if dry_run { "fieldValidation=Strict&dryRun=All" } else { "fieldValidation=Strict" };
        let object = resource.object(&key);
        let reply = match verb {
            Verb::Create => self.post(&format!("{}?{query}", resource.collection(&key.namespace)), body).await,
            Verb::Merge => self.patch(&format!("{object}?{query}"), MERGE_PATCH, body).await,
            Verb::MergeStatus => self.patch(&format!("{object}/status?{query}"), MERGE_PATCH, body).await,
            Verb::MergeLists => self.patch(&format!("{object}?{query}"), STRATEGIC_PATCH, body).await,
            Verb::Delete => {
                let dry_run = Vec::from_iter(dry_run.then_some("All"));
                let options = json!({"preconditions": {"uid": body["metadata"]["uid"]}, "dryRun": dry_run});
                self.delete(&object, &options).await
            }
        };
        Ok(serde_json::from_str(&reply?)?)
    }
}
