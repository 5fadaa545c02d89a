//! Lets other tasks read the controllers' state, between two turns of the driver.

use std::time::Duration;

use tenon_control::Control;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

/// Readers queue, so that no number of them can starve the controllers.
const MAX_WAITING: usize = 16;
/// Half of the time that Prometheus gives a scrape by default.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) type Look = Box<dyn FnOnce(&Control) + Send>;

#[derive(Clone)]
pub(crate) struct Window(mpsc::Sender<Look>);

impl Window {
    /// The driver takes the other end.
    pub fn open() -> (Self, mpsc::Receiver<Look>) {
        let (sender, looks) = mpsc::channel(MAX_WAITING);
        (Self(sender), looks)
    }

    /// `read` holds up the controllers, so it should copy and leave the formatting for later.
    /// `None` means that the driver is not turning.
    pub async fn look<T: Send + 'static>(&self, read: impl FnOnce(&Control) -> T + Send + 'static) -> Option<T> {
        let (sender, seen) = oneshot::channel();
        let look = move |control: &Control| {
            if !sender.is_closed() {
                drop(sender.send(read(control)));
            }
        };
        let asked = async {
            self.0.send(Box::new(look)).await.ok()?;
            seen.await.ok()
        };
        timeout(PATIENCE, asked).await.ok()?
    }
}
