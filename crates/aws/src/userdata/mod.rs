//! The user data that makes an instance join the cluster, for each image family.
//!
//! A class's own user data can hold secrets, so no error here quotes it.

mod bottlerocket;
mod mime;

use serde_json::{Map, Value as Json, json};
use tenon_api::ec2::{AmiFamily, Ec2NodeClass, Reserved};
use tenon_model::{Labels, Taint, TaintEffect, keys};

use crate::class::Problem;

const MAX_BYTES: usize = 16_384;

#[derive(Clone, Debug, Default)]
pub struct ClusterInfo {
    pub name: String,
    pub endpoint: String,
    /// Base64 of PEM.
    pub ca_bundle: Option<String>,
    pub service_cidr: String,
    pub dns: Option<String>,
}

impl ClusterInfo {
    pub fn is_ipv6(&self) -> bool {
        self.dns.as_ref().is_some_and(|address| address.contains(':'))
    }
}

/// What one node is to be told.
pub struct Bootstrap<'a> {
    pub class: &'a Ec2NodeClass,
    pub cluster: &'a ClusterInfo,
    pub image_name: &'a str,
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
    pub max_pods: i64,
    /// In place of the class's expressions.
    pub reserved: &'a [Reserved],
}

impl Bootstrap<'_> {
    pub fn render(&self) -> Result<String, Problem> {
        let own = self.class.user_data.as_deref().unwrap_or_default();
        let rendered = match self.class.family() {
            AmiFamily::AL2023 => self.node_config().and_then(|config| mime::merge(own, mime::NODE_CONFIG, &config)),
            AmiFamily::AL2 => mime::merge(own, mime::SHELL_SCRIPT, &self.shell_script()),
            AmiFamily::Bottlerocket => bottlerocket::merge(own, self),
            AmiFamily::Custom => Ok(own.to_owned()),
            AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => Ok(self.powershell(own)),
        };
        let text = rendered.map_err(|problem| Problem::new("InvalidUserData", format!("spec.userData: {problem}")))?;
        if text.len() > MAX_BYTES {
            let message = format!("the user data comes to {} bytes, and EC2 takes {MAX_BYTES}", text.len());
            return Err(Problem::new("UserDataSizeLimitExceeded", message));
        }
        Ok(text)
    }

    /// A kubelet may not give itself labels in Kubernetes' own domains. Registration adds those.
    fn node_labels(&self) -> Labels {
        let is_restricted = |key: &str| {
            let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
            domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io")
        };
        let allowed = self.labels.iter().filter(|(key, _)| !is_restricted(key)).map(|(key, value)| (&**key, &**value));
        allowed.chain([("karpenter.sh/do-not-sync-taints", "true")]).collect()
    }

    fn node_taints(&self) -> Vec<Taint> {
        let mut taints = self.taints.to_vec();
        taints.push(Taint::new(keys::UNREGISTERED_TAINT, "", TaintEffect::NoExecute));
        taints.sort();
        taints.dedup_by(|a, b| a.same_slot(b));
        taints
    }

    /// The class's settings, with those that Tenon fills in.
    fn kubelet(&self) -> Map<String, Json> {
        let mut kubelet = self.class.kubelet.clone();
        kubelet.insert("maxPods".into(), self.max_pods.into());
        if let Some(address) = &self.cluster.dns {
            kubelet.entry("clusterDNS").or_insert(json!([address]));
        }
        for own in self.reserved {
            kubelet.entry(own.field).or_insert(Json::Null)[&own.resource] = own.quantity().into();
        }
        // The kubelet takes only strings here, and YAML makes a number of `cpu: 1`.
        for (field, value) in &mut kubelet {
            if let ("kubeReserved" | "systemReserved" | "evictionHard" | "evictionSoft", Json::Object(amounts)) =
                (&**field, value)
            {
                amounts.values_mut().for_each(|amount| *amount = plain(amount).into());
            }
        }
        kubelet
    }

    fn dns_address(&self) -> Option<String> {
        self.kubelet().get("clusterDNS")?.get(0).map(plain)
    }

    fn labels_flag(&self) -> String {
        let labels: Vec<_> = self.node_labels().iter().map(|(key, value)| format!("{key}={value}")).collect();
        format!("--node-labels=\"{}\"", labels.join(","))
    }

    fn node_config(&self) -> Result<String, String> {
        let taint = |taint: Taint| {
            let mut written = json!({"key": taint.key, "effect": taint.effect.as_str()});
            if !taint.value.is_empty() {
                written["value"] = json!(taint.value);
            }
            written
        };
        let mut config = self.kubelet();
        config.insert("registerWithTaints".into(), self.node_taints().into_iter().map(taint).collect());
        let ClusterInfo { name, endpoint, ca_bundle, service_cidr, .. } = self.cluster;
        let mut spec = json!({
            "cluster": {"name": name, "apiServerEndpoint": endpoint, "certificateAuthority": ca_bundle, "cidr": service_cidr},
            "kubelet": {"config": config, "flags": [self.labels_flag()]},
        });
        if self.class.stripes_local_disks() {
            spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
        }
        let document = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});
        serde_saphyr::to_string(&document).map_err(|error| error.to_string())
    }

    /// The kubelet's settings as its command line.
    fn kubelet_flags(&self) -> String {
        let taints: Vec<_> = self.node_taints().iter().map(Taint::to_string).collect();
        let mut flags = vec![self.labels_flag(), format!("--register-with-taints=\"{}\"", taints.join(","))];
        for (field, value) in self.kubelet().iter().filter(|(field, _)| *field != "clusterDNS") {
            let sign = if matches!(&**field, "evictionHard" | "evictionSoft") { '<' } else { '=' };
            let value = value.as_object().map_or_else(
                || plain(value),
                |entries| {
                    let entries: Vec<_> =
                        entries.iter().map(|(name, own)| format!("{name}{sign}{}", plain(own))).collect();
                    format!("\"{}\"", entries.join(","))
                },
            );
            flags.push(format!("--{}={value}", kebab_case(field).replace("threshold-percent", "threshold")));
        }
        flags.join(" ")
    }

    fn shell_script(&self) -> String {
        let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let options = [
            ("apiserver-endpoint", Some(self.cluster.endpoint.clone())),
            ("b64-cluster-ca", self.cluster.ca_bundle.clone()),
            ("ip-family", self.cluster.is_ipv6().then(|| "ipv6".into())),
            ("dns-cluster-ip", self.dns_address()),
            ("use-max-pods", Some("false".into())),
            ("kubelet-extra-args", Some(self.kubelet_flags())),
            ("local-disks", self.class.stripes_local_disks().then(|| "raid0".into())),
        ];
        let options =
            options.iter().filter_map(|(name, value)| Some(format!(" \\\n--{name} {}", quote(value.as_ref()?))));
        format!("#!/bin/bash -xe\n/etc/eks/bootstrap.sh {}{}\n", quote(&self.cluster.name), options.collect::<String>())
    }

    fn powershell(&self, own: &str) -> String {
        // PowerShell takes typographic quotes for plain ones.
        let quote = |text: &str| {
            let doubled = |c| std::iter::repeat_n(c, if matches!(c, '\'' | '\u{2018}'..='\u{201b}') { 2 } else { 1 });
            format!("'{}'", text.chars().flat_map(doubled).collect::<String>())
        };
        let options = [
            ("EKSClusterName", Some(self.cluster.name.clone())),
            ("APIServerEndpoint", Some(self.cluster.endpoint.clone())),
            ("Base64ClusterCA", self.cluster.ca_bundle.clone()),
            ("KubeletExtraArgs", Some(self.kubelet_flags())),
            ("DNSClusterIP", self.dns_address()),
        ];
        let options: String =
            options.iter().filter_map(|(name, value)| Some(format!(" -{name} {}", quote(value.as_ref()?)))).collect();
        // What follows the user's own block, such as `<persist>`, is for EC2Launch and stays outside.
        let own = own.trim().trim_start_matches("<powershell>");
        let (own, after) = own.split_once("</powershell>").unwrap_or((own, ""));
        format!(
            "<powershell>\n{own}\n& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\"{options}\n</powershell>{after}\n"
        )
    }
}

