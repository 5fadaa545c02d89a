//! Finds and retags the instances that another controller launched.

use serde_json::{Value as Json, json};

use crate::client::wire::filter;
use crate::instances::Ec2Instance;
use crate::names::{Tags, tag_list};
use crate::{Client, Error};

/// EC2 takes no more values in one request's filters.
const FILTER_VALUES: usize = 200;

impl Client {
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
