//! Runs the controllers against a model of Kubernetes in virtual time.
//!
//! [`Simulation`] plays a Scenario. Tests drive the cluster, a [`World`], themselves. Its provider,
//! [`SimulatedCloud`], also serves a real API server. [`check_plan`] holds a plan against its model of
//! kube-scheduler.

mod check;
mod cloud;
mod scheduler;
mod simulation;
mod world;

pub use check::{Violation, check_plan};
pub use cloud::SimulatedCloud;
pub use scheduler::Misfit;
pub use simulation::{Run, SetupError, Simulation, Stage};
pub use world::{Faults, Gauge, Happening, Lease, Ledger, RUN_TIME, Timings, World, WorldConfig};
