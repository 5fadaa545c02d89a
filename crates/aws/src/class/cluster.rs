//! What a node must know to join the cluster. EKS is asked only for what a class needs and no flag gives.

use std::time::Duration;

use aws_smithy_types::base64;
use serde_json::{Value as Json, json};
use tenon_api::ec2::AmiFamily;

use super::Problem;
use crate::Error;
use crate::client::Service;
use crate::client::wire::Reply;
use crate::provider::Provider;
use crate::userdata::ClusterInfo;

const KEPT_FOR: Duration = Duration::from_mins(5);

impl Provider {
    /// Such as `1.34`.
    pub(super) async fn kubernetes_version(&self) -> Result<String, Problem> {
        if self.settings.eks_control_plane {
            return Ok(self.eks_cluster("drop --eks-control-plane").await?.text("version").into());
        }
        self.cluster.version().await.map_err(Problem::unknown)
    }

    pub(super) async fn cluster_info(&self, family: AmiFamily) -> Result<ClusterInfo, Problem> {
        let dns =
            self.memo("cluster DNS".into(), KEPT_FOR, self.cluster.dns_address()).await.map_err(Problem::unknown)?;
        let (name, ca_bundle) = (self.settings.cluster_name.clone(), self.ca_bundle());
        let endpoint = match &self.settings.cluster_endpoint {
            Some(endpoint) => endpoint.clone(),
            None if family == AmiFamily::Custom => String::new(),
            None => self.eks_cluster("set --cluster-endpoint").await?.text("endpoint").into(),
        };
        let mut service_cidr = String::new();
        if family == AmiFamily::AL2023 {
            let cluster = self.eks_cluster("use another amiFamily, as AL2023 needs the service CIDR from EKS").await?;
            let network = cluster.at("kubernetesNetworkConfig");
            let cidr = network.nonempty("serviceIpv4Cidr").or(network.nonempty("serviceIpv6Cidr"));
            service_cidr = cidr.ok_or_else(|| Problem::unknown("EKS reports no service CIDR, which AL2023 needs"))?;
        }
        Ok(ClusterInfo { name, endpoint, ca_bundle, service_cidr, dns })
    }

    /// Base64 of PEM.
    pub(super) fn ca_bundle(&self) -> Option<String> {
        let pem = |der: &Vec<u8>| {
            let encoded = base64::encode(der);
            let lines: Vec<_> = encoded.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
            format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
        };
        let trusted: String = self.cluster.root_certificates().iter().map(pem).collect();
        self.settings.cluster_ca_bundle.clone().or((!trusted.is_empty()).then(|| base64::encode(trusted)))
    }

    async fn eks_cluster(&self, remedy: &str) -> Result<Json, Problem> {
        let failed = |error| Problem::unknown(format!("{error}; if the cluster is not on EKS, {remedy}"));
        self.describe_cluster().await.map_err(failed)
    }

    pub async fn describe_cluster(&self) -> Result<Json, Error> {
        let fetch = async {
            let reply =
                self.aws.call(Service::Eks, "DescribeCluster", &json!({"name": self.settings.cluster_name})).await;
            reply.map(|reply| Some(reply["cluster"].to_string()))
        };
        let cluster = self.memo("EKS cluster".into(), KEPT_FOR, fetch).await?;
        Ok(cluster.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }
}
