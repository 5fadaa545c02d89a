//! What the providers for real clouds share: their view of the cluster, node class conditions, hashes and HTTPS.

mod hash;
mod https;
mod mirror;
mod offerings;
mod overlay;
mod status;

use std::time::Duration;

use tenon_control::cloud::CloudError;
use tokio::sync::Notify;
use tokio::time::timeout;

pub use hash::{canonical, digest};
pub use https::{describe, https_connector};
pub use mirror::Mirror;
pub use offerings::suitable_offerings;
pub use overlay::{is_repriced, overlaid_requests};
pub use status::{Problem, Verdict, conditions};

/// Waits until woken, or for at most `limit`.
pub async fn rest(wake: &Notify, limit: Duration) {
    let _ = timeout(limit, wake.notified()).await;
}

pub fn failure(reason: &str, message: impl Into<String>) -> CloudError {
    CloudError::Other { reason: reason.into(), message: message.into() }
}

/// A failure with the cloud's own code as its reason, which a condition wants as one word.
pub fn coded_failure(code: &str, message: String) -> CloudError {
    failure(&code.chars().filter(char::is_ascii_alphabetic).collect::<String>(), message)
}
