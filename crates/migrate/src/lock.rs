//! Keeps every controller out while the cluster is half moved.
//!
//! The controllers' Leases are taken for years rather than seconds, so that they stay taken if the migration is killed.

use std::time::Duration;

use serde_json::{Value as Json, json};
use tenon_kube::{Cluster, Election, Resource, Verb};
use tenon_model::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::object::Object;
use crate::step::explain;

const HOLDER: &str = "tenon-migrate";
const HELD_FOR_SECONDS: i32 = i32::MAX;
/// Older controllers go by their own duration, not the Lease's, and so need to see it change.
const RENEW_AFTER: Duration = Duration::from_secs(2);
const USUAL_DURATION_SECONDS: i64 = 15;

pub struct Lock<'a> {
    cluster: &'a Cluster,
    /// As last read or written. One that does not exist has no UID.
    leases: Vec<Json>,
    renewed: Option<Instant>,
}

fn holder(lease: &Json) -> &str {
    lease.text("/spec/holderIdentity")
}

fn duration(lease: &Json) -> SignedDuration {
    SignedDuration::from_secs(lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or(USUAL_DURATION_SECONDS))
}

impl<'a> Lock<'a> {
    /// Reads the Leases of that name in every namespace. To hold them later is to know that nobody has led since.
    pub async fn read(cluster: &'a Cluster, election: &Election) -> Result<Self, Error> {
        let Election { namespace, name } = election;
        let mut leases = cluster.objects(Resource::LEASE, |text| text.contains(name)).await?;
        leases.retain(|lease| lease.name() == name);
        if leases.iter().all(|lease| lease.text("/metadata/namespace") != namespace) {
            leases.push(json!({"kind": "Lease", "metadata": {"name": name, "namespace": namespace}}));
        }
        Ok(Self { cluster, leases, renewed: None })
    }

    /// Whether an earlier run left a Lease taken.
    pub fn is_left_over(&self) -> bool {
        self.leases.iter().any(|lease| holder(lease) == HOLDER)
    }

    fn foreign(&self) -> impl Iterator<Item = &Json> {
        self.leases.iter().filter(|lease| !["", HOLDER].contains(&holder(lease)))
    }

    pub fn check_is_free(&self) -> Result<(), Error> {
        let is_live = |lease: &&Json| {
            let renewed = lease.text("/spec/renewTime").parse::<Timestamp>();
            renewed.is_ok_and(|renewed| Timestamp::now().duration_since(renewed) < duration(lease))
        };
        self.foreign().find(is_live).map_or(Ok(()), |lease| {
            let remedy = format!("stop that controller, and wait {} seconds", duration(lease).as_secs());
            Err(Error::new(format!("{} is held by {}", lease.title(), holder(lease)), remedy))
        })
    }

    /// Clocks may differ, so a Lease that seems to have lapsed gets the time to show that it has not.
    pub async fn acquire(&mut self) -> Result<(), Error> {
        self.check_is_free()?;
        let longest = self.foreign().map(duration).max().unwrap_or_default();
        sleep(longest.min(SignedDuration::from_secs(USUAL_DURATION_SECONDS)).unsigned_abs()).await;
        self.write(HOLDER, HELD_FOR_SECONDS, true).await?;
        self.keep().await
    }

    /// Fails if anyone else has written to a Lease.
    pub async fn keep(&mut self) -> Result<(), Error> {
        if self.renewed.is_none_or(|at| at.elapsed() >= RENEW_AFTER) {
            self.renewed = Some(Instant::now());
            self.write(HOLDER, HELD_FOR_SECONDS, false).await?;
        }
        Ok(())
    }

    pub async fn release(mut self) -> Result<(), Error> {
        self.leases.retain(|lease| holder(lease) == HOLDER);
        self.write("", 1, false).await
    }

    async fn write(&mut self, holder: &str, seconds: i32, dry_run: bool) -> Result<(), Error> {
        for lease in &mut self.leases {
            let (mut body, mut verb) = (lease.address(), Verb::Create);
            if let version @ Json::String(_) = &lease["metadata"]["resourceVersion"] {
                (body["metadata"]["resourceVersion"], verb) = (version.clone(), Verb::Merge);
            }
            let now = format!("{:.6}", Timestamp::now());
            body["spec"] = json!({"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now});
            match self.cluster.submit(verb, Resource::LEASE, &body, dry_run).await {
                Ok(_) if dry_run => {}
                Ok(written) => *lease = written,
                Err(failure) if failure.is(409) => {
                    let problem = format!("{} is held by a controller, or by another migration", lease.title());
                    return Err(Error::new(problem, "stop it, and run this again"));
                }
                Err(failure) => return Err(explain(failure)),
            }
        }
        Ok(())
    }
}
