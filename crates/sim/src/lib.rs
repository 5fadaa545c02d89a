//! Runs the controllers against a model of Kubernetes in virtual time.
//!
//! [`World`] is the cluster, and [`SimulatedCloud`] the provider, which also serves a real API server.

mod cloud;
mod scheduler;
mod world;

pub use cloud::SimulatedCloud;
pub use scheduler::Misfit;
pub use world::{Faults, Lease, Ledger, RUN_TIME, Timings, World, WorldConfig};
