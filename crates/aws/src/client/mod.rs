//! Signed calls to the few AWS services that the provider uses, with retries and paging.

mod error;
mod pace;
pub(crate) mod wire;

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::client::http::{HttpConnector, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;
use serde_json::Value as Json;
use tenon_kube::Fence;
use tenon_provider::{describe, https_connector};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

pub use error::Error;
use pace::Pace;
use wire::Reply;

const ATTEMPTS: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// Longer than a long poll of SQS.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);
/// Credentials are renewed this long before they expire.
const EXPIRY_MARGIN: Duration = Duration::from_mins(5);
const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";

type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Ec2,
    Eks,
    Iam,
    Pricing,
    Sqs,
    Ssm,
    ZonalShift,
}

impl Service {
    /// As in signatures and IAM policies.
    fn name(self) -> &'static str {
        match self {
            Self::Ec2 => "ec2",
            Self::Eks => "eks",
            Self::Iam => "iam",
            Self::Pricing => "pricing",
            Self::Sqs => "sqs",
            Self::Ssm => "ssm",
            Self::ZonalShift => "arc-zonal-shift",
        }
    }

    /// The host that serves `region`, and the region to sign for.
    fn home(self, region: &str) -> (String, &str) {
        let (is_china, is_government) = (region.starts_with("cn-"), region.starts_with("us-gov-"));
        let domain = if is_china { "amazonaws.com.cn" } else { "amazonaws.com" };
        match self {
            Self::Iam if is_china => (format!("iam.cn-north-1.{domain}"), "cn-north-1"),
            Self::Iam if is_government => (format!("iam.us-gov.{domain}"), "us-gov-west-1"),
            Self::Iam => (format!("iam.{domain}"), "us-east-1"),
            Self::Pricing => {
                let home = match region.split('-').next() {
                    Some("ap") => "ap-south-1",
                    Some("cn") => "cn-northwest-1",
                    Some("eu") => "eu-central-1",
                    _ => "us-east-1",
                };
                (format!("api.pricing.{home}.{domain}"), home)
            }
            _ => (format!("{}.{region}.{domain}", self.name()), region),
        }
    }

    fn request(self, endpoint: &str, action: &str, parameters: &Json) -> http::Result<http::Request<String>> {
        let post =
            |content_type: &str| http::Request::post(format!("{endpoint}/")).header("content-type", content_type);
        let json = |version: &str, target: &str| {
            let request = post(&format!("application/x-amz-json-{version}"));
            request.header("x-amz-target", format!("{target}.{action}")).body(parameters.to_string())
        };
        let get = |collection: &str, key| {
            let name = wire::escape(parameters.text(key));
            http::Request::get(format!("{endpoint}/{collection}/{name}")).body(String::new())
        };
        match self {
            Self::Ec2 => post(FORM).body(wire::form(action, "2016-11-15", parameters)),
            Self::Iam => post(FORM).body(wire::form(action, "2010-05-08", parameters)),
            Self::Pricing => json("1.1", "AWSPriceListService"),
            Self::Sqs => json("1.0", "AmazonSQS"),
            Self::Ssm => json("1.1", "AmazonSSM"),
            // Each of these has one call.
            Self::Eks => get("clusters", "name"),
            Self::ZonalShift => get("managedresources", "resourceIdentifier"),
        }
    }
}

/// A connection to AWS in one region.
pub struct Client {
    config: SdkConfig,
    region: String,
    connector: SharedHttpConnector,
    credentials: Mutex<Option<Credentials>>,
    pace: Pace,
    pub(crate) fence: Fence,
    is_read_only: bool,
}

impl Client {
    /// Finds the region, unless it is given, and the credentials as AWS's own tools do.
    pub async fn connect(region: Option<String>) -> Result<Self> {
        let connector = https_connector();
        let shared = connector.clone();
        let mut loader =
            aws_config::defaults(BehaviorVersion::latest()).http_client(http_client_fn(move |_, _| shared.clone()));
        if let Some(region) = region {
            loader = loader.region(Region::new(region));
        }
        let config = loader.load().await;
        let is_name = |text: &String| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let region = config.region().map(ToString::to_string).filter(is_name);
        let unset = || Error::local("connect", "NoRegion", "set AWS_REGION to a region such as us-east-1");
        let client = Self {
            region: region.ok_or_else(unset)?,
            config,
            connector,
            credentials: None.into(),
            pace: Pace::default(),
            fence: Fence::default(),
            is_read_only: false,
        };
        client.credentials("connect").await?;
        Ok(client)
    }

