//! Restates a class's kubelet, Linux and DNS settings in the names and units of the AKS API.

use serde_json::{Map, Value as Json, json};
use tenon_model::{Quantity, parse_duration};

use crate::client::text;

type Fields = Map<String, Json>;

pub fn kubelet(settings: &Fields) -> Json {
    restate(settings, |name, value| match name {
        "containerLogMaxSize" => ("containerLogMaxSizeMB".into(), mebibytes(value)),
        "imageGCHighThresholdPercent" => ("imageGcHighThreshold".into(), value.clone()),
        "imageGCLowThresholdPercent" => ("imageGcLowThreshold".into(), value.clone()),
        "podPidsLimit" => ("podMaxPids".into(), value.clone()),
        _ => (name.replace("CFS", "Cfs"), value.clone()),
    })
}

pub fn linux(settings: &Fields) -> Json {
    let sysctl = |name: &str, value: &Json| match name {
        "netIPv4TCPKeepaliveIntvl" => ("netIpv4TcpkeepaliveIntvl".into(), value.clone()),
        _ => (name.replace("IP", "Ip").replace("TCP", "Tcp"), value.clone()),
    };
    restate(settings, |name, value| match (name, value) {
        ("swapFileSize", _) => ("swapFileSizeMB".into(), mebibytes(value)),
        ("sysctls", Json::Object(sysctls)) => (name.into(), restate(sysctls, sysctl)),
        _ => (name.into(), value.clone()),
    })
}

pub fn local_dns(settings: &Fields) -> Json {
    let field = |name: &str, value: &Json| match name {
        "cacheDuration" | "serveStaleDuration" => {
            (format!("{name}InSeconds"), json!(parse_duration(text(value)).ok().map(|span| span.as_secs())))
        }
        "zone" => (name.into(), Json::Null),
        _ => (name.into(), value.clone()),
    };
    let by_zone = |own: &Json| Some((text(&own["zone"]).to_owned(), restate(own.as_object()?, field)));
    restate(settings, |name, value| match value {
        Json::Array(overrides) => (name.into(), overrides.iter().filter_map(by_zone).collect()),
        _ => (name.into(), value.clone()),
    })
}

fn restate(fields: &Fields, each: impl Fn(&str, &Json) -> (String, Json)) -> Json {
    fields.iter().map(|(name, value)| each(name, value)).collect()
}

/// The CRD allows `K`, which Kubernetes writes `k`.
fn mebibytes(size: &Json) -> Json {
    let size = text(size).strip_suffix('K').map_or(text(size).into(), |number| format!("{number}k"));
    json!(size.parse::<Quantity>().ok().map(|size| size.whole().unsigned_abs().div_ceil(1 << 20)))
}
