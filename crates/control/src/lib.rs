//! Tenon's controllers, as state machines.
