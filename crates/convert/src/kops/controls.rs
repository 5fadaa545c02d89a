//! The `tenon.dev/` annotations and `rollingUpdate`, of a group or as its Cluster's defaults.

use serde_json::{Value as Json, json};
use tenon_api::{Decoder, InputError, Value};
use tenon_model::{Amount, Kind, SignedDuration, format_duration};

use super::{Source, text};
use crate::Result;
use crate::notes::Notes;

const POLICY: &str = "tenon.dev/consolidation-policy";
const CONSOLIDATE_AFTER: &str = "tenon.dev/consolidate-after";
const BUDGETS: &str = "tenon.dev/budgets";
const EXPIRE_AFTER: &str = "tenon.dev/expire-after";
const GRACE_PERIOD: &str = "tenon.dev/termination-grace-period";
const WEIGHT: &str = "tenon.dev/weight";
const LIMITS: &str = "tenon.dev/limits";
const STARTUP_TAINTS: &str = "tenon.dev/startup-taints";
pub const ROOT_DEVICE: &str = "tenon.dev/root-device";
const ALL: [&str; 9] =
    [POLICY, CONSOLIDATE_AFTER, BUDGETS, EXPIRE_AFTER, GRACE_PERIOD, WEIGHT, LIMITS, STARTUP_TAINTS, ROOT_DEVICE];

pub struct Controls {
    policy: Option<&'static str>,
    consolidate_after: Option<String>,
    budgets: Option<Vec<Json>>,
    expire_after: Option<String>,
    grace_period: Option<String>,
    weight: Option<u8>,
    limits: Option<Json>,
    /// The keys of the taints that something removes once the node is up.
    pub startup_taints: Option<Vec<String>>,
    pub root_device: Option<String>,
    max_unavailable: Option<String>,
    max_surge: Option<String>,
    drains: Option<bool>,
}

impl Controls {
    pub fn read(object: Value<'_>) -> Result<Self> {
        let annotations = object.at("metadata.annotations");
        // A misspelt budget would leave nodes unprotected.
        let is_unknown = |key: &str| key.starts_with("tenon.dev/") && !ALL.contains(&key);
        if let Some((_, value)) = annotations.entries()?.find(|(key, _)| is_unknown(key)) {
            return Err(value.invalid("not an annotation that Tenon knows", format!("use one of {}", ALL.join(", "))));
        }
        let policies = ["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"].map(|name| (name, name));
        let keys = |list: &str| list.split(',').map(|key| key.trim().to_owned()).collect();
        let rolling = object.at("spec.rollingUpdate").only(&["drainAndTerminate", "maxSurge", "maxUnavailable"])?;
        Ok(Self {
            policy: annotations.get(POLICY).choice(&policies)?,
            consolidate_after: annotations.get(CONSOLIDATE_AFTER).optional(lifetime)?,
            budgets: annotations.get(BUDGETS).optional(budgets)?,
            expire_after: annotations.get(EXPIRE_AFTER).optional(lifetime)?,
            grace_period: annotations.get(GRACE_PERIOD).optional(duration)?,
            weight: annotations.get(WEIGHT).int_within(1, 100)?,
            limits: annotations.get(LIMITS).optional(limits)?,
            startup_taints: annotations.get(STARTUP_TAINTS).text()?.map(keys),
            root_device: text(annotations.get(ROOT_DEVICE))?,
            max_unavailable: rolling.get("maxUnavailable").optional(amount)?,
            max_surge: rolling.get("maxSurge").optional(amount)?,
            drains: rolling.get("drainAndTerminate").bool()?,
        })
    }
}

impl<'a> Source<'a> {
    /// The group's setting, or else the Cluster's.
    pub(super) fn control<T>(self, field: impl Fn(&'a Controls) -> &'a Option<T>) -> Option<&'a T> {
        field(&self.group.controls).as_ref().or(field(&self.cluster.controls).as_ref())
    }
}

