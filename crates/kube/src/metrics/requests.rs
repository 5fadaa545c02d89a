//! Counts and times the requests to the API server, as client-go does.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures::future::BoxFuture;
use http::{Method, Request, Response, Uri};
use tower::Service;

use super::registry::{Family, Registry, exponential};
use super::text::Label;

const REQUESTS: Family = Family::counter("client_go_request_total", "Requests to the API server.");
const REQUEST_TIME: Family = Family::histogram(
    "client_go_request_duration_seconds",
    &exponential::<20>(0.001, 1.5),
    "Until the API server began its reply. Watches are left out.",
);

pub(super) const FAMILIES: [Family; 2] = [REQUESTS, REQUEST_TIME];

/// A client's middleware.
pub(crate) struct Counted<S> {
    pub inner: S,
    pub registry: Arc<Registry>,
}

impl<S, In, Out> Service<Request<In>> for Counted<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let (registry, began, reply) = (self.registry.clone(), Instant::now(), self.inner.call(request));
        Box::pin(async move {
            let reply = reply.await;
            let status = reply.as_ref().ok().map(Response::status);
            let code = status.as_ref().map_or("<error>", |status| status.as_str());
            registry.count(REQUESTS, &[("code", code), ("method", method.as_str())]);
            if let Some(labels) = describe(&method, &uri) {
                registry.record(REQUEST_TIME, &labels, began.elapsed().as_secs_f64());
            }
            reply
        })
    }
}

/// `None` for a watch, and for a path that names no resource.
fn describe<'a>(method: &'a Method, uri: &'a Uri) -> Option<[Label<'a>; 5]> {
    if uri.query().is_some_and(|query| query.split('&').any(|pair| pair.starts_with("watch="))) {
        return None;
    }
    let parts: Vec<&str> = uri.path().split('/').skip(1).collect();
    let (group, version, rest) = match &parts[..] {
        ["api", version, rest @ ..] => ("", *version, rest),
        ["apis", group, version, rest @ ..] => (*group, *version, rest),
        _ => return None,
    };
    let rest = if rest.len() > 2 && rest[0] == "namespaces" { &rest[2..] } else { rest };
    let verb = match method.as_str() {
        "GET" if rest.len() == 1 => "LIST",
        "POST" => "CREATE",
        other => other,
    };
    let (kind, subresource) = (*rest.first()?, rest.get(2).copied().unwrap_or_default());
    Some([("group", group), ("kind", kind), ("subresource", subresource), ("verb", verb), ("version", version)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_name_the_resource_and_never_the_object() {
        for (method, path, expected) in [
            (Method::POST, "/api/v1/namespaces/shop/pods/web-0/eviction", Some(",pods,eviction,CREATE,v1")),
            (Method::GET, "/api/v1/namespaces?limit=500", Some(",namespaces,,LIST,v1")),
            (Method::GET, "/api/v1/namespaces/shop", Some(",namespaces,,GET,v1")),
            (
                Method::PATCH,
                "/apis/karpenter.sh/v1/nodeclaims/a/status",
                Some("karpenter.sh,nodeclaims,status,PATCH,v1"),
            ),
            (Method::GET, "/api/v1/pods?watch=true", None),
            (Method::GET, "/version", None),
        ] {
            let uri = path.parse().unwrap();
            let values = describe(&method, &uri).map(|labels| labels.map(|(_, value)| value).join(","));
            assert_eq!(values.as_deref(), expected, "{path}");
        }
    }
}
