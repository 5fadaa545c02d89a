//! Tenon's controllers, as state machines: inputs and the time in, effects out.

pub mod cloud;
pub mod protocol;
