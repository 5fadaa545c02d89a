//! `/healthz` and `/readyz`.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

use crate::serve::{Response, not_found, plain};

/// A control loop that has not turned for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Health(Mutex<Signs>);

#[derive(Default)]
struct Signs {
    standing_by: bool,
    /// `None` until this replica leads.
    last_turn: Option<Instant>,
    /// A later relist does not make a replica unready.
    has_synced: bool,
}

impl Health {
    fn signs(&self) -> MutexGuard<'_, Signs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record_standby(&self) {
        self.signs().standing_by = true;
    }

    pub fn record_turn(&self, synced: bool) {
        let mut signs = self.signs();
        signs.standing_by = false;
        signs.last_turn = Some(Instant::now());
        signs.has_synced |= synced;
    }

    pub fn is_leading(&self) -> bool {
        self.signs().last_turn.is_some()
    }

    pub fn answer(&self, path: &str) -> Response {
        let signs = self.signs();
        let problem = match path {
            "/healthz" => signs.last_turn.is_some_and(|turn| turn.elapsed() > STUCK_AFTER).then_some("stuck"),
            "/readyz" => (!signs.standing_by && !signs.has_synced).then_some("still reading the cluster"),
            _ => return not_found(),
        };
        problem.map_or_else(|| plain(StatusCode::OK, "ok"), |problem| plain(StatusCode::SERVICE_UNAVAILABLE, problem))
    }
}
