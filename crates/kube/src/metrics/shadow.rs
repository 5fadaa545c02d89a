//! What shadow mode has found.

use tenon_control::{Forecast, Purchases, ShadowFigures};

use super::text::Text;

pub(super) fn write(ShadowFigures { forecast, purchases }: ShadowFigures, text: &mut Text) {
    write_purchases(purchases, text);
    if let Some(forecast) = forecast {
        write_forecast(forecast, text);
    }
}

fn write_purchases(Purchases { pods, actual, tenon }: Purchases, text: &mut Text) {
    let mut counter = |name, value, help| text.counter(&format!("tenon_shadow_{name}_total"), help).sample(&[], value);
    counter("compared_pods", pods as f64, "Pending pods for which purchases were compared.");
    counter("actual_purchased_nodes", actual.nodes as f64, "Nodes that the other autoscaler bought for those pods.");
    counter("actual_purchases_dollars_per_hour", actual.cost.dollars(), "The price of the nodes that it bought.");
    counter("purchased_nodes", tenon.nodes as f64, "Estimate: nodes that Tenon would have bought for those pods.");
    counter("purchases_dollars_per_hour", tenon.cost.dollars(), "Estimate: the price of Tenon's nodes for those pods.");
}

fn write_forecast(forecast: Forecast, text: &mut Text) {
    let Forecast { as_of, actual, tenon, removed_nodes, moved_pods, unpriced_nodes, is_at_rest } = forecast;
    let mut gauge = |name, value, help| text.gauge(&format!("tenon_shadow_{name}"), help).sample(&[], value);
    gauge("actual_nodes", actual.nodes as f64, "The NodePools' nodes, less those on their way out.");
    gauge("actual_cost_dollars_per_hour", actual.cost.dollars(), "The price of the NodePools' nodes.");
    gauge("nodes", tenon.nodes as f64, "Estimate: the nodes once Tenon had taken over and come to rest.");
    gauge("cost_dollars_per_hour", tenon.cost.dollars(), "Estimate: the price of the nodes that Tenon would run.");
    gauge("savings_dollars_per_hour", forecast.savings(), "Estimate: the actual cost less Tenon's.");
    gauge("removed_nodes", removed_nodes as f64, "Estimate: how many of today's nodes Tenon would remove.");
    gauge("moved_pods", moved_pods as f64, "Estimate: how many pods Tenon would move off them.");
    gauge("unpriced_nodes", unpriced_nodes as f64, "Nodes that have no price, and count as free on both sides.");
    gauge("at_rest", is_at_rest.into(), "0 if the last review stopped while it was still finding moves.");
    gauge("review_timestamp_seconds", as_of.as_second() as f64, "When the cluster was last reviewed.");
}
