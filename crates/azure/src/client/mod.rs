//! Calls to Azure Resource Manager and the Retail Prices API, with retries and paging.

mod error;
mod transport;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use azure_core::credentials::TokenCredential;
use azure_core::http::{ClientOptions, Transport, Url};
use azure_identity::{ClientAssertionCredentialOptions, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions};
use http::{Method, header};
use serde_json::Value as Json;
use tenon_kube::Fence;
use tokio::time::{Instant, sleep, sleep_until};

pub use error::Error;
use transport::Https;

const ATTEMPTS: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(2);

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Empty for anything but a string.
pub(crate) fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

#[derive(Clone, Debug)]
pub struct Endpoints {
    pub resource_manager: String,
    pub retail_prices: String,
}

pub(crate) struct Reply {
    pub body: Json,
    /// Where to learn how the long-running operation ends.
    pub operation: Option<Url>,
    pub retry_after: Duration,
}

/// A connection to one subscription.
pub struct Client {
    https: Https,
    credential: Arc<dyn TokenCredential>,
    manager: Url,
    prices: Url,
    subscription: String,
    /// Resource Manager throttles the identity as a whole, so one refusal holds back every call.
    throttled_until: Mutex<Instant>,
    pub(crate) fence: Fence,
    is_read_only: bool,
}

impl Client {
    /// Signs in with the workload identity that the environment describes.
    pub async fn connect(endpoints: &Endpoints, subscription: &str) -> Result<Self> {
        let parse = |text: &str| {
            let url = Url::parse(text).ok().filter(|url| url.scheme() == "https");
            url.ok_or_else(|| Error::local("BadEndpoint", format!("{text:?} is not an https URL")))
        };
        let (manager, prices) = (parse(&endpoints.resource_manager)?, parse(&endpoints.retail_prices)?);
        let https = Https::new();
        let transport = Some(Transport::new(Arc::new(https.clone())));
        let client_options = ClientOptions { transport, ..ClientOptions::default() };
        let credential_options = ClientAssertionCredentialOptions { client_options };
        let options = WorkloadIdentityCredentialOptions { credential_options, ..Default::default() };
        let credential = WorkloadIdentityCredential::new(Some(options)).map_err(no_credentials)?;
        let (subscription, throttled_until) = (subscription.into(), Instant::now().into());
        let client = Self {
            https,
            credential,
            manager,
            prices,
            subscription,
            throttled_until,
            fence: Fence::default(),
            is_read_only: false,
        };
        client.authorization().await?;
        Ok(client)
    }

    /// From here on, every request but a GET fails without being sent.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// The URL of something in the subscription. Each segment stays one, whatever it holds.
    pub(crate) fn url(&self, segments: &[&str], api_version: &str) -> Url {
        self.url_of(["subscriptions", &self.subscription].iter().chain(segments).copied(), api_version)
    }

