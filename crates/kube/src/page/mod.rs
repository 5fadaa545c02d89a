//! The live page's port. The page itself is drawn by whoever gives the [`PageOptions`].

mod request;

use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::Arc;

use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode};
use tenon_control::Control;
use tenon_control::overview::{LeaseName, Role, STATUS_PATH, Savings, Selection, Status};
use tenon_model::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::observers::Observers;
use crate::serve::{Response, listen, not_found, plain, respond, serve, whole};
use crate::{Error, Options};

pub const DEFAULT_PAGE_PORT: u16 = 8082;
/// The controllers get this many times as long to themselves as a look has held them up, however many are reading.
const REST_FACTOR: u32 = 9;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(HeaderName, &str); 5] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "no-referrer"),
    (CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

#[derive(Clone, Debug)]
pub struct PageOptions {
    pub address: IpAddr,
    /// `None` is the default, which Tenon does without if it is taken.
    pub port: Option<u16>,
    pub html: fn(&Status, &Selection) -> String,
    /// The content type and text of the file that the page links to at a path.
    pub asset: fn(&str) -> Option<(&'static str, &'static str)>,
}

struct Page {
    options: PageOptions,
    is_on_loopback: bool,
    observers: Observers,
    cluster: String,
    lease: Option<LeaseName>,
    last: Mutex<Option<Sight>>,
}

/// What a look showed. Until `rested` it serves all who ask the same, and others wait.
struct Sight {
    selection: Selection,
    status: Arc<Status>,
    rested: Instant,
}

/// The page's server, unless it is turned off or its default port is taken.
pub(crate) async fn open(
    options: &Options,
    cluster: &str,
    observers: Observers,
) -> Result<Option<impl Future<Output = ()> + use<>>, Error> {
    let Some(own) = options.page.clone() else { return Ok(None) };
    let listener = match listen(Some(own.address), own.port.unwrap_or(DEFAULT_PAGE_PORT)).await {
        Ok(listener) => listener,
        Err(Error::Listen { address, cause }) if own.port.is_none() && cause.kind() == ErrorKind::AddrInUse => {
            tracing::warn!(%address, "going on without the live page: its port is in use; choose another with --page-port");
            return Ok(None);
        }
        Err(Error::Listen { address, cause }) => return Err(Error::PageListen { address, cause }),
        Err(other) => return Err(other),
    };
    if let Ok(address) = listener.local_addr() {
        tracing::info!(url = format!("http://{address}/"), "serving the live page");
    }
    let is_on_loopback = own.address.to_canonical().is_loopback();
    if !is_on_loopback {
        tracing::warn!("the live page has no login: whoever reaches its port sees the names of nodes and pending pods");
    }
    let lease =
        options.election.as_ref().map(|own| LeaseName { namespace: own.namespace.clone(), name: own.name.clone() });
    let page = Page { options: own, is_on_loopback, observers, cluster: cluster.into(), lease, last: Mutex::default() };
    let page = Arc::new(page);
    Ok(Some(serve(listener, move |request| page.clone().answer(request))))
}

impl Page {
    async fn answer(self: Arc<Self>, request: Parts) -> Response {
        let mut response = self.route(&request).await;
        response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }

    async fn route(&self, request: &Parts) -> Response {
        // A site that points its own name at 127.0.0.1 could otherwise read this through its visitor's browser.
        if self.is_on_loopback && !request::is_for_loopback(request) {
            return plain(StatusCode::FORBIDDEN, "this page answers only as localhost, 127.0.0.1 or [::1]\n");
        }
        let path = request.uri.path();
        if path != "/" && path != STATUS_PATH {
            let found = |(content_type, text)| respond(StatusCode::OK, content_type, whole(text));
            return (self.options.asset)(path).map_or_else(not_found, found);
        }
        let selection = match request::selection(request.uri.query().unwrap_or_default()) {
            Ok(selection) => selection,
            Err(problem) => return plain(StatusCode::BAD_REQUEST, problem + "\n"),
        };
        let Some(status) = self.status(&selection).await else {
            return plain(StatusCode::SERVICE_UNAVAILABLE, "Tenon's control loop is too busy to answer; try again\n");
        };
        if path == "/" {
            return respond(
                StatusCode::OK,
                "text/html; charset=utf-8",
                whole((self.options.html)(&status, &selection)),
            );
        }
        match serde_json::to_vec(&*status) {
            Ok(json) => respond(StatusCode::OK, "application/json", whole(json)),
            Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }

    /// `None` if the driver is not turning.
    async fn status(&self, selection: &Selection) -> Option<Arc<Status>> {
        if self.lease.is_some() && !self.observers.health.is_leading() {
            return Some(Arc::new(self.bare_status(Role::Standby)));
        }
        let mut last = self.last.lock().await;
        if let Some(last) = last.as_ref().filter(|last| Instant::now() < last.rested) {
            if last.selection == *selection {
                return Some(last.status.clone());
            }
            sleep_until(last.rested).await;
        }
        let wanted = selection.clone();
        let read = move |control: &Control| {
            let started = Instant::now();
            let overview = control.is_synced().then(|| control.overview_of(&wanted));
            (overview, control.shadow_figures(), started.elapsed())
        };
        let (overview, figures, spent) = self.observers.window.look(read).await?;
        let role = if figures.is_some() { Role::Shadow } else { Role::Leader };
        let status = Arc::new(Status { overview, savings: figures.map(Savings::from), ..self.bare_status(role) });
        let rested = Instant::now() + spent * REST_FACTOR;
        *last = Some(Sight { selection: selection.clone(), status: status.clone(), rested });
        Some(status)
    }

    fn bare_status(&self, role: Role) -> Status {
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            cluster: self.cluster.clone(),
            at: Timestamp::now(),
            role,
            lease: self.lease.clone(),
            overview: None,
            savings: None,
        }
    }
}
