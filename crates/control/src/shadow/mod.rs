//! Shadow mode: another autoscaler acts, and Tenon only says what it would have done.
//!
//! Changes are taken in as usual, but no task that acts is run. `buying` plans for pending pods in a `wave`, and
//! compares that with what was bought for them. `removing` has the cluster projected to where it would come to rest.

mod buying;
mod figures;
mod removing;
mod wave;

use std::sync::Arc;

use tenon_model::{HourlyPrice, Name, NodeClaim};
use tenon_planner::PlannedNode;

use crate::Control;
use crate::agenda::Task;
use crate::disruption::{has_reason, is_tainted};
use crate::outbox::Step;
use crate::provision::offering_name;
pub use figures::{Bill, Forecast, Purchases, ShadowFigures};

/// A log line names no more than this many nodes, pods or offerings.
const MOST_NAMED: usize = 20;

#[derive(Default)]
pub struct Shadow {
    figures: ShadowFigures,
    buying: buying::Memory,
    removing: removing::Memory,
}

impl Control {
    /// `None` unless [`crate::Settings::shadow`] is set.
    pub fn shadow_figures(&self) -> Option<ShadowFigures> {
        self.settings.shadow.then_some(self.shadow.figures)
    }

    pub(crate) fn run_in_shadow(&mut self, task: &Task) -> Step {
        match task {
            _ if self.stopping => Ok(()),
            Task::Buffer(key) => {
                self.renew_buffer_pods(key);
                Ok(())
            }
            Task::Provision => self.follow_purchases(),
            Task::Disrupt => self.review_removals(),
            _ => Ok(()),
        }
    }

    /// Whether the other autoscaler is removing the claim, or has chosen to.
    fn is_on_its_way_out(&self, claim: &Arc<NodeClaim>) -> bool {
        self.cluster.is_claim_deleting(claim)
            || has_reason(claim)
            || self.cluster.node_of(claim).is_some_and(|node| is_tainted(node))
    }
}

/// For a node that is never bought. No real one has a colon in its name.
pub fn imagined_name(node: &PlannedNode, number: usize) -> Name {
    format!("{}:{number}", node.pool.meta.name).into()
}

fn dollars(price: HourlyPrice) -> String {
    format!("{:.4}", price.dollars())
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let named: Vec<_> = items.by_ref().take(MOST_NAMED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// Such as `3 x m5.large/us-east-1a/spot`.
fn offerings(nodes: &[PlannedNode]) -> String {
    let mut names: Vec<_> = nodes.iter().map(|node| offering_name((&node.instance_type, &node.offering))).collect();
    names.sort();
    list(names.chunk_by(|a, b| a == b).map(|same| format!("{} x {}", same.len(), same[0])))
}