    /// From here on, every call that could change something fails without being sent. So does a dry run of one.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    /// Calls EC2. Parameters are named as on the wire, such as `{"ResourceId": ["i-1"]}`, and so is the reply.
    pub async fn ec2(&self, action: &str, parameters: &Json) -> Result<Json> {
        self.call(Service::Ec2, action, parameters).await
    }

    /// The items of `list` on every page of an EC2 action.
    pub async fn ec2_all(&self, action: &str, parameters: Json, list: &str) -> Result<Vec<Json>> {
        self.pages(Service::Ec2, action, parameters, |page| page.items(list).to_vec()).await
    }

    /// What `read` makes of every page. Only a missing token ends a list: a page may be empty.
    pub(crate) async fn pages<T>(
        &self,
        service: Service,
        action: &str,
        mut parameters: Json,
        read: impl Fn(&Json) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let (sent, received) = match service {
            Service::Ec2 => ("NextToken", "nextToken".to_owned()),
            Service::Iam => ("Marker", format!("{action}Result.Marker")),
            _ => ("NextToken", "NextToken".to_owned()),
        };
        let mut all = Vec::new();
        loop {
            let page = self.call(service, action, &parameters).await?;
            all.extend(read(&page));
            match page.nonempty(&received) {
                Some(token) if token == parameters.text(sent) => {
                    return Err(Error::local(action, "BadReply", "a page names itself as the next"));
                }
                Some(token) => parameters[sent] = token.into(),
                None => return Ok(all),
            }
        }
    }

    /// Every action in use is safe to repeat, or carries a client token.
    pub(crate) async fn call(&self, service: Service, action: &str, parameters: &Json) -> Result<Json> {
        // Receiving from SQS is no read: it hides the message from the queue's owner.
        if self.is_read_only && !["Describe", "Get", "List"].iter().any(|verb| action.starts_with(verb)) {
            return Err(Error::local(action, "ReadOnly", "not sent: shadow mode writes nothing"));
        }
        let (mut attempt, mut follows_silence) = (1, false);
        loop {
            // SQS has no such limits, and deletions that fell behind would bring their messages back.
            if service != Service::Sqs {
                sleep(self.pace.take(action, Instant::now())).await;
            }
            let timed_out = |_| Err(Error::local(action, "Timeout", "AWS did not answer in time"));
            let error = match timeout(REQUEST_TIMEOUT, self.fence.guard(self.send(service, action, parameters)))
                .await
                .unwrap_or_else(timed_out)
            {
                Err(error) if error.is_transient() && attempt < ATTEMPTS => error,
                outcome => return outcome.map_err(|error| Error { follows_silence, ..error }),
            };
            follows_silence |= !error.is_refusal() && !error.is_throttled();
            if error.is_expired() {
                *self.credentials.lock().await = None;
            }
            tracing::debug!(%error, attempt, "retrying a call to AWS");
            let jitter = fastrand::Rng::with_seed(RandomState::new().hash_one(attempt)).f64();
            sleep((FIRST_BACKOFF * (1 << attempt)).mul_f64(jitter)).await;
            attempt += 1;
        }
    }

    async fn send(&self, service: Service, action: &str, parameters: &Json) -> Result<Json> {
        let failed = |code, error: &dyn std::error::Error| Error::local(action, code, describe(error));
        let (endpoint, region) = self.endpoint(service, action)?;
        let mut request = service.request(&endpoint, action, parameters).map_err(|e| failed("BadEndpoint", &e))?;
        let credentials = self.credentials(action).await?;
        authorize(&mut request, credentials, service, region).map_err(|error| failed("NotSigned", &*error))?;
        let request =
            HttpRequest::try_from(request.map(SdkBody::from)).map_err(|error| failed("BadEndpoint", &error))?;
        let mut response = self.connector.call(request).await.map_err(|error| failed("NoReply", &error))?;
        let body = ByteStream::new(response.take_body()).collect().await.map_err(|error| failed("NoReply", &error))?;
        let body = String::from_utf8_lossy(&body.to_vec()).into_owned();
        let reply = match service {
            Service::Ec2 | Service::Iam => wire::parse_xml(&body),
            _ if body.is_empty() => Ok(Json::Null),
            _ => serde_json::from_str(&body).map_err(|error| error.to_string()),
        };
        if response.status().is_success() {
            return reply.map_err(|error| Error::local(action, "BadReply", error));
        }
        let header = response.headers().get("x-amzn-errortype");
        Err(Error::of_reply(action, response.status().as_u16(), header, &reply.unwrap_or_default()))
    }

