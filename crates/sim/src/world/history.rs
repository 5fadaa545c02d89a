//! A record of all that happens in a world, for checks that must hold at every moment.

use tenon_control::cloud::{CloudEvent, CloudReply, CloudRequest};
use tenon_control::protocol::{Change, Notice, Write, WriteError};
use tenon_model::Kind;

/// What really happened, whatever the controllers were told.
#[derive(Clone, Debug)]
pub enum Happening {
    /// An object was stored or removed, by anyone.
    Changed(Change),
    /// A write of the controllers took effect. Its changes follow.
    Wrote(Write),
    /// The controllers will be told that a write failed. If its reply was lost, it may have taken effect too.
    WriteFailed(Write, WriteError),
    /// The cloud acted on a request. The reply may yet be lost.
    CloudAnswered(CloudRequest, CloudReply),
    /// The controllers heard from the cloud.
    CloudAnnounced(CloudEvent),
    Said(Notice),
    WatchBroke(Kind),
    Crashed,
}
