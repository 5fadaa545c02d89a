//! Karpenter's own kinds, of every generation. Each object is converted as far as it can be when it is read, while
//! errors can still point at a line. What depends on other objects waits for [`Legacy::finish`].

mod claim;
mod class;
mod edit;
mod kubelet;
mod launch_template;
mod metadata;
mod pool;
mod schema;
mod selector;
mod settings;

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use tenon_api::{Decoder, Foreign, InputError, Value};
use tenon_model::{Kind, keys};

use crate::kops::Kops;
use crate::notes::Notes;
use crate::retired::PROVISIONER_NAME;
use crate::{Conversion, Options, Result};
use edit::{layered, put, put_default, take, text};
use launch_template::LaunchTemplates;
use metadata::AWS_CLASS;
use schema::Shape::Required;
use settings::Settings;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Generation {
    Alpha,
    Beta,
    V1,
}

/// A v1 object in the making.
#[derive(Clone, PartialEq)]
struct Draft {
    object: Json,
    /// What the user knows it as.
    subject: String,
    generation: Generation,
    /// Whether it differs from what was read.
    is_changed: bool,
    /// A pool's or claim's settings, which belong in its class. May be null.
    kubelet: Json,
    /// The class that a pool named before any was split.
    named_class: String,
}

/// By name.
type Drafts = BTreeMap<String, Draft>;

impl Draft {
    fn new(api_version: &str, kind: &str, metadata: Json, subject: String, generation: Generation) -> Self {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        let is_changed = generation != Generation::V1;
        Self { object, subject, generation, is_changed, kubelet: Json::Null, named_class: String::new() }
    }

    fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }
}

#[derive(Default)]
pub struct Legacy {
    classes: Drafts,
    pools: Drafts,
    claims: Drafts,
    /// Classes from inline providers, by the name of their pool.
    inline: Drafts,
    /// Objects that nothing else depends on.
    others: Vec<Json>,
    settings: Settings,
    launch_templates: LaunchTemplates,
    notes: Notes,
}

impl Legacy {
    pub fn new(for_planning: bool) -> Self {
        let mut legacy = Self::default();
        legacy.notes.for_planning = for_planning;
        legacy
    }

