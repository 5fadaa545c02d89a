//! The cluster as the controllers see it, as plain data: for the live page, `tenon top` and the metrics.
//!
//! Serialized, these types are the page's JSON, so fields may be added but not renamed. Money is in dollars an hour.

mod decisions;
mod nodes;
mod pending;
mod status;

use serde::{Deserialize, Serialize};

use crate::Control;
pub use decisions::{Action, Decision, Machines};
pub(crate) use decisions::{DecisionLog, Purpose};
pub use nodes::{Fullness, NodeOrder, NodeState, NodeView, PoolView, Totals, Usage};
pub use pending::{PendingGroup, WaitReason, Waiting};
pub use status::{BillView, Bills, ForecastView, LeaseName, PurchasesView, Role, STATUS_PATH, Savings, Status};

/// The longest that a list gets.
pub const MOST_LISTED: usize = 500;
/// Each word of a filter is looked for in every entry, while the controllers wait.
pub const LONGEST_FILTER: usize = 200;
/// A reason quotes its pod's requirements once for each pool, so its length is up to the user.
const LONGEST_TEXT: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// Of the whole cluster, whatever the [`Selection`].
    pub totals: Totals,
    /// Likewise. Only the reasons for which a pod waits.
    pub waiting: Vec<Waiting>,
    /// Likewise. The dearest first.
    pub pools: Listed<PoolView>,
    pub nodes: Listed<NodeView>,
    /// Those that are stuck first, and then the largest.
    pub pending: Listed<PendingGroup>,
    /// The newest first.
    pub decisions: Listed<Decision>,
    /// Set if the prices are estimates.
    pub estimate_note: Option<String>,
}

/// The first of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listed<T> {
    pub items: Vec<T>,
    pub left_out: usize,
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self { items: Vec::new(), left_out: 0 }
    }
}

impl<T> Listed<T> {
    /// Only those that are kept are described.
    fn first_of<U>(all: Vec<U>, describe: impl FnMut(U) -> T) -> Self {
        let left_out = all.len().saturating_sub(MOST_LISTED);
        Self { items: all.into_iter().take(MOST_LISTED).map(describe).collect(), left_out }
    }

    pub fn total(&self) -> usize {
        self.items.len() + self.left_out
    }
}

/// Which nodes, pods and decisions to list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Words that an entry must all contain, in any case.
    pub filter: String,
    pub order: NodeOrder,
}

impl Selection {
    fn admits<'a>(&self, texts: impl IntoIterator<Item = &'a str> + Clone) -> bool {
        self.filter.split_whitespace().all(|word| {
            let is_word = |part: &[u8]| part.eq_ignore_ascii_case(word.as_bytes());
            texts.clone().into_iter().any(|text| text.as_bytes().windows(word.len()).any(is_word))
        })
    }
}

impl Control {
    pub fn overview(&self) -> Overview {
        self.overview_of(&Selection::default())
    }

    /// Reads each node and pod once, and puts only those that it lists into words.
    pub fn overview_of(&self, selection: &Selection) -> Overview {
        let queue = self.queue();
        let fleet = self.fleet(&queue.promised);
        let waiting = queue.by_reason();
        Overview {
            totals: Totals { pending_pods: waiting.iter().map(|own| own.pods).sum(), ..fleet.totals() },
            waiting,
            pools: fleet.pools(),
            nodes: fleet.list(selection),
            pending: queue.list(selection),
            decisions: self.decisions.list(selection),
            estimate_note: self.market.listed().estimate_note.clone(),
        }
    }
}

fn clipped(text: &str) -> String {
    match text.char_indices().nth(LONGEST_TEXT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
