//! Turns the objects of older Karpenter releases, and kOps's InstanceGroups, into v1 objects.
//!
//! Give a [`Converter`] every object, in any order, and finish it. It reads no files and asks no cloud.

mod kops;
mod legacy;
mod notes;
mod retired;

use serde_json::Value as Json;
use tenon_api::{Convert, Foreign, InputError, Value, parse_object};

use kops::Kops;
pub use kops::KopsOptions;
use legacy::Legacy;
use retired::RetiredNames;

pub type Result<T, E = InputError> = std::result::Result<T, E>;

/// What the objects themselves do not say.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// For templates that name none. It wins over the ConfigMap karpenter-global-settings.
    pub instance_profile: Option<String>,
    /// The result is only priced, never applied. What only a launch needs may then be missing, and objects that are
    /// v1 already are left to the caller.
    pub for_planning: bool,
    pub kops: KopsOptions,
}

#[derive(Clone, Debug, Default)]
pub struct Conversion {
    /// Classes, then NodePools, then NodeClaims. A NodePool has its Provisioner's name and a NodeClaim its Machine's;
    /// follow `nodeClassRef` for the class. Of old metadata the name, labels and annotations remain, less hashes.
    /// Only a NodeClaim keeps its status.
    pub objects: Vec<Json>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Converter {
    options: Options,
    kops: Kops,
    legacy: Legacy,
    retired: RetiredNames,
}

impl Converter {
    pub fn new(options: Options) -> Self {
        Self { legacy: Legacy::new(options.for_planning), options, ..Self::default() }
    }

    pub fn for_planning() -> Self {
        Self::new(Options { for_planning: true, ..Options::default() })
    }

    /// Says whether it took the object. It takes Karpenter's kinds of any version, the ConfigMap
    /// karpenter-global-settings, the output of `aws ec2 describe-launch-template-versions`, and kOps's kinds.
    /// Any other object is only checked for retired labels, annotations and taints.
    pub fn add(&mut self, found: Foreign<'_>) -> Result<bool> {
        self.retired.check(found);
        Ok(self.kops.add(found)? || self.legacy.add(found)?)
    }

    /// Like [`Converter::add`], for an object from an API server. It must have `apiVersion` and `kind`.
    pub fn add_json(&mut self, object: &Json) -> Result<bool> {
        let add = |object: Value<'_>| {
            let field = |name| object.get(name).text().map(Option::unwrap_or_default);
            self.add(Foreign { api_version: field("apiVersion")?, kind: field("kind")?, object })
        };
        parse_object(object.to_string().as_bytes(), add).map_err(|error| error.about(notes::subject(object)))
    }

    pub fn finish(mut self) -> Result<Conversion> {
        let mut conversion = self.legacy.finish(&self.options, &mut self.kops)?;
        self.kops.finish(&self.options, &mut conversion)?;
        conversion.warnings.extend(self.retired.warnings(self.options.for_planning));
        conversion
            .objects
            .sort_by_key(|object| ["NodePool", "NodeClaim"].iter().position(|kind| object["kind"] == *kind));
        Ok(conversion)
    }
}

impl Convert for Converter {
    fn offer(&mut self, found: Foreign<'_>) -> Result<bool> {
        self.add(found)
    }

    fn converted(&mut self) -> Result<(Vec<Json>, Vec<String>)> {
        std::mem::take(self).finish().map(|conversion| (conversion.objects, conversion.warnings))
    }
}
