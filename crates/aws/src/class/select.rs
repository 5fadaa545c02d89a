//! Finds the subnets, security groups, capacity reservations and placement group that a class selects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use tenon_api::ec2::{DEDICATED, SelectorTerm};
use tenon_model::{Labels, SignedDuration, Timestamp};

use super::Problem;
use crate::client::wire::{Reply, filter};
use crate::names::{RESERVATION_ID, RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE};
use crate::provider::Provider;
use crate::{Client, Error};

/// EC2 begins to take a capacity block's instances back 30 minutes before it ends.
const BLOCK_DRAIN: SignedDuration = SignedDuration::from_mins(40);

pub struct Subnet {
    pub id: String,
    pub zone: String,
    pub zone_id: Option<String>,
    pub free_addresses: i64,
}

pub struct SecurityGroup {
    pub id: String,
    pub name: String,
}

pub struct PlacementGroup {
    pub id: String,
    pub strategy: String,
    /// Zero unless that is its strategy.
    pub partitions: u32,
}

pub struct CapacityReservation {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
    pub owner: String,
    pub match_criteria: String,
    pub end: Option<Timestamp>,
    pub is_dedicated: bool,
    pub is_block: bool,
    pub is_interruptible: bool,
    pub is_expiring: bool,
    pub free: u32,
    /// By this cluster's claims.
    pub in_use: u32,
}

impl CapacityReservation {
    pub fn kind(&self) -> &'static str {
        if self.is_block { "capacity-block" } else { "default" }
    }

    pub fn labels(&self) -> Labels {
        let interruptible = if self.is_interruptible { "true" } else { "false" };
        Labels::from_iter([
            (RESERVATION_ID, &*self.id),
            (RESERVATION_TYPE, self.kind()),
            (RESERVATION_INTERRUPTIBLE, interruptible),
        ])
    }
}

/// The filters for a term's tags, and for those of `fields` that it sets.
pub(super) fn filters<const N: usize>(term: &SelectorTerm, fields: [(&str, &Option<String>); N]) -> Vec<Json> {
    let tags = term.tags.iter().map(|(key, value)| match value.as_str() {
        "*" => filter("tag-key", [&**key]),
        value => filter(&format!("tag:{key}"), [value]),
    });
    tags.chain(fields.into_iter().filter_map(|(name, value)| Some(filter(name, [value.as_deref()?])))).collect()
}

impl Client {
    /// What any of the filter sets selects, by ID. An empty set would select everything, and is skipped.
    async fn select(
        &self,
        (action, list, id): (&str, &str, &str),
        sets: Vec<Vec<Json>>,
    ) -> Result<BTreeMap<String, Json>, Error> {
        let mut found = BTreeMap::new();
        for filters in sets.into_iter().filter(|filters| !filters.is_empty()) {
            let items = self.ec2_all(action, json!({"Filter": filters, "MaxResults": 500}), list).await?;
            found.extend(items.into_iter().map(|item| (item.text(id).to_owned(), item)));
        }
        Ok(found)
    }

    pub(crate) async fn selected_subnets(&self, terms: &[SelectorTerm]) -> Result<Vec<Subnet>, Error> {
        let sets = terms.iter().map(|term| filters(term, [("subnet-id", &term.id)])).collect();
        let found = self.select(("DescribeSubnets", "subnetSet", "subnetId"), sets).await?;
        let subnet = |(id, item): (String, Json)| Subnet {
            id,
            zone: item.text("availabilityZone").into(),
            zone_id: item.nonempty("availabilityZoneId"),
            free_addresses: item.parsed("availableIpAddressCount").unwrap_or(0),
        };
        Ok(found.into_iter().map(subnet).collect())
    }
}

impl Provider {
    /// Those with the most free addresses first.
    pub(super) async fn subnets(&self, terms: &[SelectorTerm]) -> Result<Vec<Subnet>, Problem> {
        let mut subnets = self.aws.selected_subnets(terms).await?;
        subnets.sort_by_key(|subnet| Reverse(subnet.free_addresses));
        let mut state = self.state();
        state.zone_ids.extend(subnets.iter().filter_map(|own| Some((own.zone.clone(), own.zone_id.clone()?))));
        state.addresses_taken.retain(|id, _| subnets.iter().all(|subnet| subnet.id != *id));
        Problem::unless_any(subnets, "SubnetsNotFound", "subnetSelectorTerms match no subnet")
    }

