//! Drives the controllers from a real API server.
