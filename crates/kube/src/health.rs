//! `/healthz` and `/readyz`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use http::StatusCode;
use tokio::net::TcpListener;
use tokio::runtime;
use tokio::time::Instant;

use crate::serve::{Response, not_found, plain, serve};

/// A control loop that has not turned for this long is stuck. An idle one turns every few seconds.
const STUCK_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Health(Mutex<Signs>);

#[derive(Default)]
struct Signs {
    is_leading: bool,
    /// `None` until the loop starts.
    last_turn: Option<Instant>,
    /// A later relist does not make a replica unready.
    has_synced: bool,
    /// It has nothing to read before it leads.
    is_cold_standby: bool,
}

impl Health {
    fn signs(&self) -> MutexGuard<'_, Signs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record_cold_standby(&self) {
        self.signs().is_cold_standby = true;
    }

    pub fn record_leadership(&self) {
        let mut signs = self.signs();
        (signs.is_leading, signs.is_cold_standby) = (true, false);
    }

    pub fn record_turn(&self, synced: bool) {
        let mut signs = self.signs();
        signs.last_turn = Some(Instant::now());
        signs.has_synced |= synced;
    }

    pub fn is_leading(&self) -> bool {
        self.signs().is_leading
    }

    pub fn is_stuck(&self) -> bool {
        self.signs().last_turn.is_some_and(|turn| turn.elapsed() > STUCK_AFTER)
    }

    /// Answers until the process ends, on a thread of its own: what blocks the loop, such as a log that nobody reads,
    /// can block every other thread too.
    pub fn serve_probes(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let (listener, _entered) = (listener.into_std()?, runtime.enter());
            TcpListener::from_std(listener)?
        };
        let server = serve(listener, move |request| std::future::ready(self.answer(request.uri.path())));
        thread::Builder::new().name("probes".into()).spawn(move || runtime.block_on(server)).map(drop)
    }

    fn is_ready(&self) -> bool {
        let signs = self.signs();
        signs.has_synced || signs.is_cold_standby
    }

    fn answer(&self, path: &str) -> Response {
        let problem = match path {
            "/healthz" => self.is_stuck().then_some("the control loop is stuck"),
            "/readyz" => (!self.is_ready()).then_some("still reading the cluster"),
            _ => return not_found(),
        };
        problem.map_or_else(|| plain(StatusCode::OK, "ok"), |problem| plain(StatusCode::SERVICE_UNAVAILABLE, problem))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{SocketAddr, TcpStream};

    use super::*;

    /// Blocks the test's only runtime thread, as a stuck loop would.
    fn status(address: SocketAddr, path: &str) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: tenon\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply.split(' ').nth(1).unwrap().to_owned()
    }

    #[tokio::test]
    async fn probes_follow_the_loop_and_are_answered_while_it_blocks() {
        let (health, listener) = (Arc::<Health>::default(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let address = listener.local_addr().unwrap();
        health.clone().serve_probes(listener).unwrap();
        let probes = || ["/healthz", "/readyz"].map(|path| status(address, path));

        health.record_turn(false);
        assert_eq!(probes(), ["200", "503"]);
        health.record_turn(true);
        assert_eq!(probes(), ["200", "200"]);
        health.signs().last_turn = Some(Instant::now() - STUCK_AFTER);
        assert_eq!(probes(), ["503", "200"]);
        health.record_turn(false);
        assert_eq!(probes(), ["200", "200"]);
    }
}
