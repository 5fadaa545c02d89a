use serde_json::Value as Json;
use tenon_control::cloud::CloudError;

use super::text;

/// A call or an operation that did not succeed.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Error {
    /// The HTTP status, if Azure refused a request.
    pub status: Option<u16>,
    pub code: String,
    pub message: String,
}

impl Error {
    pub(crate) fn local(code: &str, message: impl ToString) -> Self {
        Self { status: None, code: code.into(), message: message.to_string() }
    }

    /// Reads an `ErrorDetail`, whose innermost detail names the cause.
    pub(crate) fn of_detail(detail: &Json) -> Option<Self> {
        let own = detail["code"].as_str().map(|code| Self::local(code, text(&detail["message"])));
        detail["details"].get(0).and_then(Self::of_detail).or(own)
    }

    /// AKS itself leaves the `error` wrapper out.
    pub(super) fn of_reply(status: u16, body: &Json) -> Self {
        let stated = Self::of_detail(&body["error"]).or_else(|| Self::of_detail(body));
        Self { status: Some(status), ..stated.unwrap_or_else(|| Self::local("HttpError", format!("status {status}"))) }
    }

    pub(crate) fn is(&self, status: u16) -> bool {
        self.status == Some(status)
    }

    /// Whether the thing asked for is absent, as opposed to the cluster or the group around it.
    pub(crate) fn is_not_found(&self) -> bool {
        let around = ["ParentResourceNotFound", "ResourceGroupNotFound", "SubscriptionNotFound", "HttpError"];
        (self.is(404) && !around.contains(&self.code.as_str()))
            || (self.is(400) && self.message.contains("Cannot find any valid machines"))
    }

    pub(super) fn is_transient(&self) -> bool {
        self.code == "NoReply" || matches!(self.status, Some(408 | 429 | 500 | 502..=504))
    }
}

impl From<Error> for CloudError {
    fn from(error: Error) -> Self {
        tenon_provider::coded_failure(&error.code, error.to_string())
    }
}
