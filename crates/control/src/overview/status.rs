//! All that one replica shows: its part, the cluster, and in shadow mode the savings.

use serde::{Deserialize, Serialize};
use tenon_model::Timestamp;

use super::Overview;
use crate::{Bill, ShadowFigures};

/// Where the page's port serves a [`Status`]. A change that breaks readers gets a new version.
pub const STATUS_PATH: &str = "/api/v1/status";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Tenon's.
    pub version: String,
    /// The API server's address.
    pub cluster: String,
    pub at: Timestamp,
    pub role: Role,
    /// `None` if there is no election.
    pub lease: Option<LeaseName>,
    /// `None` on a standby, and until the cluster has been read.
    pub overview: Option<Overview>,
    /// Only in shadow mode.
    pub savings: Option<Savings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Leader,
    Standby,
    Shadow,
}

impl Role {
    /// As it is serialized.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Leader => "leader",
            Self::Standby => "standby",
            Self::Shadow => "shadow",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseName {
    pub namespace: String,
    pub name: String,
}

/// [`ShadowFigures`], in dollars.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Savings {
    /// `None` until the cluster has been reviewed once.
    pub forecast: Option<ForecastView>,
    pub purchases: PurchasesView,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForecastView {
    pub as_of: Timestamp,
    #[serde(flatten)]
    pub bills: Bills,
    pub removed_nodes: usize,
    pub moved_pods: usize,
    pub unpriced_nodes: usize,
    pub at_rest: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PurchasesView {
    pub pods: usize,
    #[serde(flatten)]
    pub bills: Bills,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bills {
    pub actual: BillView,
    pub tenon: BillView,
    /// Negative if Tenon's is the higher.
    pub saving_per_hour: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BillView {
    pub nodes: usize,
    pub cost_per_hour: f64,
}

impl Bills {
    fn new(actual: Bill, tenon: Bill) -> Self {
        let view = |bill: Bill| BillView { nodes: bill.nodes, cost_per_hour: bill.cost.dollars() };
        Self { actual: view(actual), tenon: view(tenon), saving_per_hour: tenon.saving_on(actual) }
    }
}

impl From<ShadowFigures> for Savings {
    fn from(figures: ShadowFigures) -> Self {
        let forecast = figures.forecast.map(|forecast| ForecastView {
            as_of: forecast.as_of,
            bills: Bills::new(forecast.actual, forecast.tenon),
            removed_nodes: forecast.removed_nodes,
            moved_pods: forecast.moved_pods,
            unpriced_nodes: forecast.unpriced_nodes,
            at_rest: forecast.is_at_rest,
        });
        let bills = Bills::new(figures.purchases.actual, figures.purchases.tenon);
        Self { forecast, purchases: PurchasesView { pods: figures.purchases.pods, bills } }
    }
}
