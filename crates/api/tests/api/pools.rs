use tenon_model::{HourlyPrice, PriceChange};

use crate::{assert_mentions, error, object, read};

fn pool(spec: &str, template_spec: &str) -> String {
    object(
        "karpenter.sh/v1",
        "NodePool",
        "name: general",
        &format!("spec: {{template: {{spec: {{{template_spec}}}}}, {spec}}}"),
    )
}

#[test]
fn a_pool_gets_the_defaults_of_its_crd() {
    let pool = &read(pool("replicas: 2", "taints: []")).cluster.pools[0];
    assert_eq!(pool.template.spec.expire_after.to_string(), "720h");
    assert_eq!(pool.disruption.consolidate_after.to_string(), "0s");
    assert_eq!(&*pool.disruption.budgets[0].nodes, "10%");
    assert_eq!((pool.replicas, &pool.template.written_empty[..]), (Some(2), &["taints"][..]));
}

#[test]
fn mistakes_in_a_pool_are_named() {
    for (spec, template_spec, parts) in [
        ("limit: {cpu: 1}", "", ["spec.limit is not a known field", "did you mean limits?"]),
        ("", "requirments: []", ["spec.template.spec.requirments", "did you mean requirements?"]),
        ("taints: []", "", ["spec.taints", "check its indentation"]),
        ("disruption: {consolidateAfter: 1d}", "", ["\"1d\"", "a day is 24h"]),
        ("disruption: {budgets: [{nodes: 150%}]}", "", ["\"150%\"", "up to 100%"]),
        ("limits: {cpus: 1}", "", ["spec.limits.cpus", "did you mean cpu?"]),
        ("weight: 101", "", ["\"101\"", "to 100"]),
        ("", "requirements: [{key: a, operator: Gt, values: [big]}]", ["big", "write one number"]),
        ("", "requirements: [{key: a, operator: In, value: [b]}]", ["[0].value", "did you mean values?"]),
        ("", "requirements: [{key: kubernetes.io/hostname, operator: Exists}]", ["hostname", "cannot require"]),
        (
            "",
            "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [ondemand]}]",
            ["ondemand", "on-demand"],
        ),
        ("", "taints: [{key: a}]", ["taints[0].effect is missing", "add effect"]),
    ] {
        let error = error(pool(spec, template_spec));
        assert_mentions(&error, &parts);
        assert_mentions(&error, &["NodePool general", "input:2:"]);
    }
}

#[test]
fn overlays_change_prices_by_amount_or_share() {
    for (field, expected) in [
        ("price: '0.5'", PriceChange::Replace(HourlyPrice::from_nanos(500_000_000))),
        ("priceAdjustment: '+0.01'", PriceChange::Add(10_000_000)),
        ("priceAdjustment: -12.5%", PriceChange::Scale(-125_000_000)),
    ] {
        let overlay = object("karpenter.sh/v1alpha1", "NodeOverlay", "name: a", &format!("spec: {{{field}}}"));
        assert_eq!(read(overlay).cluster.overlays[0].price, Some(expected));
    }
}

#[test]
fn only_a_pool_known_to_be_unready_is_unusable() {
    let unready =
        pool("", "").replace("name: general}", "name: broken}, status: {conditions: [{type: Ready, status: 'False'}]}");
    let mut manifests = read(unready + &pool("", ""));
    assert_mentions(&manifests.drop_unusable_pools().unwrap(), &["not Ready: broken"]);
    assert_eq!(manifests.cluster.pools.len(), 1);
}
