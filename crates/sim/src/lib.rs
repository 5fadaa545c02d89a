//! Runs the controllers against a model of Kubernetes in virtual time.

mod cloud;

pub use cloud::SimulatedCloud;
