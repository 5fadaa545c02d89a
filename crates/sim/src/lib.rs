//! Runs the controllers against a model of Kubernetes in virtual time.
//!
//! [`Simulation`] plays a Scenario. Tests drive the cluster, a [`World`], themselves. Its provider,
//! [`SimulatedCloud`], also serves a real API server.

mod cloud;
mod scheduler;
mod simulation;
mod world;

pub use cloud::SimulatedCloud;
pub use scheduler::Misfit;
pub use simulation::{Run, SetupError, Simulation, Stage};
pub use world::{Faults, Gauge, Lease, Ledger, RUN_TIME, Timings, World, WorldConfig};
