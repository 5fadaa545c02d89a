//! Whether the CRDs are there, and keep all that Tenon writes.

use serde_json::Value;
use tenon_model::ObjectKey;

use super::{Doctor, NODE_POOL, Provider, Verdict, items, text};
use crate::{Error, Resource};

const CRD: Resource = Resource::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
pub(super) const INSTALL: &str = "tenon crds | kubectl apply --server-side --force-conflicts -f -";

/// What an installed schema lacks.
#[derive(Default)]
struct Gaps {
    fields: Vec<String>,
    values: Vec<String>,
}

impl Doctor<'_> {
    pub(super) async fn check_crds(&mut self, provider: Option<Provider>) -> Result<(), Error> {
        self.check = "crds";
        for resource in [NODE_POOL, Resource::NODE_CLAIM].into_iter().chain(provider.map(Provider::class)) {
            self.check_crd(resource, Verdict::Failure).await?;
        }
        for kind in self.asked.watched.iter().filter(|kind| Resource::is_optional(**kind)) {
            self.check_crd(Resource::of(*kind, NODE_POOL), Verdict::Warning).await?;
        }
        Ok(())
    }

    pub(super) async fn crd(&mut self, resource: Resource) -> Result<Option<Value>, Error> {
        self.get(CRD, &ObjectKey::cluster_scoped(resource.to_string())).await
    }

    async fn check_crd(&mut self, resource: Resource, gravity: Verdict) -> Result<(), Error> {
        let (crd, before) = (self.crd(resource).await?, self.findings.len());
        let served = crd.iter().flat_map(|crd| items(&crd["spec"]["versions"])).filter(|own| own["served"] == true);
        let served = served.map(|version| text(&version["name"])).collect::<Vec<_>>().join(", ");
        if !self.serves(resource).await? {
            let (problem, remedy) = match &*served {
                "" => (format!("the cluster has no {resource} at {}", resource.api_version), INSTALL),
                _ => (
                    format!("{resource} is served as {served}, not as {}", resource.api_version),
                    "its objects have to be converted first: follow docs/upgrading.md",
                ),
            };
            self.report(gravity, problem, remedy);
            return Ok(());
        }
        let Some(crd) = crd else { return Ok(()) };
        self.check_schema(resource, &crd, gravity);
        self.check_webhook(resource, &crd).await?;
        if self.findings.len() == before {
            self.ok(format!("{resource} is served as {served}"));
        }
        Ok(())
    }

    fn check_schema(&mut self, resource: Resource, crd: &Value, gravity: Verdict) {
        let name = resource.to_string();
        let own = self.asked.crds.iter().find(|own| own["metadata"]["name"] == name);
        let versions = own.and_then(|own| version_of(own, resource)).zip(version_of(crd, resource));
        let Some((wanted, installed)) = versions else { return };
        let mut gaps = Gaps::default();
        gaps.find("", schema_of(wanted), schema_of(installed));
        let origin = if resource == Resource::NODE_CLAIM { ", as the one in Kaito's chart is" } else { "" };
        let older = format!("the CRD of {name} is older than Tenon's{origin}");
        if !gaps.fields.is_empty() {
            // Tenon keeps its own state in claims. Elsewhere, only a setting that someone uses is lost.
            let gravity = if resource == Resource::NODE_CLAIM { gravity } else { Verdict::Warning };
            self.report(gravity, format!("{older}: the API server prunes {}", gaps.fields.join(", ")), INSTALL);
        }
        if !gaps.values.is_empty() {
            self.warn(format!("{older}: the API server rejects {}", gaps.values.join("; ")), INSTALL);
        }
        if wanted["subresources"]["status"].is_object() && !installed["subresources"]["status"].is_object() {
            self.report(gravity, format!("{name} has no status subresource, so no status can be written"), INSTALL);
        }
    }

    /// An uninstalled Karpenter leaves its conversion webhook behind in the CRD.
    async fn check_webhook(&mut self, resource: Resource, crd: &Value) -> Result<(), Error> {
        let service = &crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
        if !service.is_object() {
            return Ok(());
        }
        let key = ObjectKey::new(text(&service["namespace"]), text(&service["name"]));
        if self.get(Resource::new("v1", "Service", "services"), &key).await? == Some(Value::Null) {
            self.fail(
                format!("{resource} converts its versions through Service {key}, which does not exist"),
                "bring that webhook back until every object is stored as v1, then follow docs/upgrading.md",
            );
        }
        Ok(())
    }
}

pub(super) fn version_of(crd: &Value, resource: Resource) -> Option<&Value> {
    let name = resource.api_version.rsplit('/').next()?;
    items(&crd["spec"]["versions"]).iter().find(|version| version["name"] == name)
}

pub(super) fn schema_of(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

impl Gaps {
    fn find(&mut self, path: &str, wanted: &Value, installed: &Value) {
        if let Some(allowed) = installed["enum"].as_array() {
            let lacking = items(&wanted["enum"]).iter().filter(|value| !allowed.contains(value));
            let lacking: Vec<_> = lacking.map(text).collect();
            if !lacking.is_empty() {
                self.values.push(format!("{} in {path}", lacking.join(" and ")));
            }
        }
        if wanted["items"].is_object() && installed["items"].is_object() {
            self.find(&format!("{path}[]"), &wanted["items"], &installed["items"]);
        }
        let keeps_all = installed["x-kubernetes-preserve-unknown-fields"] == true
            || installed.get("additionalProperties").is_some();
        for (name, field) in wanted["properties"].as_object().into_iter().flatten() {
            let is_built_in = path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&&**name);
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            match installed["properties"].get(name) {
                Some(own) => self.find(&path, field, own),
                None if keeps_all || is_built_in => {}
                None => self.fields.push(path),
            }
        }
    }
}
