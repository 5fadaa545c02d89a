//! Runs the controllers against a model of Kubernetes in virtual time.
