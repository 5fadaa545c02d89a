//! `/healthz`, `/readyz` and `/metrics`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tenon_control::protocol::WriteError;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};

use crate::Error;
use crate::write::Written;

/// A control loop that has not turned for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(120);
const MAX_REQUEST_BYTES: u64 = 16 << 10;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);

/// What the probes report.
#[derive(Default)]
pub(crate) struct Status(Mutex<Figures>);

#[derive(Default)]
struct Figures {
    standing_by: bool,
    /// `None` until this replica leads.
    last_turn: Option<Instant>,
    synced: bool,
    /// A later relist does not make a replica unready.
    has_synced: bool,
    plans: u64,
    planning_time: Duration,
    writes: BTreeMap<&'static str, u64>,
}

impl Status {
    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record_standby(&self) {
        self.figures().standing_by = true;
    }

    pub fn record_turn(&self, synced: bool) {
        let mut figures = self.figures();
        figures.standing_by = false;
        figures.last_turn = Some(Instant::now());
        figures.synced = synced;
        figures.has_synced |= synced;
    }

    pub fn record_plan(&self, took: Duration) {
        let mut figures = self.figures();
        figures.plans += 1;
        figures.planning_time += took;
    }

    pub fn record_write(&self, written: &Written) {
        let result = match written {
            Ok(_) => "ok",
            Err(WriteError::NotFound) => "not_found",
            Err(WriteError::AlreadyExists | WriteError::Conflict) => "conflict",
            Err(WriteError::Refused(_)) => "refused",
            Err(WriteError::Throttled(_)) => "throttled",
            Err(WriteError::Unknown(_)) => "unknown",
        };
        *self.figures().writes.entry(result).or_default() += 1;
    }

    /// The status line and body for a path of the health port.
    pub fn health(&self, path: &str) -> Option<Response> {
        let figures = self.figures();
        let problem = match path {
            "/healthz" => figures.last_turn.is_some_and(|turn| turn.elapsed() > STUCK_AFTER).then_some("stuck"),
            "/readyz" => (!figures.standing_by && !figures.has_synced).then_some("still reading the cluster"),
            _ => return None,
        };
        Some(problem.map_or(("200 OK", "ok".into()), |problem| ("503 Service Unavailable", problem.into())))
    }

    /// The same for the metrics port.
    pub fn metrics(&self, path: &str) -> Option<Response> {
        (path == "/metrics").then(|| ("200 OK", self.figures().exposition()))
    }
}

impl Figures {
    /// In Prometheus's text format.
    fn exposition(&self) -> String {
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: &[String]| {
            let samples: String = samples.iter().map(|sample| format!("{name}{sample}\n")).collect();
            // Writing to a String cannot fail.
            let _ = write!(text, "# HELP {name} {help}\n# TYPE {name} {kind}\n{samples}");
        };
        let flag = |on: bool| [format!(" {}", u8::from(on))];
        let version = format!("{{version=\"{}\"}} 1", env!("CARGO_PKG_VERSION"));
        family("karpenter_build_info", "gauge", "The running version.", &[version]);
        family("karpenter_cluster_state_synced", "gauge", "Whether every kind has been listed.", &flag(self.synced));
        family("tenon_leader", "gauge", "Whether this replica acts.", &flag(self.last_turn.is_some()));
        let plans = [format!("_sum {}", self.planning_time.as_secs_f64()), format!("_count {}", self.plans)];
        family("tenon_plan_duration_seconds", "summary", "Time spent in the planner.", &plans);
        let writes: Vec<_> = self.writes.iter().map(|(result, n)| format!("{{result=\"{result}\"}} {n}")).collect();
        family("tenon_writes_total", "counter", "Writes to the API server, events aside.", &writes);
        text
    }
}

type Response = (&'static str, String);
type Routes = fn(&Status, &str) -> Option<Response>;

/// With no address, listens on all of them, in both IP families where the host has both.
pub(crate) async fn listen(ip: Option<IpAddr>, port: u16) -> Result<TcpListener, Error> {
    if ip.is_none()
        && let Ok(listener) = TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await
    {
        return Ok(listener);
    }
    let address = SocketAddr::new(ip.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port);
    TcpListener::bind(address).await.map_err(|cause| Error::Listen { address, cause })
}

pub(crate) async fn serve(listener: TcpListener, status: Arc<Status>, routes: Routes) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(timeout(CLIENT_TIMEOUT, answer(stream, status.clone(), routes)))),
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

/// One request per connection is all that probes and scrapers need.
async fn answer(mut stream: TcpStream, status: Arc<Status>, routes: Routes) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let path = request.split([' ', '?']).nth(1).unwrap_or_default();
    let (code, body) = routes(&status, path).unwrap_or(("404 Not Found", "not found".into()));
    let headers = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
    let response = format!("HTTP/1.1 {code}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(response.as_bytes()).await
}
