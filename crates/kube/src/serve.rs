//! A read-only HTTP server, for the probes, the metrics and the live page.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ALLOW, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Error;

const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
/// A client that stops reading must not hold its answer in memory for ever.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) type Body = UnsyncBoxBody<Bytes, Infallible>;
pub(crate) type Response = http::Response<Body>;

pub(crate) fn whole(content: impl Into<Bytes>) -> Body {
    Full::new(content.into()).boxed_unsync()
}

pub(crate) fn respond(status: StatusCode, content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn plain(status: StatusCode, text: impl Into<Bytes>) -> Response {
    respond(status, "text/plain; charset=utf-8", whole(text))
}

pub(crate) fn not_found() -> Response {
    plain(StatusCode::NOT_FOUND, "not found")
}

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

/// Answers GET and HEAD with `routes`, until dropped.
pub(crate) async fn serve<R, F>(listener: TcpListener, routes: R)
where
    R: Fn(Parts) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(connections.spawn(timeout(CONNECTION_TIMEOUT, answer(stream, routes.clone())))),
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                sleep(Duration::from_secs(1)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn answer<F: Future<Output = Response>>(stream: TcpStream, routes: impl Fn(Parts) -> F) {
    let service = service_fn(|request: http::Request<_>| {
        let (head, _) = request.into_parts();
        let reading = matches!(head.method, Method::GET | Method::HEAD).then(|| routes(head));
        async move {
            Ok::<_, Infallible>(match reading {
                Some(response) => response.await,
                None => read_only(),
            })
        }
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).keep_alive(false);
    // A client that hangs up or sends nonsense is not the operator's concern.
    let _ = server.serve_connection(TokioIo::new(stream), service).await;
}

fn read_only() -> Response {
    let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "this port is read-only");
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}
