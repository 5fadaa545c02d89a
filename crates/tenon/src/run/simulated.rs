//! The simulated cloud, in real time.

use std::path::PathBuf;
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use tenon_api::{InputError, Manifests};
use tenon_control::cloud::CloudEvent;
use tenon_kube::{CloudLink, ToCloud};
use tenon_model::{Action, Catalog, CloudAction, Scenario, SignedDuration, Timestamp};
use tenon_sim::{Incident, SimulatedCloud, idle_selectors, with_spot_discount};
use tokio::task::JoinSet;
use tokio::time::sleep;

/// Each with its time from the start.
type Events = Vec<(SignedDuration, CloudAction)>;

pub fn prepare(mut catalog: Catalog, scenario: Option<&PathBuf>) -> Result<(SimulatedCloud, Events), InputError> {
    let scenario = scenario.map_or_else(|| Ok(Scenario::default()), read_scenario)?;
    if let Some(percent) = scenario.spot_discount {
        catalog = with_spot_discount(&catalog, percent);
        tracing::info!(percent, "spot offerings are priced at a discount from on-demand");
    }
    idle_selectors(&scenario, &catalog).iter().for_each(|warning| tracing::warn!("{warning}"));
    let (mut events, mut skipped) = (Events::new(), scenario.daily_loads.len());
    for event in scenario.events {
        match event.action {
            Action::Cloud(action) if scenario.duration.is_none_or(|end| event.at <= end) => {
                events.push((event.at, *action))
            }
            _ => skipped += 1,
        }
    }
    if skipped > 0 {
        tracing::warn!(
            skipped,
            "scale, apply, delete, dailyLoad and events after the Scenario's end are not played live"
        );
    }
    Ok((SimulatedCloud::new(Arc::new(catalog)).with_boot_time(scenario.boot_time.unwrap_or_default()), events))
}

fn read_scenario(path: &PathBuf) -> Result<Scenario, InputError> {
    let Manifests { scenario, .. } = Manifests::read_timed(None, slice::from_ref(path), None, |_| Ok(false))?;
    if scenario == Scenario::default() {
        let problem = format!("{} holds no Scenario, or one that is empty", path.display());
        return Err(InputError::new(problem, "give --scenario a manifest of the kind Scenario, tenon.dev/v1alpha1"));
    }
    Ok(scenario)
}

/// For shadow mode, in which the machines are another's.
pub async fn show_catalog(cloud: SimulatedCloud, mut link: CloudLink) {
    link.herald().announce(CloudEvent::Catalog(cloud.catalog().clone()));
    while link.next().await.is_some() {}
}

pub async fn serve(mut cloud: SimulatedCloud, mut events: Events, mut link: CloudLink) {
    link.herald().announce(CloudEvent::Catalog(cloud.catalog().clone()));
    let mut writes = JoinSet::new();
    loop {
        // The Scenario's clock starts once the machines that exist are known.
        if cloud.has_recovered() {
            let start = Timestamp::now();
            events.drain(..).for_each(|(at, action)| cloud.upset(start, at, action));
        }
        while let Some(incident) = cloud.poll_incident(Timestamp::now()) {
            match incident {
                Incident::Began(action) => tracing::info!(event = %action, "playing the Scenario"),
                Incident::Announced(event) => link.herald().announce(event),
                Incident::Lost { node, .. } => tracing::info!(%node, "the simulated cloud lost an instance"),
            }
        }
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
