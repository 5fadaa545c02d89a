//! Reads EventBridge's messages about instances from an SQS queue.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value as Json, json};
use tenon_control::cloud::CloudEvent;
use tenon_control::protocol::{Notice, Severity};
use tenon_model::{CapacityType, Kind, NodeClaim, keys};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::client::Service;
use crate::client::wire::Reply;
use crate::names::{RESERVATION_ID, instance_id};
use crate::placement::Placement;
use crate::provider::Provider;
use crate::state::Shortage;

const RETRY: Duration = Duration::from_secs(5);
/// Less than the time for which a message stays hidden from the next receive.
const DELETION_PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum News {
    /// The capacity that it runs on is being taken back.
    Reclaimed,
    Ending,
    Rebalance,
}

/// What a message says, and about which instances. `None` for any that calls for no action.
fn read(body: &str) -> Option<(News, Vec<String>)> {
    let event: Json = serde_json::from_str(body).ok()?;
    let detail = &event["detail"];
    let news = match (event.text("source"), event.text("detail-type")) {
        (
            "aws.ec2",
            "EC2 Spot Instance Interruption Warning" | "EC2 Capacity Reservation Instance Interruption Warning",
        ) => News::Reclaimed,
        ("aws.ec2", "EC2 Instance Rebalance Recommendation") => News::Rebalance,
        ("aws.ec2", "EC2 Instance State-change Notification") => ["stopping", "stopped", "shutting-down", "terminated"]
            .contains(&detail.text("state"))
            .then_some(News::Ending)?,
        ("aws.health", "AWS Health Event") => {
            let entities = detail.items("affectedEntities").iter().filter_map(|entity| entity.nonempty("entityValue"));
            let is_scheduled = detail.text("service") == "EC2" && detail.text("eventTypeCategory") == "scheduledChange";
            return is_scheduled.then(|| (News::Ending, entities.collect()));
        }
        _ => return None,
    };
    Some((news, vec![detail.nonempty("instance-id")?]))
}

fn reclaimed_from(claim: &NodeClaim) -> Option<Shortage> {
    let labels = &claim.meta.labels;
    labels.get(RESERVATION_ID).map(|id| Shortage::Reservation(id.into())).or_else(|| {
        Some(Shortage::Offering {
            instance_type: labels.get_name(keys::INSTANCE_TYPE)?.clone(),
            zone: labels.get_name(keys::ZONE)?.clone(),
            capacity_type: CapacityType::Spot,
            placement: Placement::of(labels),
        })
    })
}

impl Provider {
    pub async fn follow_queue(self: Arc<Self>, name: String) {
        let mut handling = JoinSet::new();
        loop {
            // Without the claims, every message would look foreign.
            while !self.state().claims.is_current() {
                sleep(POLL).await;
            }
            match self.receive(&name).await {
                Ok((url, messages)) => {
                    let provider = self.clone();
                    handling
                        .spawn(async move { join_all(messages.iter().map(|own| provider.handle(&url, own))).await });
                }
                Err(error) => {
                    self.degrade(&error, "interruption warnings go unnoticed");
                    sleep(RETRY).await;
                }
            }
            while handling.try_join_next().is_some() {}
        }
    }

    /// The queue's URL, and its next messages.
    async fn receive(&self, name: &str) -> Result<(String, Vec<Json>), Error> {
        let find =
            async { self.sqs("GetQueueUrl", json!({"QueueName": name})).await.map(|reply| reply.nonempty("QueueUrl")) };
        let url = self.memo("queue".into(), Duration::from_hours(1), find).await?.unwrap_or_default();
        let parameters =
            json!({"QueueUrl": url, "MaxNumberOfMessages": 10, "VisibilityTimeout": 20, "WaitTimeSeconds": 20});
        Ok((url, self.sqs("ReceiveMessage", parameters).await?.items("Messages").to_vec()))
    }

    async fn sqs(&self, action: &str, parameters: Json) -> Result<Json, Error> {
        self.aws.call(Service::Sqs, action, &parameters).await
    }

    /// A message stays in the queue until its claims are seen to be deleting, so a crash loses none.
    async fn handle(&self, url: &str, message: &Json) {
        if let Some((news, instances)) = read(message.text("Body")) {
            let live = || {
                let state = self.state();
                let is_named = |claim: &NodeClaim| {
                    let id = claim.status.provider_id.as_deref().and_then(instance_id);
                    !claim.meta.is_deleting() && instances.iter().any(|named| Some(&**named) == id)
                };
                state.own_claims().filter(|claim| is_named(claim)).cloned().collect::<Vec<_>>()
            };
            live().iter().for_each(|claim| self.pass_on(news, claim));
            let deadline = Instant::now() + DELETION_PATIENCE;
            while news != News::Rebalance && !live().is_empty() {
                if deadline < Instant::now() {
                    return;
                }
                sleep(POLL).await;
            }
            // The claim of a new instance may not hold its ID yet. The message will come again.
            let is_unrecorded = |id: &String| {
                let state = self.state();
                let mut launched = state.launched.iter().filter(|(_, at)| at.elapsed() < DELETION_PATIENCE);
                state.claim_of(id).is_none() && launched.any(|(provider_id, _)| instance_id(provider_id) == Some(id))
            };
            if instances.iter().any(is_unrecorded) {
                return;
            }
        }
        let receipt = json!({"QueueUrl": url, "ReceiptHandle": message.text("ReceiptHandle")});
        if let Err(error) = self.sqs("DeleteMessage", receipt).await {
            self.degrade(&error, "a message will be delivered again");
        }
    }

    fn pass_on(&self, news: News, claim: &NodeClaim) {
        if news == News::Rebalance {
            let notice = Notice::new(Severity::Info, "EC2 expects to take this spot instance back soon");
            return self.herald.notify(notice.about(Kind::NodeClaim, &claim.meta).event("SpotRebalanceRecommendation"));
        }
        if let Some(shortage) = reclaimed_from(claim).filter(|_| news == News::Reclaimed) {
            self.block(shortage);
        }
        if let Some(provider_id) = claim.status.provider_id.clone() {
            self.herald.announce(CloudEvent::Interruption { provider_id });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_news_of_an_instances_end_calls_for_action() {
        let state = |state| json!({"instance-id": "i-1", "state": state});
        let health = |category| json!({"service": "EC2", "eventTypeCategory": category, "affectedEntities": [{"entityValue": "i-1"}]});
        for (source, kind, detail, expected) in [
            ("aws.ec2", "EC2 Spot Instance Interruption Warning", state(""), Some(News::Reclaimed)),
            ("aws.ec2", "EC2 Instance Rebalance Recommendation", state(""), Some(News::Rebalance)),
            ("aws.ec2", "EC2 Instance State-change Notification", state("stopping"), Some(News::Ending)),
            ("aws.ec2", "EC2 Instance State-change Notification", state("running"), None),
            ("aws.health", "AWS Health Event", health("scheduledChange"), Some(News::Ending)),
            ("aws.health", "AWS Health Event", health("issue"), None),
            ("custom", "EC2 Spot Instance Interruption Warning", state(""), None),
            ("aws.ec2", "EC2 Spot Instance Interruption Warning", json!([]), None),
        ] {
            let body = json!({"version": "0", "source": source, "detail-type": kind, "detail": detail}).to_string();
            assert_eq!(read(&body), expected.map(|news| (news, vec!["i-1".into()])), "{body}");
        }
    }
}
