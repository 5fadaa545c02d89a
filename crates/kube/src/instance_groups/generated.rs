//! Writes a group's class and pool: both or, if the API server would refuse either, neither.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::{Listing, is_going, key, name};
use crate::cluster::{Failure, JSON_PATCH};
use crate::{Cluster, Resource};

pub const POOL: Resource = Resource::new("karpenter.sh/v1", "NodePool", "nodepools");
/// `NAMESPACE/GROUP`. An object without it is never written.
pub const GENERATED_FROM: &str = "tenon.dev/instance-group";
const KOPS_ADDON: &str = "addon.kops.k8s.io/name";

/// By owner, the specs last asked for, and what the API server made of them with its defaults.
#[derive(Default)]
pub struct Generated(BTreeMap<String, [(Json, Json); 2]>);

struct Change<'a> {
    resource: Resource,
    owner: &'a str,
    wanted: &'a Json,
    present: Option<&'a Json>,
}

impl Generated {
    pub fn keep_only(&mut self, owners: &BTreeSet<String>) {
        self.0.retain(|owner, _| owners.contains(owner));
    }

    /// Says whether anything changed.
    pub async fn update(
        &mut self,
        cluster: &Cluster,
        owner: &str,
        objects: &[Json],
        listing: &Listing,
    ) -> Result<bool, String> {
        let [class, pool] = objects else { return Ok(false) };
        let changes = [(Resource::EC2_NODE_CLASS, class, &listing.classes), (POOL, pool, &listing.pools)].map(
            |(resource, wanted, all)| Change {
                resource,
                owner,
                wanted,
                present: all.iter().find(|found| name(found) == name(wanted)),
            },
        );
        changes.iter().try_for_each(Change::check)?;
        let is_current = |(change, (asked, stored)): (&Change<'_>, &(Json, Json))| {
            change.wanted["spec"] == *asked && change.present.is_some_and(|present| present["spec"] == *stored)
        };
        if self.0.get(owner).is_some_and(|last| changes.iter().zip(last).all(is_current)) {
            return Ok(false);
        }
        for change in &changes {
            change.rehearse(cluster).await?;
        }
        let (mut written, mut is_changed) = (<[(Json, Json); 2]>::default(), false);
        for (change, record) in changes.iter().zip(&mut written) {
            let stored = change.write(cluster).await?;
            is_changed |= change.present.is_none_or(|present| present["spec"] != stored);
            *record = (change.wanted["spec"].clone(), stored);
        }
        self.0.insert(owner.into(), written);
        Ok(is_changed)
    }
}

impl Change<'_> {
    fn subject(&self) -> String {
        format!("the {} {}", self.resource.kind(), name(self.wanted))
    }

    fn check(&self) -> Result<(), String> {
        let Some(present) = self.present else { return Ok(()) };
        let problem = if present["metadata"]["labels"][KOPS_ADDON].is_string() {
            "belongs to kOps's addon, so it is left alone; store only groups that kOps does not generate".into()
        } else if present["metadata"]["annotations"][GENERATED_FROM] != self.owner {
            let owner = self.owner;
            format!(
                "was not generated from this group, so it is left alone; to hand it over, annotate it {GENERATED_FROM}={owner}"
            )
        } else if is_going(present) {
            "is being deleted, and will be made again once it is gone".into()
        } else if present["spec"]["replicas"].is_null() != self.wanted["spec"]["replicas"].is_null() {
            "cannot gain or lose a fixed size, so it stays as it is; restore minSize, or add a group under a new name. \
             Deleting the pool has it made anew, but drains all its nodes"
                .into()
        } else {
            String::new()
        };
        if problem.is_empty() { Ok(()) } else { Err(format!("{} {problem}", self.subject())) }
    }

    /// Without the user data, as a refusal can quote what it was sent.
    async fn rehearse(&self, cluster: &Cluster) -> Result<(), String> {
        let mut spec = self.wanted["spec"].clone();
        spec.as_object_mut().and_then(|fields| fields.remove("userData"));
        let refused = |failure: Failure| format!("cannot write {}: {}", self.subject(), self.redacted(&failure));
        self.send(cluster, &spec, "&dryRun=All").await.map(drop).map_err(refused)
    }

    /// Returns the spec as it is stored.
    async fn write(&self, cluster: &Cluster) -> Result<Json, String> {
        let failed = |failure: Failure| {
            let cause = if self.wanted["spec"]["userData"].is_null() { &failure.message } else { &failure.reason };
            format!("writing {} failed, and will be tried again: {cause}", self.subject())
        };
        Ok(self.send(cluster, &self.wanted["spec"], "").await.map_err(failed)?["spec"].take())
    }

    /// A refused update may also quote the stored object, whose user data the rehearsal cannot leave out.
    fn redacted<'f>(&self, failure: &'f Failure) -> &'f str {
        if failure.message.contains("userData") { &failure.reason } else { &failure.message }
    }

    async fn send(&self, cluster: &Cluster, spec: &Json, options: &str) -> Result<Json, Failure> {
        let query = format!("?fieldValidation=Strict{options}");
        let reply = if let Some(present) = self.present {
            // The tests fail if the object was replaced, or taken back, since it was listed.
            let annotation = format!("/metadata/annotations/{}", GENERATED_FROM.replace('/', "~1"));
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": present["metadata"]["uid"]},
                {"op": "test", "path": annotation, "value": self.owner},
                {"op": "add", "path": "/spec", "value": spec},
            ]);
            cluster.patch(&(self.resource.object(&key(present)) + &query), JSON_PATCH, &patch).await?
        } else {
            let mut object = self.wanted.clone();
            object["metadata"]["annotations"][GENERATED_FROM] = self.owner.into();
            object["spec"] = spec.clone();
            cluster.post(&(self.resource.collection("") + &query), &object).await?
        };
        Ok(serde_json::from_str(&reply)?)
    }
}