    pub(crate) fn url_of<'a>(&self, segments: impl Iterator<Item = &'a str>, api_version: &str) -> Url {
        let mut url = self.manager.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear().extend(segments);
        }
        url.query_pairs_mut().clear().append_pair("api-version", api_version);
        url
    }

    /// `None` if there is no such resource.
    pub(crate) async fn get(&self, url: &Url) -> Result<Option<Json>> {
        match self.call(Method::GET, url, None, None).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => Ok(Some(reply?.body)),
        }
    }

    /// Never changes a resource that exists: that is refused with status 412.
    pub(crate) async fn create(&self, url: &Url, body: &Json) -> Result<Reply> {
        self.call(Method::PUT, url, Some(body), Some((header::IF_NONE_MATCH, "*"))).await
    }

    /// Never brings back a resource that has been deleted.
    pub(crate) async fn update(&self, url: &Url, body: &Json, etag: &str) -> Result<Reply> {
        self.call(Method::PUT, url, Some(body), Some((header::IF_MATCH, etag))).await
    }

    pub(crate) async fn list(&self, url: Url) -> Result<Vec<Json>> {
        self.pages(url, "value", "nextLink", true).await
    }

    pub(crate) async fn retail_prices(&self, filter: &str) -> Result<Vec<Json>> {
        let mut url = self.prices.clone();
        url.set_path("/api/retail/prices");
        url.query_pairs_mut().clear().append_pair("api-version", "2023-01-01-preview").append_pair("$filter", filter);
        self.pages(url, "Items", "NextPageLink", false).await
    }

    /// All or nothing: part of a list would pass for the whole. Only a missing link ends one, as a page may be empty.
    async fn pages(&self, mut url: Url, items: &str, link: &str, is_signed: bool) -> Result<Vec<Json>> {
        let (origin, mut seen, mut all) = (url.origin(), BTreeSet::new(), Vec::new());
        while seen.insert(url.clone()) {
            let mut page = self.retry(&Method::GET, &url, None, None, is_signed).await?.body;
            let listed = page.get_mut(items).and_then(Json::as_array_mut);
            all.append(listed.ok_or_else(|| Error::local("BadReply", format!("a page has no list {items}")))?);
            if text(&page[link]).is_empty() {
                return Ok(all);
            }
            let next = Url::parse(text(&page[link])).ok().filter(|next| next.origin() == origin);
            url = next.ok_or_else(foreign_link)?;
        }
        Err(Error::local("BadReply", "the pages of a list go round in a circle"))
    }

    /// Every call in use is safe to repeat.
    pub(crate) async fn call(
        &self,
        method: Method,
        url: &Url,
        body: Option<&Json>,
        condition: Option<(header::HeaderName, &str)>,
    ) -> Result<Reply> {
        self.retry(&method, url, body, condition, true).await
    }

    async fn retry(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Json>,
        condition: Option<(header::HeaderName, &str)>,
        is_signed: bool,
    ) -> Result<Reply> {
        if self.is_read_only && method != Method::GET {
            return Err(Error::local("ReadOnly", format!("{method} was not sent: shadow mode writes nothing")));
        }
        let mut attempt = 1;
        loop {
            let mut request = http::Request::builder().method(method).uri(url.as_str());
            request = request.header(header::USER_AGENT, concat!("tenon/", env!("CARGO_PKG_VERSION")));
            for (name, value) in body.map(|_| (header::CONTENT_TYPE, "application/json")).iter().chain(&condition) {
                request = request.header(name, *value);
            }
            if is_signed {
                if url.origin() != self.manager.origin() {
                    return Err(foreign_link());
                }
                let until = *self.throttled_until.lock().unwrap_or_else(PoisonError::into_inner);
                sleep_until(until).await;
                request = request.header(header::AUTHORIZATION, self.authorization().await?);
            }
            let (outcome, retry_after) = self.fence.guard(self.send(request, body)).await;
            let error = match outcome {
                Err(error) if error.is_transient() => error,
                outcome => return outcome,
            };
            let pause = retry_after.max(FIRST_BACKOFF * (1 << (attempt - 1)));
            if is_signed && error.is(429) {
                let mut until = self.throttled_until.lock().unwrap_or_else(PoisonError::into_inner);
                *until = (Instant::now() + pause).max(*until);
            }
            if attempt == ATTEMPTS {
                return Err(error);
            }
            tracing::debug!(%error, attempt, path = url.path(), "retrying a call to Azure");
            sleep(pause).await;
            attempt += 1;
        }
    }

    /// Also returns how long Azure asks to be left alone.
    async fn send(&self, request: http::request::Builder, body: Option<&Json>) -> (Result<Reply>, Duration) {
        let response = match self.https.send(request, body.map(Json::to_string).unwrap_or_default().into()).await {
            Ok(response) => response,
            Err(cause) => return (Err(Error::local("NoReply", cause)), Duration::ZERO),
        };
        let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
        let seconds = header("retry-after").and_then(|seconds| seconds.parse().ok());
        let retry_after = Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_RETRY_AFTER);
        let operation = header("azure-asyncoperation").and_then(|url| Url::parse(url).ok());
        let body = if response.body().is_empty() { Ok(Json::Null) } else { serde_json::from_slice(response.body()) };
        let outcome = match body {
            Ok(body) if response.status().is_success() => Ok(Reply { body, operation, retry_after }),
            Err(error) if response.status().is_success() => Err(Error::local("BadReply", error)),
            body => Err(Error::of_reply(response.status().as_u16(), &body.unwrap_or_default())),
        };
        (outcome, retry_after)
    }

    /// The credential keeps its token until shortly before it expires.
    async fn authorization(&self) -> Result<header::HeaderValue> {
        let scope = format!("{}/.default", self.manager.origin().ascii_serialization());
        let token = self.credential.get_token(&[&scope], None).await.map_err(no_credentials)?.token;
        let mut value = header::HeaderValue::try_from(format!("Bearer {}", token.secret()))
            .map_err(|_| Error::local("NoCredentials", "the token cannot go in a header"))?;
        value.set_sensitive(true);
        Ok(value)
    }
}

fn foreign_link() -> Error {
    Error::local("ForeignLink", "a reply links to another host, which Tenon does not follow")
}

fn no_credentials(error: azure_core::Error) -> Error {
    Error::local("NoCredentials", error.to_string().lines().next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use azure_core::credentials::{AccessToken, TokenRequestOptions};
    use azure_core::error::ErrorKind;

    use super::*;

    /// Stops every request that gets as far as being signed.
    #[derive(Debug)]
    struct NoToken;

    #[async_trait::async_trait]
    impl TokenCredential for NoToken {
        async fn get_token(&self, _: &[&str], _: Option<TokenRequestOptions<'_>>) -> azure_core::Result<AccessToken> {
            Err(azure_core::Error::with_message(ErrorKind::Credential, "none"))
        }
    }

    #[tokio::test]
    async fn a_read_only_client_lets_only_a_get_through() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = Url::parse(&format!("https://{}", listener.local_addr().unwrap())).unwrap();
        let client = Client {
            https: Https::new(),
            credential: Arc::new(NoToken),
            manager: url.clone(),
            prices: url.clone(),
            subscription: String::new(),
            throttled_until: Instant::now().into(),
            fence: Fence::default(),
            is_read_only: false,
        };
        let client = client.read_only();
        for method in [Method::GET, Method::PUT, Method::POST, Method::PATCH, Method::DELETE] {
            let expected = if method == Method::GET { "NoCredentials" } else { "ReadOnly" };
            assert_eq!(client.call(method, &url, None, None).await.err().unwrap().code, expected);
        }
    }
}
