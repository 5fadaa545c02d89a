//! HTTPS for Tenon's calls and for those of Azure's identity crate.

use std::time::Duration;

use aws_smithy_runtime_api::client::http::{HttpConnector, SharedHttpConnector};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;
use azure_core::Bytes;
use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{AsyncRawResponse, HttpClient, Request};
use tenon_provider::describe;
use tokio::time::timeout;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Follows no redirect, so a token goes only where it is sent.
#[derive(Clone, Debug)]
pub struct Https(SharedHttpConnector);

impl Https {
    pub fn new() -> Self {
        Self(tenon_provider::https_connector())
    }

    pub async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<http::Response<Bytes>, String> {
        let exchange = async {
            let request = request.body(SdkBody::from(body)).map_err(|error| describe(&error))?;
            let request = HttpRequest::try_from(request).map_err(|error| describe(&error))?;
            let response = self.0.call(request).await.map_err(|error| describe(&error))?;
            let (head, body) = response.try_into_http1x().map_err(|error| describe(&error))?.into_parts();
            let body = ByteStream::new(body).collect().await.map_err(|error| describe(&error))?;
            Ok(http::Response::from_parts(head, body.into_bytes()))
        };
        timeout(REQUEST_TIMEOUT, exchange).await.unwrap_or_else(|_| Err("Azure did not answer in time".into()))
    }
}

#[async_trait::async_trait]
impl HttpClient for Https {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let mut builder = http::Request::builder().method(request.method().as_str()).uri(request.url().as_str());
        for (name, value) in request.headers().iter() {
            builder = builder.header(name.as_str(), value.as_str());
        }
        let sent = self.send(builder, Bytes::from(request.body()).to_vec()).await;
        let (head, body) = sent.map_err(|cause| azure_core::Error::with_message(ErrorKind::Io, cause))?.into_parts();
        let mut headers = Headers::new();
        for (name, value) in &head.headers {
            headers.insert(name.as_str().to_owned(), value.to_str().unwrap_or_default().to_owned());
        }
        Ok(AsyncRawResponse::from_bytes(head.status.as_u16().into(), headers, body))
    }
}