/// Writes the controls that are set into the spec of a pool.
pub fn apply(source: Source<'_>, spec: &mut Json, notes: &mut Notes) -> Result<()> {
    note_earlier_budgets(source, &spec["disruption"]["budgets"], notes);
    let settings: [(&[&str], Json); 5] = [
        (&["disruption", "consolidationPolicy"], json!(source.control(|set| &set.policy))),
        (&["disruption", "consolidateAfter"], json!(source.control(|set| &set.consolidate_after))),
        (&["disruption", "budgets"], json!(all_budgets(source, &spec["disruption"]["budgets"]))),
        (&["template", "spec", "expireAfter"], json!(source.control(|set| &set.expire_after))),
        (&["template", "spec", "terminationGracePeriod"], json!(source.control(|set| &set.grace_period))),
    ];
    for (path, value) in settings.into_iter().filter(|(_, value)| !value.is_null()) {
        *path.iter().fold(&mut *spec, |parent, field| &mut parent[*field]) = value;
    }
    // The CRD requires it wherever `disruption` is written.
    if spec["disruption"].is_object() && spec["disruption"]["consolidateAfter"].is_null() {
        spec["disruption"]["consolidateAfter"] = json!("0s");
    }
    let (weight, limits) = (source.control(|set| &set.weight), source.control(|set| &set.limits));
    if spec["replicas"].is_null() {
        weight.into_iter().for_each(|weight| spec["weight"] = json!(weight));
        for (resource, limit) in limits.and_then(Json::as_object).into_iter().flatten() {
            spec["limits"][resource] = limit.clone();
        }
    } else if source.group.controls.weight.is_some() || source.group.controls.limits.is_some() {
        let problem = format!("minSize makes a pool of fixed size, which can have neither {WEIGHT} nor {LIMITS}");
        return Err(InputError::new(problem, "remove minSize, or the annotation"));
    } else if weight.is_some() || limits.is_some() {
        notes.add(&source.subject(), "a pool of fixed size does not take the Cluster's weight and limits");
    }
    Ok(())
}

/// A pool of the input may have budgets already, such as the one that keeps a Provisioner's drift off.
fn note_earlier_budgets(source: Source<'_>, present: &Json, notes: &mut Notes) {
    let is_for_drift = |budget: &&Json| budget["reasons"] == json!(["Drifted"]) && budget["schedule"].is_null();
    let (given, allowance) = (source.control(|set| &set.budgets), drift_allowance(source));
    for budget in present.as_array().into_iter().flatten().filter(is_for_drift) {
        let nodes = &budget["nodes"];
        let note = match given {
            _ if allowance.is_some_and(|own| *nodes == own) => continue,
            Some(given) if !given.contains(budget) => {
                format!("{BUDGETS} replaces the pool's budget of {nodes} for Drifted; add it there to keep it")
            }
            None if allowance.is_some() => {
                format!(
                    "the pool's budget of {nodes} for Drifted stays beside rollingUpdate's; remove it if it is stale"
                )
            }
            _ => continue,
        };
        notes.add(&source.subject(), note);
    }
}

/// Of the budgets that apply at one time, the tightest counts.
fn all_budgets(source: Source<'_>, present: &Json) -> Option<Vec<Json>> {
    let given = source.control(|set| &set.budgets).or(present.as_array()).cloned();
    let Some(nodes) = drift_allowance(source) else { return given };
    // v1's default covers every reason, and would cap a larger allowance.
    let mut budgets = given.unwrap_or_else(|| vec![json!({"nodes": "10%", "reasons": ["Empty", "Underutilized"]})]);
    let budget = json!({"nodes": nodes, "reasons": ["Drifted"]});
    if !budgets.contains(&budget) {
        budgets.push(budget);
    }
    Some(budgets)
}

fn drift_allowance(source: Source<'_>) -> Option<&str> {
    if source.control(|set| &set.drains) == Some(&false) {
        return Some("0");
    }
    let is_some = |amount: &&String| amount.trim_end_matches('%').parse() != Ok(0);
    let (unavailable, surge) = (source.control(|set| &set.max_unavailable), source.control(|set| &set.max_surge));
    // To kOps, zero means "replace first", as Tenon always does. As a budget it would stop updates for good.
    let allowance = unavailable.filter(is_some).or(surge.filter(is_some));
    unavailable.or(surge).map(|_| allowance.map_or("1", String::as_str))
}

