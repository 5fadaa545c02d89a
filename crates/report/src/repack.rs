//! Today's bill beside that of a repacked cluster.

use std::collections::BTreeMap;

use serde::Serialize;
use tenon_model::HourlyPrice;
use tenon_planner::{Repack, Stay};

use crate::PlanReport;
use crate::text::{counted, dollars, lines, some_of, table};

/// As `tenon plan --repack -o json` writes it: the plan, and one field more.
#[derive(Serialize)]
pub struct RepackReport<'a> {
    #[serde(flatten)]
    plan: PlanReport<'a>,
    repack: Comparison,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Comparison {
    #[serde(flatten)]
    total: Bills,
    /// Negative if the plan costs more, and `None` if the two bills cannot be compared.
    saving_per_hour: Option<f64>,
    node_pools: Vec<PoolBills>,
    kept: Vec<Kept>,
    notes: Vec<String>,
}

#[derive(Default, Serialize)]
struct Bills {
    today: Bill,
    /// New nodes and kept ones.
    planned: Bill,
}

#[derive(Serialize)]
struct PoolBills {
    /// `None` for the nodes in no NodePool.
    name: Option<String>,
    #[serde(flatten)]
    bills: Bills,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Bill {
    nodes: usize,
    /// Those of `nodes` that add nothing to the cost, because the catalog does not list them.
    unpriced_nodes: usize,
    #[serde(serialize_with = "in_dollars")]
    cost_per_hour: HourlyPrice,
}

#[derive(Serialize)]
struct Kept {
    nodes: Vec<String>,
    reason: String,
}

fn in_dollars<S: serde::Serializer>(price: &HourlyPrice, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(price.dollars())
}

impl<'a> RepackReport<'a> {
    pub fn new(repack: &'a Repack) -> Self {
        Self { plan: PlanReport::new(&repack.plan, &repack.problem.catalog), repack: Comparison::new(repack) }
    }
}

impl Bill {
    fn add(&mut self, price: Option<HourlyPrice>) {
        self.nodes += 1;
        self.unpriced_nodes += usize::from(price.is_none());
        self.cost_per_hour += price.unwrap_or_default();
    }

    fn cells(&self) -> [String; 2] {
        let unknown = if self.unpriced_nodes > 0 { " + ?" } else { "" };
        [self.nodes.to_string(), format!("{:.4}{unknown}", self.cost_per_hour.dollars())]
    }
}

impl Comparison {
    fn new(repack: &Repack) -> Self {
        let (mut total, mut pools) = (Bills::default(), BTreeMap::<Option<&str>, Bills>::new());
        let mut kept = BTreeMap::<String, Vec<String>>::new();
        for node in &repack.today {
            for bills in [&mut total, pools.entry(node.pool.as_deref()).or_default()] {
                bills.today.add(node.price);
                node.stays.iter().for_each(|_| bills.planned.add(node.price));
            }
            if let Some(stay) = &node.stays {
                kept.entry(why_kept(stay)).or_default().push(node.name.as_str().to_owned());
            }
        }
        for node in &repack.plan.nodes {
            for bills in [&mut total, pools.entry(Some(&node.pool.meta.name)).or_default()] {
                bills.planned.add(Some(node.offering.price));
            }
        }
        let doubt = doubt(repack);
        let [today, planned] = [&total.today, &total.planned].map(|bill| bill.cost_per_hour);
        let saving = today.saturating_sub(planned).dollars() - planned.saturating_sub(today).dollars();
        Self {
            total,
            saving_per_hour: doubt.is_none().then_some(saving),
            node_pools: pools
                .into_iter()
                .map(|(name, bills)| PoolBills { name: name.map(str::to_owned), bills })
                .collect(),
            kept: kept.into_iter().map(|(reason, nodes)| Kept { nodes, reason }).collect(),
            notes: doubt.into_iter().chain(waiting_pods(repack)).collect(),
        }
    }

    fn verdict(&self) -> Option<String> {
        let (saving, today) = (self.saving_per_hour?, self.total.today.cost_per_hour.dollars());
        let [before, after] =
            [&self.total.today, &self.total.planned].map(|bill| bill.cost_per_hour.dollars_per_month());
        let monthly = (before - after).abs();
        let amount = format!("{} an hour, {} a month", dollars(saving.abs(), 4), dollars(monthly, 2));
        Some(if saving > 0.0 {
            format!("Repacking saves {amount} ({:.1}%).", 100.0 * saving / today)
        } else if saving < 0.0 {
            format!("The plan costs more than today's nodes, by {amount}.")
        } else {
            "Repacking saves nothing.".into()
        })
    }
}

/// Why the two bills cannot be compared, if so.
fn doubt(repack: &Repack) -> Option<String> {
    let unpriced = repack.today.iter().filter(|node| node.price.is_none() && node.stays.is_none());
    let unpriced: Vec<String> = unpriced.map(|node| node.name.as_str().to_owned()).collect();
    let dropped = repack.plan.unschedulable.iter().flat_map(|group| &group.pods).filter(|pod| pod.node.is_some());
    let why = match dropped.count() {
        _ if repack.today.is_empty() => "the input has no nodes; add them, or pass --from-cluster".into(),
        0 if unpriced.is_empty() => return None,
        0 => format!("the catalog has no price for {}; give one that does with --catalog", some_of(&unpriced)),
        dropped => format!("the plan has no place for {} of nodes that are being deleted", counted(dropped, "pod")),
    };
    Some(format!("No saving can be stated: {why}."))
}

fn waiting_pods(Repack { plan, today, .. }: &Repack) -> Option<String> {
    let placed = plan.nodes.iter().flat_map(|node| &node.pods).chain(plan.existing.iter().flat_map(|own| &own.pods));
    let waiting = placed.filter(|pod| pod.node.is_none()).count();
    (waiting > 0 && !today.is_empty())
        .then(|| format!("The plan also holds {} with no node today.", counted(waiting, "pod")))
}

fn why_kept(stay: &Stay) -> String {
    match stay {
        Stay::ControlPlane => "part of the control plane".into(),
        Stay::Unmanaged => "in no NodePool; --repack=all replaces such nodes too".into(),
        Stay::StaticPool => "in a static NodePool".into(),
        Stay::MirrorPod(pod) => format!("static pod {pod} cannot move"),
        Stay::Unplaceable(reason) => format!("a pod would have no place: {reason}"),
        Stay::Entangled => "replacing some nodes kept leaving the pods of others without a place".into(),
    }
}

/// The comparison for people to read. It follows the plan's own text.
pub fn repack_text(repack: &Repack) -> String {
    let comparison = Comparison::new(repack);
    let row =
        |name: &str, bills: &Bills| [&[name.to_owned()][..], &bills.today.cells(), &bills.planned.cells()].concat();
    let pools = comparison.node_pools.iter().map(|pool| row(pool.name.as_deref().unwrap_or("(none)"), &pool.bills));
    let headings = ["NODEPOOL", "NODES TODAY", "$/HOUR TODAY", "NODES PLANNED", "$/HOUR PLANNED"];
    let table = table(&headings, &headings[1..], pools.chain([row("TOTAL", &comparison.total)]));
    let kept = comparison.kept.iter().map(|kept| format!("Kept {}: {}.", some_of(&kept.nodes), kept.reason));
    format!("{table}\n{}", lines(kept.chain(comparison.notes.iter().cloned()).chain(comparison.verdict())))
}