    pub(super) async fn security_groups(&self, terms: &[SelectorTerm]) -> Result<Vec<SecurityGroup>, Problem> {
        let sets =
            terms.iter().map(|term| filters(term, [("group-id", &term.id), ("group-name", &term.name)])).collect();
        let found = self.aws.select(("DescribeSecurityGroups", "securityGroupInfo", "groupId"), sets).await?;
        let groups = found.into_iter().map(|(id, item)| SecurityGroup { id, name: item.text("groupName").into() });
        Problem::unless_any(groups.collect(), "SecurityGroupsNotFound", "securityGroupSelectorTerms match no group")
    }

    pub(super) async fn placement_group(&self, term: Option<&SelectorTerm>) -> Result<Option<PlacementGroup>, Problem> {
        let Some(term) = term else { return Ok(None) };
        let parameters = json!({"GroupId": Vec::from_iter(&term.id), "GroupName": Vec::from_iter(&term.name)});
        let groups = match self.aws.ec2_all("DescribePlacementGroups", parameters, "placementGroupSet").await {
            Err(error) if error.code.starts_with("InvalidPlacementGroup") => Vec::new(),
            groups => groups?,
        };
        let group = groups.iter().find(|group| group.text("state") == "available");
        let missing = || Problem::new("PlacementGroupNotFound", "placementGroupSelector matches no available group");
        let group = group.ok_or_else(missing)?;
        let strategy = group.text("strategy");
        let partitions = group.parsed("partitionCount").filter(|_| strategy == "partition").unwrap_or(0);
        Ok(Some(PlacementGroup { id: group.text("groupId").into(), strategy: strategy.into(), partitions }))
    }

    pub(super) async fn reservations(&self, terms: &[SelectorTerm]) -> Result<Vec<CapacityReservation>, Problem> {
        let mut found = BTreeMap::new();
        for term in terms.iter().filter(|_| self.settings.reserved_capacity) {
            let mut filters =
                filters(term, [("owner-id", &term.owner), ("instance-match-criteria", &term.instance_match_criteria)]);
            filters.push(filter("state", ["active"]));
            // EC2 has no filter for the ID, and takes no page size beside one.
            let page_size = term.id.is_none().then_some(1000);
            let parameters =
                json!({"CapacityReservationId": Vec::from_iter(&term.id), "Filter": filters, "MaxResults": page_size});
            match self.aws.ec2_all("DescribeCapacityReservations", parameters, "capacityReservationSet").await {
                Err(error) if error.code == "InvalidCapacityReservationId.NotFound" => {}
                items => {
                    found.extend(items?.into_iter().map(|item| (item.text("capacityReservationId").to_owned(), item)))
                }
            }
        }
        Ok(found.into_iter().map(|(id, item)| self.reservation(id, &item)).collect())
    }

    fn reservation(&self, id: String, item: &Json) -> CapacityReservation {
        let in_use =
            self.state().own_claims().filter(|claim| claim.meta.labels.get(RESERVATION_ID) == Some(&id)).count();
        let (end, is_block) = (item.parsed::<Timestamp>("endDate"), item.text("reservationType") == "capacity-block");
        CapacityReservation {
            id,
            instance_type: item.text("instanceType").into(),
            zone: item.text("availabilityZone").into(),
            owner: item.text("ownerId").into(),
            match_criteria: item.text("instanceMatchCriteria").into(),
            end,
            is_dedicated: item.text("tenancy") == DEDICATED,
            is_block,
            is_interruptible: item.text("interruptible") == "true",
            is_expiring: is_block && end.is_some_and(|end| Timestamp::now().duration_until(end) <= BLOCK_DRAIN),
            free: item.parsed("availableInstanceCount").unwrap_or(0),
            in_use: in_use as u32,
        }
    }
}
