use std::net::SocketAddr;

use crate::Resource;

/// Why Tenon could not work with a cluster.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("no cluster is configured: {0}")]
    Configuration(String),
    #[error("cannot reach the cluster at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("the cluster at {server} rejected the credentials: {cause}")]
    Unauthenticated { server: String, cause: String },
    #[error("not permitted to read {resource}: {cause}")]
    Forbidden { resource: Resource, cause: String },
    #[error("the cluster has no CRD for {resource} ({})", resource.api_version)]
    MissingCrd { resource: Resource },
    #[error("the cluster has no CRD for {resource}")]
    MissingKopsCrd { resource: Resource },
    #[error("cannot list {resource}: {cause}")]
    List { resource: Resource, cause: String },
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: std::io::Error },
    #[error("cannot serve the live page on {address}: {cause}")]
    PageListen { address: SocketAddr, cause: std::io::Error },
    #[error("cannot write the snapshot: {0}")]
    Output(std::io::Error),
    #[error("lost the leader election on Lease {0}")]
    LostLeadership(String),
    #[error("gave up the Lease, because the control loop had stopped turning")]
    Stuck,
    #[error("an internal task failed: {0}")]
    Task(String),
}

impl Error {
    /// What the user can do about it.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Configuration(_) => "pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account",
            Self::Unreachable { .. } | Self::List { .. } => "check that `kubectl version` works with this kubeconfig",
            Self::Unauthenticated { .. } => "renew the credentials in the kubeconfig",
            Self::Forbidden { .. } => "grant this account get, list and watch on that resource",
            Self::MissingCrd { .. } => "install the CRDs: tenon crds | kubectl apply -f -",
            Self::MissingKopsCrd { .. } => "apply the CRDs of kOps, or drop --instance-groups",
            Self::Listen { .. } => "choose a free port with --metrics-port or --health-probe-port",
            Self::PageListen { .. } => "choose another --page-port or --page-address, or pass --disable-page",
            Self::Output(_) => "check that the destination is writable and has room",
            Self::LostLeadership(_) => "start Tenon again; it stands by until the Lease is free",
            Self::Stuck => "check that Tenon gets CPU time and that its log is being read, and start it again",
            Self::Task(_) => "start Tenon again, and report this as a bug",
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Task(error.to_string())
    }
}

/// The error with its causes, leaving out those that it already quotes.
pub(crate) fn describe(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}
