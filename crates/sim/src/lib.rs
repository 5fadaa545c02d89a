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
pub use cloud::{Incident, SimulatedCloud, with_spot_discount};
pub use scheduler::Misfit;
pub use simulation::{Decision, Run, SetupError, Simulation, Stage, Verb, idle_selectors};
pub use world::{Faults, Gauge, Groups, Happening, Lease, Ledger, Sample, Series, Timings, World, WorldConfig};