fn amount(value: Value<'_>) -> Result<String> {
    let written = value.required(text)?;
    let invalid = || value.invalid("not a number of nodes", "write a count such as 2, or a percentage up to 100%");
    Amount::parse(&written).map(|_| written).ok_or_else(invalid)
}

fn duration(value: Value<'_>) -> Result<String> {
    let span = value.required(Value::duration)?;
    if span.is_negative() || span.subsec_nanos() != 0 {
        return Err(value.invalid("not a whole number of seconds", "write hours, minutes and seconds, such as 1h30m"));
    }
    let written = value.required(text)?;
    let is_plain = written.ends_with(['h', 'm', 's']) && written.chars().all(|c| "0123456789hms".contains(c));
    Ok(if is_plain && !written.contains("ms") { written } else { whole_seconds(span) })
}

pub fn whole_seconds(span: SignedDuration) -> String {
    format_duration(SignedDuration::from_secs(span.as_secs()))
}

fn lifetime(value: Value<'_>) -> Result<String> {
    value.lifetime()?;
    if value.text()? == Some("Never") { Ok("Never".into()) } else { duration(value) }
}

fn budgets(value: Value<'_>) -> Result<Vec<Json>> {
    const REMEDY: &str =
        r#"write a list such as [{nodes: 10%}, {nodes: 0, schedule: "0 9 * * mon-fri", duration: 8h}]"#;
    let Json::Array(mut budgets) = embedded(value, REMEDY)? else { return Err(value.invalid("not a list", REMEDY)) };
    if !(1..50).contains(&budgets.len()) {
        return Err(value.invalid("expected from 1 to 49 budgets", REMEDY));
    }
    for budget in &mut budgets {
        let Some(nodes) = budget.get_mut("nodes") else { return Err(value.invalid("a budget lacks nodes", REMEDY)) };
        quote_number(nodes);
        let is_in_minutes = |span: &str| {
            let span = span.strip_suffix("0s").filter(|rest| rest.ends_with(['h', 'm'])).unwrap_or(span);
            span.ends_with(['h', 'm']) && span.chars().all(|c| "0123456789hm".contains(c))
        };
        if budget.get("duration").is_some_and(|span| !span.as_str().is_some_and(is_in_minutes)) {
            return Err(value.invalid("a budget's duration is not in hours and minutes", REMEDY));
        }
    }
    check(value, json!({"disruption": {"budgets": budgets}}), REMEDY)?;
    Ok(budgets)
}

fn limits(value: Value<'_>) -> Result<Json> {
    const REMEDY: &str = "write a map such as {cpu: 200, memory: 800Gi}";
    let mut limits = embedded(value, REMEDY)?;
    limits.as_object_mut().ok_or_else(|| value.invalid("not a map", REMEDY))?.values_mut().for_each(quote_number);
    check(value, json!({"limits": limits}), REMEDY)?;
    Ok(limits)
}

/// An annotation is text, so lists and maps are YAML inside it.
fn embedded(value: Value<'_>, remedy: &str) -> Result<Json> {
    let quoted = |_| value.invalid("an annotation must be text", "put the value in single quotes, or after a |");
    let yaml = value.required(Value::text).map_err(quoted)?;
    serde_saphyr::from_str(yaml).map_err(|_| value.invalid("not YAML", remedy))
}

fn quote_number(value: &mut Json) {
    if value.is_number() {
        *value = value.to_string().into();
    }
}

/// Judges part of a spec as that of a NodePool, and blames the annotation.
fn check(value: Value<'_>, mut spec: Json, remedy: &str) -> Result<()> {
    spec["template"] = json!({"spec": {"requirements": []}});
    let pool = json!({"metadata": {"name": "pool"}, "spec": spec});
    Decoder::check(Kind::NodePool, &pool).map_err(|error| value.invalid(error, remedy))
}