    /// Also the region to sign for.
    fn endpoint(&self, service: Service, action: &str) -> Result<(String, &str)> {
        let (host, region) = service.home(&self.region);
        let variable = format!("AWS_ENDPOINT_URL_{}", service.name().to_uppercase().replace('-', "_"));
        let own = std::env::var(&variable).ok().filter(|url| !url.is_empty());
        match own.as_deref().or(self.config.endpoint_url()) {
            Some(url) => Ok((url.trim_end_matches('/').into(), region)),
            None if self.config.use_fips() == Some(true) || self.config.use_dual_stack() == Some(true) => {
                Err(Error::local(action, "BadEndpoint", format!("name the FIPS or dual-stack endpoint in {variable}")))
            }
            None => Ok((format!("https://{host}"), region)),
        }
    }

    async fn credentials(&self, action: &str) -> Result<Credentials> {
        let mut held = self.credentials.lock().await;
        let lasts = |margin| move |own: &Credentials| own.expiry().is_none_or(|end| SystemTime::now() + margin < end);
        if let Some(credentials) = held.clone().filter(lasts(EXPIRY_MARGIN)) {
            return Ok(credentials);
        }
        let missing = |cause: String| Error::local(action, "NoCredentials", cause);
        let provider = self.config.credentials_provider().ok_or_else(|| missing("none are configured".into()))?;
        match provider.provide_credentials().await {
            Ok(credentials) => Ok(held.insert(credentials).clone()),
            Err(error) => held.clone().filter(lasts(Duration::ZERO)).ok_or_else(|| missing(describe(&error))),
        }
    }
}

fn authorize(
    request: &mut http::Request<String>,
    credentials: Credentials,
    service: Service,
    region: &str,
) -> Result<(), Box<dyn std::error::Error>> {
    let identity = credentials.into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name(service.name());
    let parameters = parameters.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
    let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(request.body().as_bytes());
    let signable = SignableRequest::new(request.method().as_str(), request.uri().to_string(), headers, body)?;
    let (instructions, _) = sign(signable, &parameters)?.into_parts();
    instructions.apply_to_request_http1x(request);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_read_only_client_refuses_all_but_reads() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = SdkConfig::builder().endpoint_url(format!("http://{}", listener.local_addr().unwrap())).build();
        let (pace, fence) = Default::default();
        let (region, connector, credentials) = ("us-east-1".into(), https_connector(), None.into());
        let client = Client { config, region, connector, credentials, pace, fence, is_read_only: false }.read_only();
        for (service, action) in [
            (Service::Ec2, "CreateFleet"),
            (Service::Ec2, "CreateLaunchTemplate"),
            (Service::Ec2, "CreateTags"),
            (Service::Ec2, "RunInstances"),
            (Service::Ec2, "TerminateInstances"),
            (Service::Iam, "AddRoleToInstanceProfile"),
            (Service::Sqs, "DeleteMessage"),
            (Service::Sqs, "ReceiveMessage"),
        ] {
            assert_eq!(client.call(service, action, &Json::Null).await.unwrap_err().code, "ReadOnly");
        }
    }

    #[test]
    fn global_services_are_called_in_their_home_regions() {
        for (service, region, host, signed_for) in [
            (Service::Ec2, "cn-north-1", "ec2.cn-north-1.amazonaws.com.cn", "cn-north-1"),
            (Service::Iam, "eu-west-1", "iam.amazonaws.com", "us-east-1"),
            (Service::Iam, "us-gov-east-1", "iam.us-gov.amazonaws.com", "us-gov-west-1"),
            (Service::Pricing, "ap-east-1", "api.pricing.ap-south-1.amazonaws.com", "ap-south-1"),
            (Service::Pricing, "sa-east-1", "api.pricing.us-east-1.amazonaws.com", "us-east-1"),
        ] {
            assert_eq!(service.home(region), (host.to_owned(), signed_for));
        }
    }
}
