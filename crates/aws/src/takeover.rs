//! Finds and retags the instances that another controller launched, and sees whether a class would keep them.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use tenon_api::ec2::Ec2NodeClass;
use tenon_model::{Labels, keys};

use crate::class::Image;
use crate::client::wire::filter;
use crate::instances::Ec2Instance;
use crate::names::{Tags, tag_list};
use crate::{Client, Error};

/// EC2 takes no more values in one request's filters.
const FILTER_VALUES: usize = 200;

/// Where a class can launch, and on what. A node beyond it is not in the class's catalog, and so drifts.
pub struct Reach {
    zones: BTreeSet<String>,
    /// `None` for an alias, whose images depend on the cluster's version.
    images: Option<Vec<Image>>,
}

impl Reach {
    /// What the class does not select for a node with these labels.
    pub fn lack(&self, labels: &Labels) -> Option<String> {
        let fits = |image: &Image| image.requirements.iter().all(|requirement| requirement.allows_node(labels));
        if let Some(zone) = labels.get(keys::ZONE).filter(|zone| !self.zones.contains(*zone)) {
            return Some(format!("subnet in {zone}"));
        }
        let lacks_image = self.images.as_ref().is_some_and(|images| !images.iter().any(fits));
        labels.get(keys::ARCH).filter(|_| lacks_image).map(|arch| format!("image for {arch}"))
    }
}

impl Client {
    pub async fn reach(&self, class: &Ec2NodeClass) -> Result<Reach, Error> {
        let subnets = self.selected_subnets(&class.subnet_selector_terms).await?;
        let zones = subnets.into_iter().map(|subnet| subnet.zone).collect();
        if class.alias().is_some() {
            return Ok(Reach { zones, images: None });
        }
        let mut images = Vec::new();
        for term in &class.ami_selector_terms {
            let stored = match &term.ssm_parameter {
                Some(path) => self.parameter(path).await?,
                None => None,
            };
            images.extend(self.selected_images(term, stored).await?);
        }
        Ok(Reach { zones, images: Some(images) })
    }

    /// Those of the instances that EC2 knows.
    pub async fn instances_by_id(&self, ids: &[&str]) -> Result<Vec<Ec2Instance>, Error> {
        let mut found = Vec::new();
        for ids in ids.chunks(FILTER_VALUES) {
            found.extend(self.instances(vec![filter("instance-id", ids.iter().copied())]).await?);
        }
        Ok(found)
    }

    pub async fn instances_with_tag(&self, key: &str) -> Result<Vec<Ec2Instance>, Error> {
        self.instances(vec![filter("tag-key", [key])]).await
    }

    pub async fn add_tags(&self, instance: &str, tags: &Tags, dry_run: bool) -> Result<(), Error> {
        self.retag("CreateTags", json!({"ResourceId": [instance], "Tag": tag_list(tags)}), dry_run).await
    }

    pub async fn remove_tag(&self, instances: &[String], key: &str, dry_run: bool) -> Result<(), Error> {
        self.retag("DeleteTags", json!({"ResourceId": instances, "Tag": [{"Key": key}]}), dry_run).await
    }

    async fn retag(&self, action: &str, mut parameters: Json, dry_run: bool) -> Result<(), Error> {
        parameters["DryRun"] = dry_run.then_some(true).into();
        match self.ec2(action, &parameters).await {
            Err(error) if dry_run && error.code == "DryRunOperation" => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}
