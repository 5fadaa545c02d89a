//! Keeps a replica from sending anything once its leadership has lapsed.
//!
//! Ending the tasks is not enough. After a pause of the whole process they all wake together, and a write could leave
//! before the task that renews the Lease had looked at the clock.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use tokio::time::Instant;

/// Clones share their state. The default lets everything pass, as befits a process that holds no election.
#[derive(Clone, Debug, Default)]
pub struct Fence(Arc<Mutex<State>>);

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Open,
    OpenUntil(Instant),
    Closed,
}

impl Fence {
    /// Takes each step of `request` only while this replica may act. Once it may not, this never completes.
    pub async fn guard<T>(&self, request: impl Future<Output = T>) -> T {
        let mut request = pin!(request);
        poll_fn(|context| {
            let is_open = self.state().is_open();
            if is_open { request.as_mut().poll(context) } else { Poll::Pending }
        })
        .await
    }

    /// For a replica that has sent nothing yet.
    pub(crate) fn open_until(&self, deadline: Instant) {
        *self.state() = State::OpenUntil(deadline);
    }

    /// Fails if the last deadline has passed, because what was stopped then stays stopped.
    pub(crate) fn extend(&self, deadline: Instant) -> bool {
        let mut state = self.state();
        let is_open = state.is_open();
        *state = if is_open { State::OpenUntil(deadline) } else { State::Closed };
        is_open
    }

    pub(crate) fn close(&self) {
        *self.state() = State::Closed;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn is_open(self) -> bool {
        match self {
            Self::Open => true,
            Self::OpenUntil(deadline) => Instant::now() < deadline,
            Self::Closed => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[test]
    fn a_request_that_is_under_way_stops_at_the_deadline_and_for_good() {
        let fence = Fence::default();
        fence.open_until(Instant::now() + HOUR);
        assert_eq!(fence.guard(async { "sent" }).now_or_never(), Some("sent"));

        let (connect, connected) = oneshot::channel();
        let mut request = pin!(fence.guard(connected));
        assert_eq!(request.as_mut().now_or_never(), None);
        assert!(fence.extend(Instant::now()));
        connect.send("sent").unwrap();
        assert_eq!(request.as_mut().now_or_never(), None);
        assert!(!fence.extend(Instant::now() + HOUR));
        assert_eq!(request.now_or_never(), None);
    }
}
