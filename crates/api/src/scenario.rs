//! The Scenario kind, `tenon.dev/v1alpha1`.

use tenon_model::{
    Action, CapacityType, CloudAction, CloudEffect, DailyLoad, Name, ObjectKey, OfferingSelector, Repricing, Scenario,
    Share, SignedDuration, WorkloadKind,
};

use crate::decode::pod_count;
use crate::document::Value;
use crate::error::Result;
use crate::manifests::{Foreign, deletion};

const API_VERSION: &str = "tenon.dev/v1alpha1";
const ACTIONS: [&str; 7] = ["scale", "apply", "delete", "unavailable", "price", "interrupt", "failNodes"];
const SELECTORS: [&str; 3] = ["instanceTypes", "zones", "capacityTypes"];
/// As on EC2.
const DEFAULT_NOTICE: SignedDuration = SignedDuration::from_mins(2);
const DEFAULT_PEAK: SignedDuration = SignedDuration::from_hours(14);
const DEFAULT_STEP: SignedDuration = SignedDuration::from_mins(15);
const MOST_PRICE_FACTOR: f64 = 1000.0;

pub(crate) enum Entry<'a> {
    Ready(Action),
    /// An object or a list of them, to be read as any manifest is.
    Apply(Value<'a>),
}

/// Other projects have a Scenario too, each in a group with a dot in it.
pub(crate) fn is_ours(Foreign { api_version, kind, .. }: Foreign<'_>) -> bool {
    api_version.starts_with("tenon.dev") || (kind == "Scenario" && !api_version.contains('.'))
}

/// The Scenario without its events, and those.
pub(crate) fn read(found: Foreign<'_>) -> Result<(Scenario, Vec<(SignedDuration, Entry<'_>)>)> {
    let Foreign { api_version, object, .. } = found;
    object.get("kind").choice(&[("Scenario", ())])?;
    if api_version != API_VERSION {
        return Err(object.get("apiVersion").invalid("not a version that Tenon reads", format!("write {API_VERSION}")));
    }
    let spec = object.only(&["apiVersion", "kind", "metadata", "spec"])?.get("spec");
    spec.only(&["duration", "bootTime", "spotDiscountPercent", "events", "dailyLoad"])?;
    let scenario = Scenario {
        duration: spec.get("duration").duration()?,
        boot_time: spec.get("bootTime").duration()?,
        spot_discount: spec.get("spotDiscountPercent").int_within(0, 100)?,
        daily_loads: spec.get("dailyLoad").list(daily_load)?,
        ..Scenario::default()
    };
    Ok((scenario, spec.get("events").list(event)?))
}

fn event(event: Value<'_>) -> Result<(SignedDuration, Entry<'_>)> {
    event.only(&[&["at"], &ACTIONS[..]].concat())?;
    let at = event.get("at").required(Value::duration)?;
    let mut actions = event.entries()?.filter(|(key, _)| *key != "at");
    let Some((name, body)) = actions.next() else {
        return Err(event.invalid("nothing happens in it", format!("add one of {}", ACTIONS.join(", "))));
    };
    if let Some((_, second)) = actions.next() {
        return Err(second.bad_key(&format!("is in one event with {name}"), "give each an event of its own"));
    }
    if !body.exists() {
        return Err(body.invalid("expected its fields", "indent them under it, or write {} for the defaults"));
    }
    let action = match name {
        "apply" => return Ok((at, Entry::Apply(body))),
        "scale" => scale(body)?,
        "delete" => deletion(body.only(&["apiVersion", "kind", "namespace", "name"])?)?,
        "unavailable" => in_cloud(body, ["remaining", "for"], unavailable)?,
        "price" => in_cloud(body, ["factor", "perHour", "for"], price)?,
        "interrupt" => in_cloud(body, ["percent", "count", "notice"], interrupt)?,
        _ => in_cloud(body, ["percent", "count"], |body| Ok(CloudEffect::Fail { share: share(body)? }))?,
    };
    Ok((at, Entry::Ready(action)))
}