    pub fn add(&mut self, found: Foreign<'_>) -> Result<bool> {
        let Foreign { api_version, kind, object } = found;
        match (api_version, kind) {
            ("karpenter.sh/v1alpha5", "Provisioner" | "Machine")
            | ("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate") => {
                self.add_old(found, Generation::Alpha)?;
            }
            ("karpenter.sh/v1beta1", "NodePool" | "NodeClaim") | ("karpenter.k8s.aws/v1beta1", AWS_CLASS) => {
                self.add_old(found, Generation::Beta)?;
            }
            ("karpenter.sh/v1", "NodePool") | ("karpenter.k8s.aws/v1", AWS_CLASS) => return self.add_current(found),
            (_, "") if object.is_map() && object.get("LaunchTemplateVersions").exists() => {
                self.launch_templates.add(object.get("LaunchTemplateVersions"))?;
            }
            _ if Settings::are_in(found) => self.settings = Settings::read(object.get("data"), &mut self.notes)?,
            (_, "Node") if self.notes.for_planning => return self.add_node(object),
            ("karpenter.sh/v1alpha5" | "karpenter.k8s.aws/v1alpha1", _) => return Err(unknown(found)),
            (_, "Provisioner" | "Machine" | "AWSNodeTemplate") if api_version.starts_with("karpenter.") => {
                return Err(unknown(found));
            }
            _ if self.notes.for_planning => return Ok(false),
            ("karpenter.sh/v1", "NodeClaim")
            | (_, "NodeOverlay" | "AKSNodeClass" | "KWOKNodeClass" | "CapacityBuffer") => {
                self.others.push(whole(found)?);
            }
            _ if api_version.starts_with("karpenter.") => return Err(unknown(found)),
            ("", "Provisioner" | "AWSNodeTemplate" | "NodePool" | "NodeClaim" | AWS_CLASS) => {
                return Err(unknown(found));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn add_old(&mut self, Foreign { kind, object, .. }: Foreign<'_>, generation: Generation) -> Result<()> {
        let (spec, notes) =
            (object.only(&["apiVersion", "kind", "metadata", "spec", "status"])?.get("spec"), &mut self.notes);
        let name = object.at("metadata.name").required(Value::nonempty)?;
        let subject = format!("{kind} {}", name.escape_debug());
        let metadata = metadata::read(object.get("metadata"), &subject, notes)?;
        let core = |kind| Draft::new("karpenter.sh/v1", kind, metadata.clone(), subject.clone(), generation);
        match kind {
            "Provisioner" => {
                let mut pool = core("NodePool");
                let provider = pool::from_provisioner(&mut pool, spec, notes)?;
                self.inline.remove(name);
                if !provider.is_null() {
                    let mut class = class::draft(json!({}), subject, generation);
                    class::from_template(&mut class, provider, notes)?;
                    self.inline.insert(name.into(), class);
                }
                insert(&mut self.pools, pool, notes)
            }
            "NodePool" => {
                let mut pool = core("NodePool");
                pool::from_beta(&mut pool, spec, notes)?;
                insert(&mut self.pools, pool, notes)
            }
            "Machine" | "NodeClaim" => {
                let mut claim = core("NodeClaim");
                claim::read(&mut claim, object, notes)?;
                insert(&mut self.claims, claim, notes)
            }
            _ => {
                let mut class = class::draft(metadata, subject, generation);
                match generation {
                    Generation::Alpha => {
                        class::from_template(&mut class, Required(&schema::TEMPLATE).read(spec)?, notes)?
                    }
                    _ => class::from_beta(&mut class, Required(&schema::BETA_CLASS).read(spec)?),
                }
                insert(&mut self.classes, class, notes)
            }
        }
    }

    /// Old objects may refer to it.
    fn add_current(&mut self, found: Foreign<'_>) -> Result<bool> {
        let object = whole(found)?;
        let subject = crate::notes::subject(&object);
        let mut draft = Draft { object, ..Draft::new("", "", Json::Null, subject, Generation::V1) };
        if draft.name().is_empty() {
            self.others.extend((!self.notes.for_planning).then_some(draft.object));
            return Ok(!self.notes.for_planning);
        }
        // Only the shape that later steps rely on is checked here.
        let drafts = if found.kind == AWS_CLASS {
            found.object.get("spec").entries().map(drop)?;
            &mut self.classes
        } else {
            found.object.at("spec.template.spec.nodeClassRef.name").text()?;
            pool::lift_kubelet_annotation(&mut draft, found.object, &mut self.notes)?;
            &mut self.pools
        };
        let is_taken = draft.is_changed || !self.notes.for_planning;
        insert(drafts, draft, &mut self.notes)?;
        Ok(is_taken)
    }

    /// A plan takes an old node to have moved over with its Machine.
    fn add_node(&mut self, node: Value<'_>) -> Result<bool> {
        let labels = node.at("metadata.labels");
        if !labels.is_map() || !labels.get(PROVISIONER_NAME).exists() || labels.get(keys::NODE_POOL).exists() {
            return Ok(false);
        }
        let mut moved = node.to_json()?;
        moved["kind"] = "Node".into();
        moved["metadata"]["labels"] = schema::TEXTS.read(labels)?;
        moved["metadata"]["labels"][keys::NODE_POOL] = labels.get(PROVISIONER_NAME).text()?.into();
        self.others.push(moved);
        Ok(true)
    }

    pub fn finish(mut self, options: &Options, kops: &mut Kops) -> Result<Conversion> {
        self.name_inline_classes();
        self.resolve_launch_templates(options, kops)?;
        self.apply_settings(options)?;
        let Self { mut classes, mut pools, mut claims, others, mut notes, .. } = self;
        kubelet::move_to_classes(&mut pools, &mut classes, &mut notes)?;
        for claim in claims.values_mut() {
            if !claim::follow_owner(claim, &pools, &classes, &mut notes) {
                kubelet::note_unmoved(claim, &mut notes);
            }
        }
        let mut objects = Vec::new();
        for (kind, drafts) in [(Kind::NodeClass, classes), (Kind::NodePool, pools), (Kind::NodeClaim, claims)] {
            for draft in drafts.into_values().filter(|draft| draft.is_changed || !options.for_planning) {
                if draft.is_changed {
                    let about = format!("{}, once converted", draft.subject);
                    Decoder::check(kind, &draft.object).map_err(|error| error.about(about))?;
                }
                objects.push(draft.object);
            }
        }
        objects.extend(others);
        Ok(Conversion { objects, warnings: notes.into_warnings() })
    }

    /// Each is named after its pool, unless another class has that name or another pool asks for it.
    fn name_inline_classes(&mut self) {
        for (pool_name, mut class) in std::mem::take(&mut self.inline) {
            let is_asked_for = self.pools.values().any(|pool| *class_name(pool) == pool_name);
            let name = if is_asked_for || self.classes.contains_key(&pool_name) {
                free_name(&self.classes, &format!("{pool_name}-inline"))
            } else {
                pool_name.clone()
            };
            let Some(pool) = self.pools.get_mut(&pool_name).filter(|pool| pool.generation == Generation::Alpha) else {
                continue;
            };
            pool.object["spec"]["template"]["spec"]["nodeClassRef"]["name"] = json!(name);
            class.object["metadata"]["name"] = json!(name);
            self.classes.insert(name, class);
        }
    }

    fn resolve_launch_templates(&mut self, options: &Options, kops: &mut Kops) -> Result<()> {
        let mut missing = Vec::new();
        for class in self.classes.values_mut().filter(|class| class.generation == Generation::Alpha) {
            let (own, subject) = (&mut class.object["spec"], &class.subject);
            let Json::String(name) = take(own, "launchTemplate") else { continue };
            let described = self.launch_templates.class_spec(&name, subject, &mut self.notes);
            let mut spec = match described.or_else(|| kops.class_spec(&name, options, &mut self.notes)) {
                Some(spec) => spec.map_err(|error| error.about(subject))?,
                None if self.notes.for_planning => {
                    self.notes.add(subject, "its launch template is not in the input, so the disk size is assumed");
                    json!({"amiFamily": "Custom"})
                }
                None => {
                    missing.push(format!("{subject} uses the launch template {name:?}"));
                    continue;
                }
            };
            let tags = layered(&spec["tags"], &take(own, "tags"));
            put(&mut spec, "tags", tags);
            for field in ["subnetSelectorTerms", "context"] {
                put(&mut spec, field, take(own, field));
            }
            for (field, _) in edit::entries(own) {
                self.notes.add_for_cluster(subject, format!("left out {field}, which the launch template overrode"));
            }
            *own = spec;
        }
        if missing.is_empty() {
            return Ok(());
        }
        let problem = format!(
            "{}. v1 has no launch templates, and these fields of the class are missing: amiFamily, amiSelectorTerms, \
             securityGroupSelectorTerms, instanceProfile, blockDeviceMappings, metadataOptions, userData",
            missing.join(", and ")
        );
        let remedy = "add with -f the output of `aws ec2 describe-launch-template-versions --launch-template-name NAME`, \
                      or of `kops get all -o yaml`";
        Err(InputError::new(problem, remedy))
    }

    fn apply_settings(&mut self, options: &Options) -> Result<()> {
        let (settings, notes) = (&self.settings, &mut self.notes);
        for class in self.classes.values_mut().filter(|class| class.generation != Generation::V1) {
            let mut profile = options.instance_profile.as_deref();
            if class.generation == Generation::Alpha {
                let tags = layered(&settings.tags, &class.object["spec"]["tags"]);
                put(&mut class.object["spec"], "tags", tags);
                profile = profile.or(settings.instance_profile.as_deref());
            }
            class::complete(class, profile, notes).map_err(|error| error.about(&class.subject))?;
        }
        for pool in self.pools.values_mut().filter(|pool| pool.generation == Generation::Alpha) {
            pool::add_budgets(pool, settings.drift_was_on, notes);
            put_default(&mut pool.kubelet, "maxPods", settings.max_pods);
        }
        Ok(())
    }
}

fn class_name(pool: &Draft) -> &Json {
    &pool.object["spec"]["template"]["spec"]["nodeClassRef"]["name"]
}

/// The items of a typed list leave out their type.
fn whole(found: Foreign<'_>) -> Result<Json> {
    let mut object = found.object.to_json()?;
    object["apiVersion"] = found.api_version.into();
    object["kind"] = found.kind.into();
    Ok(object)
}

fn unknown(found: Foreign<'_>) -> InputError {
    let remedy = "Tenon converts karpenter.sh/v1alpha5 Provisioner and Machine, karpenter.k8s.aws/v1alpha1 \
                  AWSNodeTemplate, and v1beta1 NodePool, NodeClaim and EC2NodeClass";
    found.object.get("apiVersion").invalid(format!("it has no kind {:?}", found.kind), remedy)
}

/// A later object replaces an earlier one, as with `kubectl apply`.
fn insert(drafts: &mut Drafts, draft: Draft, notes: &mut Notes) -> Result<()> {
    if let Some(earlier) = drafts.get(draft.name()).filter(|earlier| **earlier != draft) {
        // The alpha kinds lived beside the later ones, so this is another object and not an edit.
        if (earlier.generation == Generation::Alpha) != (draft.generation == Generation::Alpha) && !notes.for_planning {
            let problem = format!("it would have the same kind and name as {}", earlier.subject);
            return Err(InputError::new(problem, "rename one of them, or leave it out"));
        }
        if earlier.is_changed || !notes.for_planning {
            notes.add(&draft.subject, "used the last of several different definitions");
        }
    }
    drafts.insert(draft.name().into(), draft);
    Ok(())
}

/// A name that no class has, short enough for the label that carries it on nodes.
fn free_name(classes: &Drafts, wanted: &str) -> String {
    let stem = wanted[..wanted.floor_char_boundary(58)].trim_end_matches(['-', '.']);
    let mut candidates = (1..).map(|nth| if nth == 1 { stem.to_owned() } else { format!("{stem}-{nth}") });
    candidates.find(|name| !classes.contains_key(name)).expect("there are only so many classes")
}
