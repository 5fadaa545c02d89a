//! Answers the controllers' cloud requests with AKS machines or agent pools, and looks after AKSNodeClasses.
//!
//! [`serve`] runs the provider. `backend` hides which of the two a claim gets, and `launch` and `instances` answer
//! the requests. Three loops run beside them: `market` reads the cluster, sizes, prices and quota, `class` reports on
//! each node class, and `audit` compares instances with their claims. Nothing is stored but the instances' names and
//! tags, so a restart carries on from what Azure says.

mod audit;
mod backend;
mod catalog;
mod class;
mod client;
mod instances;
mod launch;
mod market;
mod provider;
mod settings;
mod shortage;

pub use client::{Client, Endpoints, Error};
pub use instances::RESOURCE_ANNOTATION;
pub use market::{AksCluster, live_catalog};
pub use provider::serve;
pub use settings::{ProvisionMode, Settings};
