//! Drives the controllers from a real API server.
//!
//! [`Cluster::connect`] finds the server, and [`run`] serves it: one task owns the controllers, feeds them the
//! changes that the watches see, and hands their effects to the API server, the planner and the cloud provider.
//! A provider runs beside that task, at the far end of a [`CloudLink`].

mod claims;
mod cloud;
mod cluster;
mod decode;
pub mod doctor;
mod driver;
mod error;
mod fake_kubelet;
mod fence;
mod health;
mod instance_groups;
mod lease;
mod metrics;
mod notice;
mod objects;
mod observers;
mod outbox;
mod pace;
mod page;
mod provider;
mod resource;
mod run;
mod serve;
mod snapshot;
mod watch;
mod watches;
mod window;
mod write;

pub use cloud::{CloudLink, Herald, ToCloud};
pub use cluster::{Cluster, Failure};
pub use error::Error;
pub use fence::Fence;
pub use instance_groups::InstanceGroups;
pub use lease::{Election, KAITO_ONLY_LEASE};
pub use metrics::COMMIT;
pub use notice::LOG_DETAILS;
pub use objects::Verb;
pub use pace::RateLimit;
pub use page::{DEFAULT_PAGE_PORT, PageOptions};
pub use resource::Resource;
pub use run::{Options, run};
pub use snapshot::snapshot;
