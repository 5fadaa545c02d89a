//! The line between the driver and a cloud provider.

use tenon_control::cloud::{CloudEvent, CloudReply, CloudRequest};
use tenon_control::protocol::{Change, Input, Notice, OpId, Outcome, Write, WriteError};
use tenon_model::Object;
use tokio::sync::{mpsc, oneshot};

use crate::write::Written;

/// What a provider hears, in the order in which it happened.
#[derive(Debug)]
pub enum ToCloud {
    /// To be answered with [`CloudLink::reply`].
    Request(OpId, CloudRequest),
    /// A change to the node classes, pools, claims or nodes. It arrives before any request that it causes.
    Watch(Change),
}

pub(crate) enum FromCloud {
    Input(Input),
    Notice(Notice),
    Write(Write, oneshot::Sender<Written>),
}

/// Speaks for a provider from any of its tasks.
#[derive(Clone)]
pub struct Herald(mpsc::UnboundedSender<FromCloud>);

impl Herald {
    pub fn announce(&self, event: CloudEvent) {
        let _ = self.0.send(FromCloud::Input(Input::Cloud(event)));
    }

    /// Logs the notice, and publishes its event.
    pub fn notify(&self, notice: Notice) {
        let _ = self.0.send(FromCloud::Notice(notice));
    }
}

/// A provider's end of the line. Sending fails only once the driver has stopped, and then nothing is left to do.
pub struct CloudLink {
    pub(crate) incoming: mpsc::UnboundedReceiver<ToCloud>,
    pub(crate) outgoing: mpsc::UnboundedSender<FromCloud>,
}

impl CloudLink {
    /// `None` once the driver has stopped. Safe to cancel.
    pub async fn next(&mut self) -> Option<ToCloud> {
        self.incoming.recv().await
    }

    pub fn reply(&self, op: OpId, reply: CloudReply) {
        let _ = self.outgoing.send(FromCloud::Input(Input::Done(op, Outcome::Cloud(reply))));
    }

    pub fn herald(&self) -> Herald {
        Herald(self.outgoing.clone())
    }

    /// Queues a write to the cluster beside those of the controllers.
    pub fn write(&self, write: Write) -> impl Future<Output = Result<Option<Object>, WriteError>> + use<> {
        let (done, written) = oneshot::channel();
        let _ = self.outgoing.send(FromCloud::Write(write, done));
        async { written.await.unwrap_or_else(|_| Err(WriteError::Unknown("shutting down".into()))) }
    }
}
