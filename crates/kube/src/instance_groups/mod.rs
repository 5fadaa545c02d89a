//! Keeps a NodePool and an EC2NodeClass in step with each kOps InstanceGroup in one namespace.
//!
//! It deletes nothing and sets no owner reference, as removing a pool removes its nodes. The objects are few and change
//! by hand, so each round lists them afresh.

mod generated;

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use serde_json::Value as Json;
use tenon_control::protocol::Severity;
use tenon_convert::{Conversion, Converter, KopsOptions, Options};
use tenon_model::ObjectKey;
use tokio::time::{Instant, sleep};

use crate::cluster::Failure;
use crate::notice::post_event;
use crate::{Cluster, Error, Resource};
use generated::{GENERATED_FROM, Generated, POOL};

const PERIOD: Duration = Duration::from_secs(3);
/// Events expire after an hour, so what still holds is said again.
const REMINDER: Duration = Duration::from_secs(30 * 60);
pub(crate) const USER_DATA_SECRET: &str = "tenon-user-data";

pub(crate) const GROUP: Resource = Resource::new("kops.k8s.io/v1alpha2", "InstanceGroup", "instancegroups");
pub(crate) const KOPS_CLUSTER: Resource = Resource::new("kops.k8s.io/v1alpha2", "Cluster", "clusters");
pub(crate) const SECRET: Resource = Resource::new("v1", "Secret", "secrets");

/// Where the groups are. Whoever may write there decides what nodes run.
#[derive(Clone, Debug)]
pub struct InstanceGroups {
    pub namespace: String,
}

/// What one round found.
struct Listing {
    kops_clusters: Vec<Json>,
    groups: Vec<Json>,
    secret: Secret,
    pools: Vec<Json>,
    classes: Vec<Json>,
}

/// Says each thing once while it lasts.
#[derive(Default)]
struct Reporter {
    said: BTreeSet<String>,
    holding: BTreeSet<String>,
}

impl InstanceGroups {
    /// Fails for a missing CRD or permission, which no retry would mend.
    pub(crate) async fn check_access(&self, cluster: &Cluster) -> Result<(), Error> {
        match self.list(cluster).await {
            Err((resource, failure)) if failure.is(404) && resource.group() == GROUP.group() => {
                Err(Error::MissingKopsCrd { resource })
            }
            Err((resource, failure)) if failure.is(403) => Err(cluster.list_error(resource, failure)),
            _ => Ok(()),
        }
    }

    /// Never ends. Run it only while leading.
    pub(crate) async fn keep_in_step(self, cluster: Cluster) {
        let (mut generated, mut reporter, mut reminded) = (Generated::default(), Reporter::default(), Instant::now());
        loop {
            match self.list(&cluster).await {
                Ok(listing) => self.reconcile(&cluster, &listing, &mut generated, &mut reporter).await,
                Err((resource, error)) if reporter.is_news(format!("{resource}: {error}")) => {
                    tracing::warn!(%resource, %error, "cannot follow InstanceGroups; their pools stay as they are");
                }
                Err(_) => {}
            }
            reporter.said = std::mem::take(&mut reporter.holding);
            if reminded.elapsed() > REMINDER {
                (reporter, reminded) = (Reporter::default(), Instant::now());
            }
            sleep(PERIOD).await;
        }
    }

    async fn list(&self, cluster: &Cluster) -> Result<Listing, (Resource, Failure)> {
        let secret = format!("{}/{USER_DATA_SECRET}", SECRET.collection(&self.namespace));
        Ok(Listing {
            kops_clusters: items(cluster, KOPS_CLUSTER, &self.namespace).await?,
            groups: items(cluster, GROUP, &self.namespace).await?,
            secret: match cluster.get(&secret).await {
                Err(failure) if failure.is(404) => Secret::default(),
                secret => secret.map_err(|failure| (SECRET, failure))?,
            },
            pools: items(cluster, POOL, "").await?,
            classes: items(cluster, Resource::EC2_NODE_CLASS, "").await?,
        })
    }

