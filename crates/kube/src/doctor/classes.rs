//! Whether each NodePool has a node class that is there, is Ready and belongs to the provider.

use serde_json::Value;

use super::{Doctor, cause, condition, key_of, text};
use crate::{Error, Resource};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Simulated,
    Aws,
    Azure,
}

impl Provider {
    pub const ALL: [Self; 3] = [Self::Simulated, Self::Aws, Self::Azure];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Simulated => "simulated",
            Self::Aws => "aws",
            Self::Azure => "azure",
        }
    }

    pub(super) fn class(self) -> Resource {
        match self {
            Self::Simulated => Resource::KWOK_NODE_CLASS,
            Self::Aws => Resource::EC2_NODE_CLASS,
            Self::Azure => Resource::new("karpenter.azure.com/v1beta1", "AKSNodeClass", "aksnodeclasses"),
        }
    }

    fn is_named_by(self, pool: &Value) -> bool {
        let (named, class) = (class_ref(pool), self.class());
        named["group"] == class.group() && named["kind"] == class.kind
    }
}

fn class_ref(pool: &Value) -> &Value {
    &pool["spec"]["template"]["spec"]["nodeClassRef"]
}

impl Doctor<'_> {
    /// The one asked for, or else the only one that the pools name, or that has a class.
    pub(super) async fn provider(&mut self, pools: &[Value]) -> Result<Option<Provider>, Error> {
        if self.asked.provider.is_some() {
            return Ok(self.asked.provider);
        }
        let mut used = Provider::ALL.to_vec();
        used.retain(|provider| pools.iter().any(|pool| provider.is_named_by(pool)));
        if used.is_empty() {
            for provider in Provider::ALL {
                let classes = self.list(provider.class()).await?;
                used.extend(classes.is_some_and(|classes| !classes.is_empty()).then_some(provider));
            }
        }
        if let [provider] = used[..] {
            return Ok(Some(provider));
        }
        let how_many = if used.is_empty() { "no provider" } else { "several providers" };
        self.warn(
            format!("the cluster's objects point to {how_many}, so no node class is checked"),
            "name one with --provider",
        );
        Ok(None)
    }

    pub(super) async fn check_classes(&mut self, provider: Provider, pools: &[Value]) -> Result<(), Error> {
        self.check = "classes";
        let (kind, provider_name) = (provider.class().kind, provider.as_str());
        let Some(classes) = self.list(provider.class()).await? else { return Ok(()) };
        for pool in pools {
            let (pool_name, named) = (key_of(pool), class_ref(pool));
            let name = text(&named["name"]);
            let is_kaitos = pool["metadata"]["labels"]["karpenter.kaito.sh/managed-by"] == "kaito";
            if !provider.is_named_by(pool) {
                // The simulated provider serves Kaito's pools whatever class they name.
                if !(is_kaitos && provider == Provider::Simulated) {
                    let other = format!("{}.{}", text(&named["kind"]), text(&named["group"]));
                    self.warn(
                        format!("NodePool {pool_name} names a {other}, so the {provider_name} provider ignores it"),
                        format!("point its nodeClassRef at a {kind}, unless another provisioner serves it"),
                    );
                }
            } else if classes.iter().all(|class| class["metadata"]["name"] != name) {
                self.fail(
                    format!("NodePool {pool_name} names {kind} {name}, which does not exist"),
                    "create that class, or correct the pool's nodeClassRef",
                );
            }
        }
        for class in &classes {
            let name = key_of(class);
            let describe = format!("kubectl describe {} {name}", provider.class());
            match condition(class, "Ready") {
                _ if class["metadata"]["deletionTimestamp"].is_string() => self.warn(
                    format!("{kind} {name} is being deleted, and launches nothing"),
                    "move its NodePools to another class; it goes once its nodes have",
                ),
                Some(ready) if ready["status"] == "True" => self.ok(format!("{kind} {name} is Ready")),
                Some(ready) if ready["status"] == "False" => self.fail(
                    format!("{kind} {name} is not Ready: {}", cause(ready)),
                    format!("mend what `{describe}` shows as False"),
                ),
                _ => self.warn(
                    format!("{kind} {name} has not been resolved"),
                    format!("start `tenon run --provider {provider_name}`, and read its log if this stays"),
                ),
            }
        }
        if pools.is_empty() {
            self.warn(
                "there is no NodePool, so pending pods get no node",
                format!("create a NodePool and a {kind}, unless Tenon is to serve only Kaito"),
            );
        }
        Ok(())
    }
}
