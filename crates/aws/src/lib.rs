//! Answers the controllers' cloud requests with EC2 instances, and looks after EC2NodeClasses.
//!
//! [`serve`] runs the provider. Beside the requests (`launch`, `instances`) it keeps a few loops going: `market` reads
//! types and prices, `class` resolves each node class, `catalog` joins the two, `audit` compares instances with their
//! claims, `interruption` reads the queue, and `shift` follows zonal shifts. They share a `State`, which can all be
//! rebuilt after a restart.

mod audit;
mod catalog;
mod class;
mod client;
mod instances;
mod interruption;
mod launch;
mod market;
mod names;
mod placement;
mod provider;
mod settings;
mod shift;
mod state;
mod takeover;
mod userdata;

pub use client::{Client, Error};
pub use instances::Ec2Instance;
pub use market::live_catalog;
pub use names::{ACCEPTED_DRIFT, ACCEPTED_DRIFT_PENDING, CLAIM_TAG, CLASS, CLUSTER_TAG, Tags, instance_id};
pub use provider::serve;
pub use settings::{Settings, repair_policies};
pub use takeover::Reach;
