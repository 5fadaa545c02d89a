//! The simulated cloud, in real time.

use std::time::Duration;

use tenon_control::cloud::CloudEvent;
use tenon_kube::{CloudLink, ToCloud};
use tenon_model::Timestamp;
use tenon_sim::SimulatedCloud;
use tokio::task::JoinSet;
use tokio::time::sleep;

pub async fn serve(mut cloud: SimulatedCloud, mut link: CloudLink) {
    link.announce(CloudEvent::Catalog(cloud.catalog().clone()));
    let mut writes = JoinSet::new();
    loop {
        while let Some(write) = cloud.poll_write(Timestamp::now()) {
            let written = link.write(write.clone());
            writes.spawn(async { (write, written.await) });
        }
        let idle = cloud.next_wake().map(|wake| Duration::try_from(Timestamp::now().duration_until(wake)));
        tokio::select! {
            message = link.next() => match message {
                Some(ToCloud::Request(op, request)) => link.reply(op, cloud.answer(Timestamp::now(), &request)),
                Some(ToCloud::Watch(change)) => cloud.observe(Timestamp::now(), &change),
                None => return,
            },
            Some(Ok((write, written))) = writes.join_next() => {
                if let Err(error) = &written {
                    tracing::warn!(?error, "the simulated cloud could not write a Node");
                }
                cloud.write_done(Timestamp::now(), &write, &written);
            }
            () = sleep(idle.map_or(Duration::MAX, Result::unwrap_or_default)) => {}
        }
    }
}
