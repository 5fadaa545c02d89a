//! Decides which nodes to buy for pending pods.
