//! Finds a class's images, by alias or by selector.

use std::cmp::Reverse;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tenon_api::ec2::{ACCELERATOR_COUNT, AmiFamily, Ec2NodeClass, GPU_COUNT, SelectorTerm};
use tenon_model::{Operator, Requirement, Timestamp, keys};

use super::Problem;
use super::select::filters;
use crate::client::Service;
use crate::client::wire::{Reply, filter};
use crate::provider::Provider;
use crate::{Client, Error};

/// A new release should not replace every node within minutes of its publication.
const ALIAS_KEPT_FOR: Duration = Duration::from_hours(24);
const PARAMETER_KEPT_FOR: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Image {
    pub id: String,
    pub name: String,
    pub is_deprecated: bool,
    /// On the labels of the types that take it.
    pub requirements: Vec<Requirement>,
    created: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Variant {
    Standard,
    Nvidia,
    Neuron,
}

impl Variant {
    fn requirements(self) -> Vec<Requirement> {
        let on = |key: &str, operator| Requirement::new(key, operator, [""; 0]);
        match self {
            Self::Standard => {
                vec![on(GPU_COUNT, Operator::DoesNotExist), on(ACCELERATOR_COUNT, Operator::DoesNotExist)]
            }
            Self::Nvidia => vec![on(GPU_COUNT, Operator::Exists)],
            Self::Neuron => vec![on(ACCELERATOR_COUNT, Operator::Exists)],
        }
    }
}

/// The public SSM parameters that an alias stands for, each with the hardware that its image serves.
fn parameters(
    family: AmiFamily,
    version: &str,
    kubernetes: &str,
) -> Result<Vec<(String, &'static [Variant])>, Problem> {
    use Variant::{Neuron, Nvidia, Standard};
    let minor: u32 = kubernetes.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(0);
    if (family == AmiFamily::AL2 && minor > 32) || (family == AmiFamily::Windows2025 && minor < 35) {
        return Err(Problem::new("UnsupportedAlias", format!("{family:?} has no images for Kubernetes {kubernetes}")));
    }
    let eks = |folder: String, prefix: String| {
        let name = if version == "latest" { "recommended".into() } else { format!("{prefix}-{kubernetes}-{version}") };
        format!("eks/optimized-ami/{kubernetes}/{folder}/{name}")
    };
    let al2023 =
        |arch, kind| eks(format!("amazon-linux-2023/{arch}/{kind}"), format!("amazon-eks-node-al2023-{arch}-{kind}"));
    let al2 = |suffix| eks(format!("amazon-linux-2{suffix}"), format!("amazon-eks{suffix}-node"));
    let bottlerocket =
        |suffix, arch| format!("bottlerocket/aws-k8s-{kubernetes}{suffix}/{arch}/{}", version.trim_start_matches('v'));
    let paths: Vec<(String, &[Variant])> = match (family, family.windows()) {
        (_, Some((year, _))) => {
            vec![(
                format!("ami-windows-latest/Windows_Server-{year}-English-Core-EKS_Optimized-{kubernetes}"),
                &[Standard],
            )]
        }
        (AmiFamily::AL2, _) => {
            vec![(al2(""), &[Standard]), (al2("-arm64"), &[Standard]), (al2("-gpu"), &[Nvidia, Neuron])]
        }
        (AmiFamily::Bottlerocket, _) => vec![
            (bottlerocket("", "x86_64"), &[Standard, Neuron]),
            (bottlerocket("", "arm64"), &[Standard]),
            (bottlerocket("-nvidia", "x86_64"), &[Nvidia]),
            (bottlerocket("-nvidia", "arm64"), &[Nvidia]),
        ],
        _ => vec![
            (al2023("x86_64", "standard"), &[Standard]),
            (al2023("arm64", "standard"), &[Standard]),
            (al2023("x86_64", "nvidia"), &[Nvidia]),
            (al2023("arm64", "nvidia"), &[Nvidia]),
            (al2023("x86_64", "neuron"), &[Neuron]),
        ],
    };
    Ok(paths.into_iter().map(|(path, variants)| (format!("/aws/service/{path}/image_id"), variants)).collect())
}

/// The best image for each set of requirements, the newest first.
fn choose(mut images: Vec<Image>) -> Vec<Image> {
    images.sort_by_cached_key(|image| {
        (image.requirements.clone(), image.is_deprecated, Reverse((image.created.clone(), image.name.clone())))
    });
    images.dedup_by(|worse, best| worse.requirements == best.requirements);
    images.sort_by(|a, b| (&b.created, &a.id).cmp(&(&a.created, &b.id)));
    images
}

fn image(item: &Json) -> Option<Image> {
    let arch = match item.text("architecture") {
        "x86_64" => "amd64",
        "arm64" => "arm64",
        _ => return None,
    };
    Some(Image {
        id: item.nonempty("imageId")?,
        name: item.text("name").into(),
        is_deprecated: item.parsed::<Timestamp>("deprecationTime").is_some_and(|time| time <= Timestamp::now()),
        requirements: vec![Requirement::new(keys::ARCH, Operator::In, [arch])],
        created: item.text("creationDate").into(),
    })
}

impl Client {
    /// `stored` is the value of the term's SSM parameter, if it has one.
    pub(crate) async fn selected_images(
        &self,
        term: &SelectorTerm,
        stored: Option<String>,
    ) -> Result<Vec<Image>, Error> {
        let id = match (&term.ssm_parameter, stored) {
            (None, _) => term.id.clone(),
            (Some(_), Some(id)) if id.starts_with("ami-") => Some(id),
            (Some(_), _) => return Ok(Vec::new()),
        };
        // Anyone can publish an image under any name.
        let owners = match (&term.owner, &term.name) {
            (Some(owner), _) => vec![owner.as_str()],
            (None, Some(_)) => vec!["self", "amazon"],
            (None, None) => Vec::new(),
        };
        let filters = filters(term, [("image-id", &id), ("name", &term.name)]);
        if filters.is_empty() { Ok(Vec::new()) } else { self.describe_images(filters, &owners).await }
    }

    async fn describe_images(&self, mut filters: Vec<Json>, owners: &[&str]) -> Result<Vec<Image>, Error> {
        filters.push(filter("state", ["available"]));
        let parameters = json!({"Filter": filters, "Owner": owners, "IncludeDeprecated": true, "MaxResults": 1000});
        Ok(self.ec2_all("DescribeImages", parameters, "imagesSet").await?.iter().filter_map(image).collect())
    }

    pub(crate) async fn parameter(&self, path: &str) -> Result<Option<String>, Error> {
        match self.call(Service::Ssm, "GetParameter", &json!({"Name": path})).await {
            Err(error) if error.code == "ParameterNotFound" => Ok(None),
            reply => Ok(reply?.nonempty("Parameter.Value")),
        }
    }
}

impl Provider {
    pub(super) async fn images(&self, spec: &Ec2NodeClass) -> Result<Vec<Image>, Problem> {
        let mut images = Vec::new();
        match spec.alias() {
            Some((family, version)) => images = self.aliased_images(family, version).await?,
            None => {
                for term in &spec.ami_selector_terms {
                    let stored = match &term.ssm_parameter {
                        Some(path) => self.parameter(path, PARAMETER_KEPT_FOR).await?,
                        None => None,
                    };
                    images.extend(self.aws.selected_images(term, stored).await?);
                }
            }
        }
        Problem::unless_any(choose(images), "AMINotFound", "amiSelectorTerms match no available amd64 or arm64 image")
    }

    async fn aliased_images(&self, family: AmiFamily, version: &str) -> Result<Vec<Image>, Problem> {
        let mut published = Vec::new();
        for (path, variants) in parameters(family, version, &self.kubernetes_version().await?)? {
            published.extend(self.parameter(&path, ALIAS_KEPT_FOR).await?.map(|id| (id, path, variants)));
        }
        let ids: Vec<&str> = published.iter().map(|(id, ..)| id.as_str()).collect();
        let found = if ids.is_empty() {
            Vec::new()
        } else {
            self.aws.describe_images(vec![filter("image-id", ids)], &[]).await?
        };
        let mut images = Vec::new();
        for (id, path, variants) in &published {
            let image = found.iter().find(|image| image.id == *id);
            // A release that was withdrawn must not be launched for the rest of the day.
            if version == "latest" && image.is_none_or(|image| image.is_deprecated) {
                self.state().memos.remove(path);
            }
            for (image, variant) in image.iter().flat_map(|image| variants.iter().map(move |variant| (*image, variant)))
            {
                let requirements = [image.requirements.clone(), variant.requirements()].concat();
                images.push(Image { requirements, ..image.clone() });
            }
        }
        Ok(images)
    }

    async fn parameter(&self, path: &str, kept_for: Duration) -> Result<Option<String>, Error> {
        let value = self.memo(path.into(), kept_for, self.aws.parameter(path)).await;
        // One that is missing may be about to be published.
        if value == Ok(None)
            && let Some((until, _)) = self.state().memos.get_mut(path)
        {
            *until = (*until).min(tokio::time::Instant::now() + PARAMETER_KEPT_FOR);
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_name_the_parameters_that_aws_publishes() {
        for (family, version, expected) in [
            (AmiFamily::AL2023, "latest", "eks/optimized-ami/1.32/amazon-linux-2023/arm64/nvidia/recommended"),
            (
                AmiFamily::AL2023,
                "v1",
                "eks/optimized-ami/1.32/amazon-linux-2023/x86_64/neuron/amazon-eks-node-al2023-x86_64-neuron-1.32-v1",
            ),
            (AmiFamily::AL2, "v1", "eks/optimized-ami/1.32/amazon-linux-2-gpu/amazon-eks-gpu-node-1.32-v1"),
            (AmiFamily::Bottlerocket, "v1.46.0", "bottlerocket/aws-k8s-1.32-nvidia/arm64/1.46.0"),
            (
                AmiFamily::Windows2022,
                "latest",
                "ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.32",
            ),
        ] {
            let paths = parameters(family, version, "1.32").unwrap();
            assert!(paths.iter().any(|(path, _)| *path == format!("/aws/service/{expected}/image_id")), "{paths:?}");
        }
        for family in [AmiFamily::AL2, AmiFamily::Windows2025] {
            assert_eq!(parameters(family, "latest", "1.33").unwrap_err().reason, "UnsupportedAlias");
        }
    }

    #[test]
    fn current_images_beat_newer_ones_that_are_deprecated() {
        let item = |id, arch, created, deprecated| {
            image(
                &json!({"imageId": id, "name": id, "architecture": arch, "creationDate": created, "deprecationTime": deprecated}),
            )
        };
        let images = [
            item("withdrawn", "x86_64", "2025", "2025-01-01T00:00:00.000Z"),
            item("a", "x86_64", "2024", ""),
            item("b", "x86_64", "2024", "2999-01-01T00:00:00.000Z"),
            item("old", "x86_64", "2023", ""),
            item("arm", "arm64", "2026", "2025-01-01T00:00:00.000Z"),
            item("mac", "x86_64_mac", "2026", ""),
        ];
        let chosen: Vec<_> = choose(images.into_iter().flatten().collect()).into_iter().map(|image| image.id).collect();
        assert_eq!(chosen, ["arm", "b"]);
    }
}