/// A scalar without JSON's quotes.
fn plain(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `imageGCLowThresholdPercent` becomes `image-gc-low-threshold-percent`.
fn kebab_case(field: &str) -> String {
    let words = field.replace("CFS", "Cfs").replace("GC", "Gc");
    let with_dash = |c: char| c.is_ascii_uppercase().then_some('-').into_iter().chain([c.to_ascii_lowercase()]);
    words.chars().flat_map(with_dash).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(spec: Json) -> Result<String, Problem> {
        let cluster = ClusterInfo {
            name: "it's".into(),
            endpoint: "https://api".into(),
            dns: Some("fd00::a".into()),
            ..ClusterInfo::default()
        };
        let labels = Labels::from_iter([("team", "a"), ("node-role.kubernetes.io/node", ""), ("notk8s.io/b", "c")]);
        let class = Ec2NodeClass::parse(&spec.to_string()).unwrap();
        let taints = [Taint::new("gpu", "", TaintEffect::NoSchedule)];
        let image_name = "bottlerocket-aws-k8s-1.31-x86_64-v1.45.0-0a1b";
        Bootstrap {
            class: &class,
            cluster: &cluster,
            image_name,
            labels: &labels,
            taints: &taints,
            max_pods: 29,
            reserved: &[],
        }
        .render()
    }

    #[test]
    fn al2_passes_settings_as_quoted_flags() {
        let kubelet =
            json!({"evictionHard": {"memory.available": "5%"}, "imageGCLowThresholdPercent": 70, "cpuCFSQuota": false});
        let text = render(json!({"amiFamily": "AL2", "kubelet": kubelet, "userData": "echo first"})).unwrap();
        let expected = [
            "echo first",
            r"bootstrap.sh 'it'\''s'",
            "--ip-family 'ipv6'",
            r#"'--node-labels="karpenter.sh/do-not-sync-taints=true,notk8s.io/b=c,team=a" "#,
            r#"--register-with-taints="gpu:NoSchedule,karpenter.sh/unregistered:NoExecute""#,
            r#"--cpu-cfs-quota=false --eviction-hard="memory.available<5%" --image-gc-low-threshold=70 --max-pods=29'"#,
        ];
        assert!(expected.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
    }

    #[test]
    fn windows_runs_the_users_text_first_in_one_block() {
        let text =
            render(json!({"amiFamily": "Windows2022", "userData": "<powershell>Write-Host 1</powershell><persist/>"}))
                .unwrap();
        assert!(text.ends_with("'\n</powershell><persist/>\n"), "{text}");
        assert!(
            text.starts_with("<powershell>\nWrite-Host 1\n& ") && text.contains(" -EKSClusterName 'it''s' "),
            "{text}"
        );
    }

    #[test]
    fn bottlerocket_keeps_what_the_user_set_and_tenon_does_not() {
        let own = "[settings.kubernetes]\nmax-pods = 5\nnovel = 1\nnode-labels = { team = 'b', own = 'x' }\nnode-taints = { old = ['a:NoSchedule'] }";
        let kubelet = json!({"imageGCHighThresholdPercent": 80, "kubeReserved": {"cpu": 1}, "cpuCFSQuota": true});
        let spec =
            json!({"amiFamily": "Bottlerocket", "userData": own, "kubelet": kubelet, "instanceStorePolicy": "RAID0"});
        let settings = toml::from_str::<Json>(&render(spec).unwrap()).unwrap()["settings"].take();
        let expected = json!({
            "api-server": "https://api",
            "cluster-dns-ip": "fd00::a",
            "cluster-name": "it's",
            "cpu-cfs-quota-enforced": true,
            "image-gc-high-threshold-percent": "80",
            "kube-reserved": {"cpu": "1"},
            "max-pods": 29,
            "node-labels": {"karpenter.sh/do-not-sync-taints": "true", "notk8s.io/b": "c", "own": "x", "team": "a"},
            "node-taints": {"gpu": [":NoSchedule"], "karpenter.sh/unregistered": [":NoExecute"]},
            "novel": 1,
        });
        assert_eq!(settings["kubernetes"], expected);
        assert_eq!(settings["bootstrap-commands"]["000-mount-instance-storage"]["commands"][1][3], "--dirs");
    }

    #[test]
    fn bad_user_data_is_refused_without_being_quoted() {
        for (family, own, reason) in [
            ("Bottlerocket", "a = 1\ntoken = hunter2".to_owned(), "InvalidUserData"),
            ("Bottlerocket", "settings = 'hunter2'".into(), "InvalidUserData"),
            ("AL2023", "Content-Type: multipart/mixed\n\nhunter2".into(), "InvalidUserData"),
            ("AL2023", "echo hunter2\n--//\n".into(), "InvalidUserData"),
            ("Custom", "hunter2".repeat(3000), "UserDataSizeLimitExceeded"),
        ] {
            let problem = render(json!({"amiFamily": family, "userData": own})).unwrap_err();
            assert!(problem.reason == reason && !problem.message.contains("hunter2"), "{problem:?}");
        }
    }
}
