//! Keeps a watch on each kind that the controllers need.

use tenon_control::protocol::{Change, Notice};
use tenon_model::Kind;
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet};

use crate::claims::ClaimWatch;
use crate::decode::{Reader, SharedDecoder};
use crate::watch::Watch;
use crate::{Cluster, Resource};

/// Dropping this ends the watches.
pub(crate) struct Watches {
    pub cluster: Cluster,
    pub class: Resource,
    pub decoder: SharedDecoder,
    pub changes: mpsc::Sender<Change>,
    pub notices: mpsc::Sender<Notice>,
    pub running: Vec<(Kind, JoinSet<()>)>,
}

impl Watches {
    pub fn is_running(&self, kind: Kind) -> bool {
        self.running.iter().any(|(own, _)| *own == kind)
    }

    /// Begins with a consistent list.
    pub fn start(&mut self, kind: Kind) {
        let watch = |resource| {
            let reader = Reader::new(kind, self.decoder.clone());
            let (cluster, changes, notices) = (self.cluster.clone(), self.changes.clone(), self.notices.clone());
            Watch { cluster, kind, resource, reader, changes, notices }
        };
        let (own, mut task) = (watch(Resource::of(kind, self.class)), JoinSet::new());
        match kind {
            Kind::NodeClaim => task.spawn(ClaimWatch { node_claims: own, machines: watch(Resource::MACHINE) }.run()),
            _ => task.spawn(own.run()),
        };
        self.running.push((kind, task));
    }

    /// Once this returns, no more changes of the kind are sent.
    pub async fn stop(&mut self, kind: Kind) {
        if let Some(index) = self.running.iter().position(|(own, _)| *own == kind) {
            self.running.swap_remove(index).1.shutdown().await;
        }
    }

    /// Completes if a watch ends, which none should. Safe to cancel.
    pub async fn ended(&mut self) -> Option<Result<(), JoinError>> {
        std::future::poll_fn(|context| {
            let mut polls = self.running.iter_mut().map(|(_, task)| task.poll_join_next(context));
            polls.find(std::task::Poll::is_ready).unwrap_or(std::task::Poll::Pending)
        })
        .await
    }
}
