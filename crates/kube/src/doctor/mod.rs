//! Checks whether a cluster is fit for Tenon, and changes nothing in it.
//!
//! Beside reads, it sends only access reviews, which the API server answers without storing them.

mod classes;
mod crds;
mod kaito;
mod needs;
mod permissions;
mod programs;
mod rivals;

use serde::Serialize;
use serde_json::Value;
use tenon_model::{Kind, ObjectKey, Timestamp};

use crate::cluster::Failure;
use crate::{Cluster, Error, Resource};
pub use classes::Provider;
pub use needs::Mode;
use programs::Program;

/// How Tenon is to run.
pub struct Examination {
    /// `None` goes by the node classes that the cluster uses.
    pub provider: Option<Provider>,
    /// `None` checks the caller's own permissions.
    pub service_account: Option<ObjectKey>,
    pub watched: Vec<Kind>,
    pub mode: Mode,
    pub lease_name: String,
    pub lease_namespace: Option<String>,
    /// The definitions that Tenon is written for.
    pub crds: Vec<Value>,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    Failure,
}

/// Fields may be added, never renamed.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Verdict,
    pub message: String,
    /// Set unless all is well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

struct Doctor<'a> {
    cluster: &'a Cluster,
    asked: &'a Examination,
    /// The check in progress.
    check: &'static str,
    findings: Vec<Finding>,
}

const NODE_POOL: Resource = Resource::new("karpenter.sh/v1", "NodePool", "nodepools");

/// Fails only if the cluster stops answering.
pub async fn examine(cluster: &Cluster, asked: &Examination) -> Result<Vec<Finding>, Error> {
    let mut doctor = Doctor { cluster, asked, check: "classes", findings: Vec::new() };
    let pools = doctor.list(NODE_POOL).await?;
    let provider = doctor.provider(pools.as_deref().unwrap_or_default()).await?;
    doctor.check = "provisioners";
    let deployments = doctor.list(Resource::new("apps/v1", "Deployment", "deployments")).await?;
    let programs: Option<Vec<_>> = deployments.map(|all| all.iter().flat_map(Program::all_in).collect());
    let lease = doctor.lease(programs.as_deref().unwrap_or_default());

    doctor.check_crds(provider).await?;
    doctor.check_permissions(provider, &lease).await?;
    if let Some((provider, pools)) = provider.zip(pools) {
        doctor.check_classes(provider, &pools).await?;
    }
    // A shadow acts beside nobody.
    if !asked.mode.is_shadow {
        doctor.check_rivals(programs.as_deref(), &lease).await?;
    }
    doctor.check_kaito(programs.as_deref(), provider).await?;
    Ok(doctor.findings)
}

impl Doctor<'_> {
    fn ok(&mut self, message: impl Into<String>) {
        self.findings.push(Finding { check: self.check, status: Verdict::Ok, message: message.into(), remedy: None });
    }

    fn report(&mut self, status: Verdict, message: impl Into<String>, remedy: impl Into<String>) {
        self.findings.push(Finding { check: self.check, status, message: message.into(), remedy: Some(remedy.into()) });
    }

    fn warn(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.report(Verdict::Warning, message, remedy);
    }

    fn fail(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.report(Verdict::Failure, message, remedy);
    }

    /// A check that found nothing wrong, and could read all that it needed, says so.
    fn ok_if_silent(&mut self, message: impl Into<String>) {
        if self.findings.iter().all(|finding| finding.check != self.check) {
            self.ok(message);
        }
    }

    /// What could not be read is a finding too, so that it never passes for healthy.
    fn unread(&mut self, resource: Resource, failure: Failure) -> Result<(), Error> {
        let remedy = match failure.code {
            None | Some(401) => return Err(self.cluster.list_error(resource, failure)),
            Some(403) => format!("run doctor as someone who may get and list {resource}"),
            Some(_) => "check the API server and any webhook that the message names, and try again".into(),
        };
        self.warn(format!("could not check {resource}: {failure}"), remedy);
        Ok(())
    }

    /// Empty if the cluster lacks the kind, and `None` if it cannot be read.
    async fn list(&mut self, resource: Resource) -> Result<Option<Vec<Value>>, Error> {
        let (mut all, mut token) = (Vec::new(), String::new());
        loop {
            let page = match self.cluster.page(resource, &token).await {
                Ok(page) => page,
                Err(failure) if failure.is(404) => return Ok(Some(all)),
                Err(failure) => return self.unread(resource, failure).map(|()| None),
            };
            all.extend(page.items.iter().flatten().filter_map(|item| serde_json::from_str(item.get()).ok()));
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(Some(all));
            }
        }
    }

    /// Null if there is no such object, and `None` if it cannot be read.
    async fn get(&mut self, resource: Resource, key: &ObjectKey) -> Result<Option<Value>, Error> {
        match self.cluster.get(&resource.object(key)).await {
            Ok(object) => Ok(Some(object)),
            Err(failure) if failure.is(404) => Ok(Some(Value::Null)),
            Err(failure) => self.unread(resource, failure).map(|()| None),
        }
    }

    async fn serves(&self, resource: Resource) -> Result<bool, Error> {
        self.cluster
            .discovers(resource.api_version, resource.plural)
            .await
            .map_err(|own| self.cluster.list_error(resource, own))
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn key_of(object: &Value) -> ObjectKey {
    ObjectKey::new(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

/// A condition's message, or else its reason.
fn cause(condition: &Value) -> &str {
    Some(text(&condition["message"])).filter(|own| !own.is_empty()).unwrap_or(text(&condition["reason"]))
}

fn seconds_since(time: &Value, now: Timestamp) -> Option<i64> {
    text(time).parse::<Timestamp>().ok().map(|time| now.duration_since(time).as_secs())
}
