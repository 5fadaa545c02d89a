//! Fetches the status from the live page's port.

use std::error::Error;
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::uri::Authority;
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tenon_control::overview::{STATUS_PATH, Selection, Status};
use tenon_kube::DEFAULT_PAGE_PORT;
use tenon_report::printable;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::failure::Failure;

/// Longer than the page waits for the control loop.
const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 16 << 20;
const LONGEST_QUOTE: usize = 200;

#[derive(Clone)]
pub struct Source {
    authority: Authority,
    /// What a proxy puts before the page's own paths.
    prefix: String,
}

/// Why there is no status. Both are free of control characters.
pub struct Miss {
    pub problem: String,
    remedy: String,
}

impl From<Miss> for Failure {
    fn from(Miss { problem, remedy }: Miss) -> Self {
        Self::Failed(format!("{problem}\nhelp: {remedy}"))
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let uri = text.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some("http") && uri.query().is_none());
        // A port that is no number must not be taken for none.
        let is_plain = |own: &Authority| match own.port() {
            Some(port) => *own == *format!("{}:{port}", own.host()),
            None => *own == *own.host(),
        };
        let source = uri.and_then(|uri| {
            let authority = uri.authority().cloned().filter(|own| !own.host().is_empty() && is_plain(own))?;
            Some(Self { authority, prefix: uri.path().trim_end_matches('/').into() })
        });
        source.ok_or_else(|| format!("write http://HOST:PORT, such as http://127.0.0.1:{DEFAULT_PAGE_PORT}"))
    }
}

impl Source {
    pub async fn fetch(&self, selection: &Selection) -> Result<Status, Miss> {
        let url = format!("http://{}{}", self.authority, self.prefix);
        let miss = |problem: String, remedy: &str| Miss { problem: printable(problem), remedy: remedy.into() };
        let quote = |text: &str| text.trim().chars().take(LONGEST_QUOTE).collect::<String>();
        let reply = timeout(PATIENCE, self.get(selection)).await;
        let (code, body) = reply.unwrap_or_else(|_| Err(format!("no answer in {PATIENCE:?}").into())).map_err(|cause| {
            let remedy = format!(
                "forward its port, and leave that running: kubectl -n kube-system port-forward deploy/tenon {}:{DEFAULT_PAGE_PORT}\n      \
                 (with your own namespace and Deployment), or pass --url",
                self.port(),
            );
            miss(format!("cannot reach Tenon at {url}: {cause}"), &remedy)
        })?;
        let other_port = "check that this is the page's port (--page-port), and that both ends are the same version";
        if code != StatusCode::OK {
            let remedy = match code {
                StatusCode::SERVICE_UNAVAILABLE => "try again, and look at Tenon's logs if it lasts",
                StatusCode::FORBIDDEN => "use localhost or 127.0.0.1 in --url",
                _ => other_port,
            };
            return Err(miss(format!("{url} answered {code}: {}", quote(&String::from_utf8_lossy(&body))), remedy));
        }
        let unreadable =
            |error: serde_json::Error| format!("{url} did not answer as Tenon does: {}", quote(&error.to_string()));
        serde_json::from_slice(&body).map_err(|error| miss(unreadable(error), other_port))
    }

    fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(80)
    }

    async fn get(&self, selection: &Selection) -> Result<(StatusCode, Bytes), Box<dyn Error + Send + Sync>> {
        let stream = TcpStream::connect((self.authority.host().trim_matches(['[', ']']), self.port())).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        // It ends when the sender and the reply are dropped.
        tokio::spawn(connection);
        let filter = utf8_percent_encode(&selection.filter, NON_ALPHANUMERIC);
        let target = format!("{}{STATUS_PATH}?sort={}&filter={filter}", self.prefix, selection.order.as_str());
        let request = Request::get(target).header(HOST, self.authority.as_str()).body(Empty::<Bytes>::new())?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status, Limited::new(body, LARGEST_REPLY).collect().await?.to_bytes()))
    }
}