    async fn reconcile(
        &self,
        cluster: &Cluster,
        listing: &Listing,
        generated: &mut Generated,
        reporter: &mut Reporter,
    ) {
        let is_wanted = |group: &&Json| group["spec"]["manager"] == "Karpenter" && !is_going(group);
        let mut owners = BTreeSet::new();
        for group in listing.groups.iter().filter(is_wanted) {
            let owner = format!("{}/{}", self.namespace, name(group));
            let mut warn = async |reason, message: &str| reporter.warn(cluster, GROUP, group, reason, message).await;
            match self.convert(group, listing) {
                Ok(Conversion { objects, warnings }) => {
                    for warning in &warnings {
                        warn("ConversionWarning", warning).await;
                    }
                    match generated.update(cluster, &owner, &objects, listing).await {
                        Ok(true) => {
                            tell(cluster, GROUP, group, Severity::Info, "Synced", "wrote its pool and class").await
                        }
                        Ok(false) => {}
                        Err(problem) => warn("SyncFailed", &problem).await,
                    }
                }
                Err(problem) => {
                    warn("ConversionFailed", &format!("{problem}. Any pool that it has stays as it is")).await
                }
            }
            owners.insert(owner);
        }
        generated.keep_only(&owners);
        for pool in listing.pools.iter().filter(|pool| !is_going(pool)) {
            let Some(owner) = pool["metadata"]["annotations"][GENERATED_FROM].as_str() else { continue };
            if !owners.contains(owner) {
                let message = format!(
                    "no InstanceGroup {owner} with manager: Karpenter is followed any more. The pool keeps working; \
                     delete it to remove its nodes, or remove its annotation {GENERATED_FROM} to keep it"
                );
                reporter.warn(cluster, POOL, pool, "InstanceGroupGone", &message).await;
            }
        }
    }

    /// Each group converts alone, so that a bad one stops no other.
    fn convert(&self, group: &Json, listing: &Listing) -> Result<Conversion, String> {
        let namespace = &self.namespace;
        let label = group["metadata"]["labels"]["kops.k8s.io/cluster"].as_str();
        let candidates = listing.kops_clusters.iter().filter(|found| label.is_none_or(|label| label == name(found)));
        let [kops_cluster] = candidates.collect::<Vec<_>>()[..] else {
            return Err(format!(
                "no single Cluster in {namespace} matches it; apply the Cluster, and name it in the label kops.k8s.io/cluster"
            ));
        };
        let script = listing.secret.data.as_ref().and_then(|data| data.get(name(group)));
        let script = script.and_then(|bytes| str::from_utf8(&bytes.0).ok()).filter(|script| !script.trim().is_empty());
        let script = script.ok_or_else(|| {
            format!("there is no user data; put its nodeupscript.sh in the Secret {namespace}/{USER_DATA_SECRET}, under the key {}", name(group))
        })?;
        let kops = KopsOptions { user_data: [(name(group).into(), script.into())].into(), ..KopsOptions::default() };
        let mut converter = Converter::new(Options { kops, ..Options::default() });
        let added = [kops_cluster, group].into_iter().try_for_each(|object| converter.add_json(object).map(drop));
        added.and_then(|()| converter.finish()).map_err(|error| error.to_string())
    }
}

impl Reporter {
    fn is_news(&mut self, fact: String) -> bool {
        let is_news = !self.said.contains(&fact);
        self.holding.insert(fact) && is_news
    }

    async fn warn(&mut self, cluster: &Cluster, resource: Resource, object: &Json, reason: &str, message: &str) {
        if self.is_news(format!("{} {message}", object["metadata"]["uid"])) {
            tell(cluster, resource, object, Severity::Warning, reason, message).await;
        }
    }
}

async fn tell(cluster: &Cluster, resource: Resource, object: &Json, severity: Severity, reason: &str, message: &str) {
    let (kind, name) = (resource.kind(), name(object));
    match severity {
        Severity::Warning => tracing::warn!(kind, name, reason, "{message}"),
        _ => tracing::info!(kind, name, reason, "{message}"),
    }
    post_event(cluster, (resource, &key(object), object["metadata"]["uid"].clone()), severity, reason, message).await;
}

async fn items(cluster: &Cluster, resource: Resource, namespace: &str) -> Result<Vec<Json>, (Resource, Failure)> {
    let mut list: Json = cluster.get(&resource.collection(namespace)).await.map_err(|failure| (resource, failure))?;
    Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
}

fn name(object: &Json) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn key(object: &Json) -> ObjectKey {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    ObjectKey { namespace: namespace.into(), name: name(object).into() }
}

fn is_going(object: &Json) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}
