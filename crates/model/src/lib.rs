//! The nouns that every other crate shares: resources, requirements, pods, pools, the catalog and money.
//!
//! Kubernetes objects appear here trimmed to the fields that Tenon uses, with the API server's defaults applied.
//! Start at [`Snapshot`], which holds one cluster's objects at one moment.

mod buffer;
mod catalog;
mod claim;
mod duration;
mod glob;
mod group;
pub mod kaito;
pub mod keys;
mod labels;
mod meta;
mod money;
mod node;
mod object;
mod overlay;
mod pod;
mod pod_budget;
mod pool;
mod quantity;
mod requirement;
mod resources;
mod scenario;
mod schedule;
mod service;
mod storage;
mod taint;
mod workload;
mod workspace;

pub use buffer::{BufferError, BufferSource, BufferStatus, CapacityBuffer, StoredTemplate};
pub use catalog::{CapacityType, Catalog, InstanceType, Offering, Reservation};
pub use claim::{ClaimApi, ClaimSpec, ClaimStatus, NodeClaim};
pub use duration::{DurationError, Lifetime, format_duration, parse_duration};
pub use glob::glob_matches;
pub use group::{NodeGroup, NodeGroups};
pub use jiff::{SignedDuration, Timestamp};
pub use labels::{LabelSelector, Labels, Name, is_label_key, is_label_value};
pub use meta::{Condition, ConditionStatus, Conditions, Meta, ObjectKey, Owner};
pub use money::{HOURS_PER_MONTH, HourlyPrice, PriceError};
pub use node::Node;
pub use object::{Kind, Namespace, Object, Snapshot};
pub use overlay::{NodeOverlay, PriceChange};
pub use pod::{
    AffinityTerm, HostPort, NodeSelectorTerm, Pod, PodPhase, PodShape, PodStatus, Protocol, SpreadConstraint, Weighted,
};
pub use pod_budget::{Amount, PodDisruptionBudget};
pub use pool::{Budget, ClassRef, ConsolidationPolicy, Disruption, NodeClass, NodePool, NodeTemplate, PoolStatus};
pub use quantity::{Quantity, QuantityError};
pub use requirement::{Operator, Requirement, RequirementError};
pub use resources::Resources;
pub use scenario::{
    Action, CloudAction, CloudEffect, DailyLoad, Manifest, ManifestKind, OfferingSelector, Repricing, Scenario,
    ScenarioEvent, Share, Trace,
};
pub use schedule::Schedule;
pub use service::{DefaultSpread, Service};
pub use storage::{CsiNode, StorageClass, Volume, VolumeAccess, VolumeAttachment, VolumeClaim};
pub use taint::{Taint, TaintEffect, Toleration};
pub use workload::{ClaimTemplate, Concurrency, DaemonSet, Pacing, PodTemplate, Rollout, Workload, WorkloadKind};
pub use workspace::{Alternative, CountBasis, UNPRICED, WorkspaceEstimate, known_price};