fn scale(scale: Value<'_>) -> Result<Action> {
    let (kind, key) = workload(scale.only(&["kind", "namespace", "name", "replicas"])?)?;
    Ok(Action::Scale { kind, key, replicas: scale.get("replicas").required(pod_count)? })
}

fn workload(value: Value<'_>) -> Result<(WorkloadKind, ObjectKey)> {
    let kinds = WorkloadKind::ALL.map(|kind| (kind.as_str(), kind));
    let namespace = value.get("namespace").nonempty()?.unwrap_or("default");
    let key = ObjectKey::new(namespace, value.get("name").required(Value::nonempty)?);
    Ok((value.get("kind").choice(&kinds)?.unwrap_or(WorkloadKind::Deployment), key))
}

fn daily_load(load: Value<'_>) -> Result<DailyLoad> {
    let (kind, key) = workload(load.only(&["kind", "namespace", "name", "min", "max", "peakAt", "every"])?)?;
    let (min, max) = (load.get("min").required(pod_count)?, load.get("max").required(pod_count)?);
    if max < min {
        return Err(load.get("max").invalid("less than min", format!("write {min} or more")));
    }
    let every = load.get("every").duration()?.unwrap_or(DEFAULT_STEP);
    if every < SignedDuration::from_mins(1) {
        return Err(load.get("every").invalid("too short", "write 1m or more"));
    }
    Ok(DailyLoad { kind, key, min, max, peak_at: load.get("peakAt").duration()?.unwrap_or(DEFAULT_PEAK), every })
}

fn in_cloud<const N: usize>(
    body: Value<'_>,
    fields: [&str; N],
    effect: impl FnOnce(Value<'_>) -> Result<CloudEffect>,
) -> Result<Action> {
    body.only(&[&SELECTORS[..], &fields[..]].concat())?;
    let patterns = |key| body.get(key).list(|item| item.required(Value::nonempty).map(Name::from));
    let capacity_types = CapacityType::ALL.map(|own| (own.as_str(), own));
    let selector = OfferingSelector {
        instance_types: patterns("instanceTypes")?,
        zones: patterns("zones")?,
        capacity_types: body.get("capacityTypes").list(|item| item.required(|item| item.choice(&capacity_types)))?,
    };
    Ok(Action::Cloud(Box::new(CloudAction { selector, effect: effect(body)? })))
}

fn unavailable(body: Value<'_>) -> Result<CloudEffect> {
    let remaining = body.get("remaining").int()?.unwrap_or(0);
    Ok(CloudEffect::Unavailable { remaining, lasts: body.get("for").duration()? })
}

fn price(body: Value<'_>) -> Result<CloudEffect> {
    let change = match (body.get("factor").float()?, body.get("perHour").price()?) {
        (Some(factor), None) if (0.0..=MOST_PRICE_FACTOR).contains(&factor) => {
            Repricing::Times((factor * Repricing::MILLION as f64).round() as u64)
        }
        (Some(_), None) => {
            let remedy = format!("write a number from 0 to {MOST_PRICE_FACTOR}");
            return Err(body.get("factor").invalid("the number is out of range", remedy));
        }
        (None, Some(price)) => Repricing::To(price),
        _ => return Err(body.invalid("expected either factor or perHour", "write factor: 1.5, or perHour: 0.05")),
    };
    Ok(CloudEffect::Price { change, lasts: body.get("for").duration()? })
}

fn interrupt(body: Value<'_>) -> Result<CloudEffect> {
    let notice = body.get("notice").duration()?.unwrap_or(DEFAULT_NOTICE);
    Ok(CloudEffect::Interrupt { share: share(body)?, notice })
}

fn share(body: Value<'_>) -> Result<Share> {
    match (body.get("percent").int_within(0, 100)?, body.get("count").int()?) {
        (percent, None) => Ok(Share::Percent(percent.unwrap_or(100))),
        (None, Some(count)) => Ok(Share::Count(count)),
        (Some(_), Some(_)) => Err(body.get("count").bad_key("is given beside percent", "keep one of them")),
    }
}
