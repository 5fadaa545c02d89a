//! Whether the account may do all that `tenon run` does.

use futures::future::try_join_all;
use serde_json::{Value, json};
use tenon_model::ObjectKey;

use super::needs::{Need, needs};
use super::{Doctor, Provider, Verdict};
use crate::cluster::Failure;
use crate::{Error, Resource};

const REVIEW: Resource = Resource::new("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews");
const OWN_REVIEW: Resource =
    Resource::new("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");

impl Doctor<'_> {
    pub(super) async fn check_permissions(
        &mut self,
        provider: Option<Provider>,
        lease: &ObjectKey,
    ) -> Result<(), Error> {
        self.check = "permissions";
        let mut who = "the caller".to_owned();
        if let Some(account) = &self.asked.service_account {
            who = format!("ServiceAccount {account}");
            if self.get(Resource::new("v1", "ServiceAccount", "serviceaccounts"), account).await? == Some(Value::Null) {
                self.fail(format!("{who} does not exist"), "create it, or correct --service-account");
            }
        }
        let needs = needs(self.asked, provider, lease, self.serves(Resource::MACHINE).await?);
        let denied = match try_join_all(needs.iter().map(|need| self.denied(need))).await {
            Ok(denied) => denied,
            Err(failure) if failure.is(403) => {
                let remedy = format!("run doctor as someone who may create {REVIEW}, or as that account itself");
                self.warn(format!("could not check what {who} may do: {failure}"), remedy);
                return Ok(());
            }
            Err(failure) => return self.unread(REVIEW, failure),
        };
        for (need, verbs) in needs.iter().zip(denied).filter(|(_, verbs)| !verbs.is_empty()) {
            self.report_denied(&who, need, &verbs.join(", "));
        }
        let mode = if self.asked.mode.is_shadow { "in shadow".into() } else { format!("with Lease {lease}") };
        self.ok_if_silent(format!("{who} may do all that Tenon needs, {mode}"));
        Ok(())
    }

    fn report_denied(&mut self, who: &str, need: &Need, verbs: &str) {
        let Need { resource, subresource, within, otherwise, .. } = need;
        let part = if subresource.is_empty() { String::new() } else { format!("/{subresource}") };
        let (place, role) = match &*within.namespace {
            "" => (String::new(), "ClusterRole".to_owned()),
            namespace => (format!(" in {namespace}"), format!("Role in {namespace}")),
        };
        let effect = otherwise.map(|effect| format!(", so {effect}")).unwrap_or_default();
        let mut rule = format!("apiGroups: [{:?}], resources: [{}{part}]", resource.group(), resource.plural);
        if !within.name.is_empty() {
            rule += &format!(", resourceNames: [{:?}]", &*within.name);
        }
        self.report(
            if otherwise.is_some() { Verdict::Warning } else { Verdict::Failure },
            format!("{who} may not {verbs} {resource}{part}{place}{effect}"),
            format!("add to its {role}: {{{rule}, verbs: [{verbs}]}}"),
        );
    }

    async fn denied(&self, need: &Need) -> Result<Vec<&'static str>, Failure> {
        let mut denied = Vec::new();
        for verb in need.verbs {
            let mut spec = json!({"resourceAttributes": {
                "group": need.resource.group(),
                "resource": need.resource.plural,
                "subresource": need.subresource,
                "namespace": need.within.namespace,
                "name": need.within.name,
                "verb": verb,
            }});
            let mut review = OWN_REVIEW;
            if let Some(ObjectKey { namespace, name }) = &self.asked.service_account {
                review = REVIEW;
                spec["user"] = json!(format!("system:serviceaccount:{namespace}:{name}"));
                let peers = format!("system:serviceaccounts:{namespace}");
                spec["groups"] = json!(["system:authenticated", "system:serviceaccounts", peers]);
            }
            let body = json!({"apiVersion": review.api_version, "kind": review.kind, "spec": spec});
            let reply: Value = serde_json::from_str(&self.cluster.post(&review.collection(""), &body).await?)?;
            denied.extend((reply["status"]["allowed"] != true).then_some(*verb));
        }
        Ok(denied)
    }
}
