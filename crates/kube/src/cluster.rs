//! Requests to the API server, as JSON text.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::AsyncBufRead;
use http::{Method, Request, header};
use kube::client::ClientBuilder;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tower::layer::layer_fn;

use crate::claims::Routes;
use crate::error::describe;
use crate::metrics::{Counted, Registry};
use crate::resource::escape;
use crate::{Error, Fence, Resource};

/// A little over the minute after which the API server gives up by itself.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Bounds the memory that a list takes, however large the cluster.
const PAGE_SIZE: usize = 250;

const JSON: &str = "application/json";
pub(crate) const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(crate) const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

/// A connection to a cluster's API server. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    /// Counts the client's requests.
    pub(crate) registry: Arc<Registry>,
    server: String,
    root_certificates: Arc<[Vec<u8>]>,
    is_read_only: bool,
    pub(crate) routes: Arc<Mutex<Routes>>,
    fence: Fence,
}

/// A request that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The HTTP status, unless no usable reply came.
    pub code: Option<u16>,
    pub reason: String,
    pub message: String,
}

impl Failure {
    pub fn no_reply(message: impl ToString) -> Self {
        Self { code: None, reason: String::new(), message: message.to_string() }
    }

    pub fn is(&self, code: u16) -> bool {
        self.code == Some(code)
    }

    pub fn is_transient(&self) -> bool {
        self.code.is_none_or(|code| matches!(code, 401 | 408 | 429 | 500..))
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self { code: Some(status.code), reason: status.reason, message: status.message }
            }
            other => Self::no_reply(describe(&other)),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::no_reply(format!("unreadable reply: {error}"))
    }
}

/// Part of a list.
#[derive(Deserialize)]
pub(crate) struct Page {
    pub metadata: PageMeta,
    pub items: Option<Vec<Box<RawValue>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PageMeta {
    pub resource_version: String,
    /// Empty on the last page.
    pub r#continue: String,
}

impl Cluster {
    /// Connects through `kubeconfig`, or else `KUBECONFIG`, `~/.kube/config` or the pod's service account.
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self, Error> {
        let mut config = configuration(kubeconfig).await.map_err(Error::Configuration)?;
        // The controllers decide what is retried and when. A refused eviction, above all, must come straight back.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(USER_AGENT)));
        let server = config.cluster_url.to_string();
        let root_certificates = config.root_cert.clone().unwrap_or_default().into();
        let builder = ClientBuilder::try_from(config).map_err(|error| Error::Configuration(describe(&error)))?;
        let registry = Arc::<Registry>::default();
        let client = builder.with_layer(&layer_fn(|inner| Counted { inner, registry: registry.clone() })).build();
        let cluster = Self {
            client,
            registry,
            server,
            root_certificates,
            is_read_only: false,
            routes: Arc::default(),
            fence: Fence::default(),
        };
        let server = cluster.server.clone();
        match within(CONNECT_TIMEOUT, cluster.get::<Value>("/version")).await {
            Ok(_) => Ok(cluster),
            Err(failure) if failure.is(401) => Err(Error::Unauthenticated { server, cause: failure.message }),
            Err(failure) => Err(Error::Unreachable { server, cause: failure.message }),
        }
    }

    /// From here on, every request but a GET fails without being sent. Earlier clones are not affected.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    pub(crate) fn server(&self) -> &str {
        &self.server
    }

    /// What every write through this connection passes. A provider puts its calls to the cloud behind it too.
    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// The same connection, for the writes that decide who leads.
    pub(crate) fn unfenced(&self) -> Self {
        Self { fence: Fence::default(), ..self.clone() }
    }

    /// The authorities that the server's certificate is checked against, in DER. Empty for the system's own.
    pub fn root_certificates(&self) -> &[Vec<u8>] {
        &self.root_certificates
    }

    /// The pod's own namespace, or that of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        Ok(serde_json::from_str(&self.send(Method::GET, path, JSON, Vec::new()).await?)?)
    }

    pub(crate) async fn post(&self, path: &str, body: &Value) -> Result<String, Failure> {
        self.send(Method::POST, path, JSON, body.to_string().into()).await
    }

    pub(crate) async fn delete(&self, path: &str, options: &Value) -> Result<String, Failure> {
        self.send(Method::DELETE, path, JSON, options.to_string().into()).await
    }

    pub(crate) async fn patch(&self, path: &str, style: &str, patch: &Value) -> Result<String, Failure> {
        self.send(Method::PATCH, path, style, patch.to_string().into()).await
    }

    /// The page that `token` continues with, or the first if it is empty.
    pub(crate) async fn page(&self, resource: Resource, token: &str) -> Result<Page, Failure> {
        self.get(&format!("{}?limit={PAGE_SIZE}&continue={}", resource.collection(""), escape(token))).await
    }

    pub(crate) async fn stream(&self, path: &str) -> Result<impl AsyncBufRead + use<>, Failure> {
        let request = Request::get(path).body(Vec::new()).map_err(Failure::no_reply)?;
        within(REQUEST_TIMEOUT, async { Ok(self.client.request_stream(request).await?) }).await
    }

    /// Explains a failed list to the user.
    pub(crate) fn list_error(&self, resource: Resource, failure: Failure) -> Error {
        let (server, cause) = (self.server.clone(), failure.message);
        match failure.code {
            None => Error::Unreachable { server, cause },
            Some(401) => Error::Unauthenticated { server, cause },
            Some(403) => Error::Forbidden { resource, cause },
            Some(404) => Error::MissingCrd { resource },
            Some(_) => Error::List { resource, cause },
        }
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<String, Failure> {
        let is_read = method == Method::GET;
        if self.is_read_only && !is_read {
            let message = format!("{method} {path} was not sent: shadow mode writes nothing");
            return Err(Failure { code: Some(403), reason: "ReadOnly".into(), message });
        }
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content_type);
        let request = request.body(body).map_err(Failure::no_reply)?;
        let exchange = within(REQUEST_TIMEOUT, async { Ok(self.client.request_text(request).await?) });
        if is_read { exchange.await } else { self.fence.guard(exchange).await }
    }
}

/// The API server also takes the field manager's name from this.
const USER_AGENT: &str = concat!("tenon/", env!("CARGO_PKG_VERSION"));

async fn configuration(path: Option<&Path>) -> Result<Config, String> {
    let named = path.map_or_else(Kubeconfig::from_env, |path| Kubeconfig::read_from(path).map(Some));
    // A kubeconfig that was asked for must never give way to some other cluster.
    match named.map_err(|error| describe(&error))? {
        Some(file) => {
            Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.map_err(|e| describe(&e))
        }
        None => Config::infer().await.map_err(|error| describe(&error)),
    }
}

pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let timed_out = |_| Err(Failure::no_reply(format!("no answer in {} seconds", limit.as_secs())));
    tokio::time::timeout(limit, work).await.unwrap_or_else(timed_out)
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_read_only_connection_sends_no_write() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let client = Client::try_from(Config::new(server.parse().unwrap())).unwrap();
        let (registry, root_certificates, routes, fence) = Default::default();
        let cluster =
            Cluster { client, registry, server, root_certificates, is_read_only: false, routes, fence }.read_only();
        let (path, body) = ("/api/v1/nodes/a", Value::Null);
        for outcome in [
            cluster.post(path, &body).await,
            cluster.patch(path, MERGE_PATCH, &body).await,
            cluster.delete(path, &body).await,
        ] {
            assert_eq!(outcome.unwrap_err().reason, "ReadOnly");
        }
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}
