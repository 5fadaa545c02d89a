//! Renders plans, catalogs and simulations.
