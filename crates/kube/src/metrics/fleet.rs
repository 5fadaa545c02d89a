//! The gauges on the cluster as a whole, and on its pools.

use tenon_control::overview::WaitReason;
use tenon_control::{Census, DisruptionReason, Runs};
use tenon_model::{HourlyPrice, NodePool, Resources};

use super::machines::write_resources;
use super::text::Text;

pub(super) fn write(census: &Census, text: &mut Text) {
    text.gauge("karpenter_cluster_state_node_count", "Nodes, and launched NodeClaims that have none yet.")
        .sample(&[], census.machines as f64);
    text.gauge("karpenter_voluntary_disruption_eligible_nodes", "Nodes that could go at the last look, budgets apart.");
    for (reason, nodes) in DisruptionReason::ALL.into_iter().zip(census.eligible) {
        text.sample(&[("reason", reason.lowercase())], nodes as f64);
    }

    text.gauge("tenon_cost_dollars_per_hour", "The price of the launched NodeClaims.");
    for ((pool, capacity_type), cost) in &census.cost {
        text.sample(&[("capacity_type", capacity_type), ("nodepool", pool)], cost.dollars());
    }
    text.gauge("tenon_unpriced_nodeclaims", "Launched NodeClaims that the cost leaves out, for want of a price.")
        .sample(&[], census.unpriced as f64);

    let waiting = |is_counted: &dyn Fn(WaitReason) -> bool| {
        census.waiting.iter().filter(|own| is_counted(own.reason)).map(|own| own.pods).sum::<usize>() as f64
    };
    text.gauge("tenon_pods_waiting", "Pods that kube-scheduler cannot place, by what they wait for.");
    for reason in WaitReason::ALL {
        text.sample(&[("reason", reason.as_str())], waiting(&|own| own == reason));
    }
    text.gauge("karpenter_scheduler_unschedulable_pods_count", "Pods that the last plan had no node for.")
        .sample(&[("controller", "provisioner")], waiting(&WaitReason::is_stuck));

    write_runs(census, text);
    write_pools(census, text);
}

fn write_runs(census: &Census, text: &mut Text) {
    text.counter("controller_runtime_reconcile_total", "Runs of a task. One that writes counts once it is answered.");
    for (controller, Runs { succeeded, failed }) in &census.runs {
        text.sample(&[("controller", controller), ("result", "error")], *failed as f64);
        text.sample(&[("controller", controller), ("result", "success")], *succeeded as f64);
    }
    text.counter("controller_runtime_reconcile_errors_total", "Runs whose write or request to the cloud failed.");
    for (controller, runs) in &census.runs {
        text.sample(&[("controller", controller)], runs.failed as f64);
    }
}

fn write_pools(census: &Census, text: &mut Text) {
    let mut by_resource = |name, help, resources: fn(&NodePool) -> &Resources| {
        text.gauge(name, help);
        for own in &census.pools {
            write_resources(text, &[("nodepool", &own.pool.meta.name)], resources(&own.pool));
        }
    };
    by_resource("karpenter_nodepools_usage", "The capacity of a NodePool's nodes.", |pool| &pool.status.resources);
    by_resource("karpenter_nodepools_limit", "A NodePool's limits.", |pool| &pool.limits);

    text.gauge("karpenter_nodepools_cost_total", "The price of a NodePool's nodes, in dollars an hour.");
    for name in census.pools.iter().map(|own| &own.pool.meta.name) {
        let costs = census.cost.iter().filter(|((pool, _), _)| pool == name);
        text.sample(&[("nodepool", name)], costs.map(|(_, cost)| *cost).sum::<HourlyPrice>().dollars());
    }
    text.gauge("karpenter_nodepools_allowed_disruptions", "How many nodes a NodePool's budgets let go at one time.");
    for own in &census.pools {
        for (reason, nodes) in DisruptionReason::ALL.into_iter().zip(own.allowed_disruptions) {
            // Karpenter's figure for no limit.
            let nodes = nodes.min(i32::MAX.unsigned_abs());
            text.sample(&[("nodepool", &own.pool.meta.name), ("reason", reason.as_str())], nodes.into());
        }
    }
}
