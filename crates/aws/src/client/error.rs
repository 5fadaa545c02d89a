use serde_json::Value as Json;

use super::wire::Reply;

/// A call to AWS that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{action}: {code}: {message}")]
#[non_exhaustive]
pub struct Error {
    pub action: String,
    /// AWS's own code, if it gave one.
    pub code: String,
    pub message: String,
    /// The HTTP status, unless no usable reply came.
    pub status: Option<u16>,
    /// An earlier try of the same call got no clear answer, and so may have taken effect.
    pub(super) follows_silence: bool,
}

impl Error {
    pub(crate) fn local(action: &str, code: &str, message: impl ToString) -> Self {
        Self {
            action: action.into(),
            code: code.into(),
            message: message.to_string(),
            status: None,
            follows_silence: false,
        }
    }

    /// Each service puts the code in a place of its own; `header` is `x-amzn-errortype`.
    pub(super) fn of_reply(action: &str, status: u16, header: Option<&str>, body: &Json) -> Self {
        let first = |paths: &[&str]| paths.iter().find_map(|path| body.nonempty(path));
        let code = first(&["Errors.Error.Code", "Error.Code", "__type"]).or(header.map(str::to_owned));
        let code = code.unwrap_or_else(|| format!("HTTP{status}"));
        let code = code.rsplit('#').next().and_then(|code| code.split(':').next()).unwrap_or_default();
        let message = first(&["Errors.Error.Message", "Error.Message", "message", "Message"]).unwrap_or_default();
        // After a wrong signature, the lines that follow quote the request with its session token.
        let message = message.lines().next().unwrap_or_default().chars().take(500).collect();
        Self { action: action.into(), code: code.into(), message, status: Some(status), follows_silence: false }
    }

    pub fn is_denied(&self) -> bool {
        matches!(&*self.code, "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException")
    }

    /// AWS answered that it did not act.
    pub(crate) fn is_refusal(&self) -> bool {
        self.status.is_some_and(|status| (400..500).contains(&status))
    }

    pub(super) fn is_expired(&self) -> bool {
        matches!(&*self.code, "ExpiredToken" | "ExpiredTokenException" | "RequestExpired")
    }

    pub(super) fn is_throttled(&self) -> bool {
        self.code == "RequestLimitExceeded" || self.code.contains("Throttl")
    }

    /// Some try of the call got no clear answer.
    pub(crate) fn may_have_acted(&self) -> bool {
        self.follows_silence || !(self.is_refusal() || self.is_throttled())
    }

    pub(super) fn is_transient(&self) -> bool {
        self.is_throttled() || self.is_expired() || self.status.is_none_or(|status| matches!(status, 408 | 429 | 500..))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quoted_request_is_cut_from_the_message() {
        let body = json!({"__type": "a#InvalidSignatureException", "message": "No match.\n\nx-amz-security-token:s"});
        let error = Error::of_reply("GetParameter", 400, None, &body);
        assert_eq!(error.to_string(), "GetParameter: InvalidSignatureException: No match.");
    }
}
