//! Zonal shifts: while traffic is steered away from a zone, nothing is launched or terminated there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tenon_model::{SignedDuration, Timestamp};
use tokio::time::sleep;

use crate::Error;
use crate::client::Service;
use crate::client::wire::Reply;
use crate::provider::Provider;

const INTERVAL: Duration = Duration::from_secs(30);
/// An autoshift names no end, so it is believed for this long after it was last seen.
const AUTOSHIFT_KEPT_FOR: SignedDuration = SignedDuration::from_mins(10);

/// By the ID of the zone, when each shift that is in force ends.
pub type Shifts = BTreeMap<String, Timestamp>;

fn read(resource: &Json, now: Timestamp) -> Shifts {
    let mut shifts = Shifts::new();
    let all = resource.items("zonalShifts").iter().chain(resource.items("autoshifts"));
    for shift in all.filter(|shift| shift.text("appliedStatus") == "APPLIED") {
        let stated = shift["expiryTime"].as_f64().and_then(|seconds| Timestamp::from_second(seconds as i64).ok());
        let end = stated.unwrap_or(now + AUTOSHIFT_KEPT_FOR);
        shifts.entry(shift.text("awayFrom").into()).and_modify(|held| *held = end.max(*held)).or_insert(end);
    }
    shifts
}

impl Provider {
    pub async fn follow_shifts(self: Arc<Self>) {
        loop {
            let mut shifts = self.shifts().await.unwrap_or_else(|error| {
                self.degrade(&error, "new zonal shifts go unnoticed");
                self.state().shifts.clone().unwrap_or_default()
            });
            shifts.retain(|_, end| Timestamp::now() < *end);
            let earlier = self.state().shifts.replace(shifts.clone());
            if !shifts.keys().eq(earlier.iter().flat_map(Shifts::keys)) {
                tracing::info!(zones = ?shifts.keys(), "the zones under a zonal shift have changed");
                self.wake_catalog.notify_one();
            }
            if earlier.is_none() {
                self.wake_classes.notify_one();
            }
            sleep(INTERVAL).await;
        }
    }

    async fn shifts(&self) -> Result<Shifts, Error> {
        let parameters = json!({"resourceIdentifier": self.describe_cluster().await?.text("arn")});
        let resource = self.aws.call(Service::ZonalShift, "GetManagedResource", &parameters).await?;
        Ok(read(&resource, Timestamp::now()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_applied_shifts_count_and_the_longest_in_a_zone_wins() {
        let shift = |zone, status, end| json!({"awayFrom": zone, "appliedStatus": status, "expiryTime": end});
        let resource = json!({
            "zonalShifts": [shift("a", "APPLIED", 90.5), shift("a", "APPLIED", 60.0), shift("b", "NOT_APPLIED", 60.0)],
            "autoshifts": [{"awayFrom": "c", "appliedStatus": "APPLIED"}],
        });
        let ends = read(&resource, Timestamp::UNIX_EPOCH).into_iter().map(|(zone, end)| (zone, end.as_second()));
        assert_eq!(Vec::from_iter(ends), [("a".to_owned(), 90), ("c".to_owned(), 600)]);
    }
}
