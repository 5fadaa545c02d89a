//! One write to the cluster or to EC2, and what carries it out.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value as Json;
use tenon_aws::{Client, Tags};
use tenon_kube::{Cluster, Failure, Resource, Verb};

use crate::object::Object;
use crate::{Error, Survey};

pub struct Step {
    pub(crate) words: String,
    pub(crate) action: Action,
}

pub enum Action {
    Tag { instance: String, tags: Tags },
    Untag { instances: Vec<String>, key: &'static str },
    Submit { verb: Verb, resource: Resource, body: Json },
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

/// Takes a plan's steps, in their order.
pub struct Runner<'a> {
    cluster: &'a Cluster,
    aws: &'a Client,
    is_dry: bool,
    /// Of the objects that may own others, by title.
    uids: BTreeMap<String, Json>,
}

impl<'a> Runner<'a> {
    pub fn new(cluster: &'a Cluster, aws: &'a Client, survey: &Survey) -> Self {
        let owners = survey.pools.iter().chain(&survey.claims);
        let uids = owners.map(|owner| (owner.title(), owner["metadata"]["uid"].clone())).collect();
        Self { cluster, aws, is_dry: false, uids }
    }

    /// Has EC2 and the API server check every step, and changes nothing.
    pub async fn rehearse(mut self, steps: &[Step]) -> Result<(), Error> {
        self.is_dry = true;
        for step in steps {
            self.take(step).await?;
        }
        Ok(())
    }

    pub async fn take(&mut self, step: &Step) -> Result<(), Error> {
        let outcome = match &step.action {
            Action::Tag { instance, tags } => self.aws.add_tags(instance, tags, self.is_dry).await.map_err(Error::from),
            Action::Untag { instances, key } => {
                self.aws.remove_tag(instances, key, self.is_dry).await.map_err(Error::from)
            }
            Action::Submit { verb, resource, body } => {
                self.submit(*verb, *resource, body.clone()).await.map_err(explain)
            }
        };
        let lead = if self.is_dry { "a dry run failed to" } else { "cannot" };
        outcome.map_err(|error| Error::new(format!("{lead} {step}: {}", error.problem), error.remedy))
    }

    async fn submit(&mut self, verb: Verb, resource: Resource, mut body: Json) -> Result<(), Failure> {
        if let Some(Json::Array(owners)) = body.pointer_mut("/metadata/ownerReferences") {
            for owner in owners.iter_mut().filter(|owner| owner["uid"].is_null()) {
                let title = format!("{} {}", owner.text("/kind"), owner.text("/name"));
                owner["uid"] = self.uids.get(&title).cloned().unwrap_or_default();
            }
        }
        match self.cluster.submit(verb, resource, &body, self.is_dry).await {
            Ok(created) if verb == Verb::Create => {
                self.uids.insert(created.title(), created["metadata"]["uid"].clone());
                Ok(())
            }
            // The claim was only rehearsed. Permission is checked before the object is looked for.
            Err(failure) if failure.is(404) && self.is_dry && verb == Verb::MergeStatus => Ok(()),
            Err(failure) if failure.is(404) && (verb == Verb::Delete || resource == Resource::POD) => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

pub fn explain(failure: Failure) -> Error {
    let remedy = match failure.code {
        _ if failure.message.contains("failed calling webhook") => {
            "if that webhook is the old controller's, save its configuration and delete it"
        }
        Some(401 | 403) => "use the kubeconfig of a cluster administrator",
        Some(400 | 422) => "correct the old object, and run this again",
        _ => "run this again; it goes on from where it stopped",
    };
    Error::new(failure.message, remedy)
}
