//! Answers one scrape.

use std::convert::Infallible;
use std::time::Instant;

use futures::stream::poll_fn;
use http::StatusCode;
use http::request::Parts;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tenon_control::{Census, Control, ShadowFigures};
use tokio::sync::mpsc;

use super::text::Text;
use super::{
    COMMIT, Lists, Metrics, WRITES, conditions, facts, fleet, machines, operations, process, requests, shadow,
};
use crate::observers::Observers;
use crate::serve::{Response, not_found, plain, respond};

/// What the controllers showed, between two turns.
struct Glimpse {
    census: Option<Census>,
    shadow: Option<ShadowFigures>,
}

impl Glimpse {
    fn of(control: &Control) -> Self {
        Self { census: control.census(), shadow: control.shadow_figures() }
    }
}

pub(crate) async fn answer(Observers { health, metrics, window, .. }: Observers, request: Parts) -> Response {
    if request.uri.path() != "/metrics" {
        return not_found();
    }
    let Ok(permit) = metrics.scrapes.clone().try_acquire_owned() else {
        return plain(StatusCode::SERVICE_UNAVAILABLE, "too many scrapes at once");
    };
    metrics.progress().last_scrape = Some(Instant::now());
    let glimpse = window.look(Glimpse::of).await;
    let (sender, mut chunks) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut send = |chunk| sender.blocking_send(Ok::<_, Infallible>(Frame::data(chunk))).is_ok();
        let mut text = Text::new(&mut send);
        metrics.write(health.is_leading(), glimpse, &mut text);
        text.flush();
        drop(permit);
    });
    let body = StreamBody::new(poll_fn(move |context| chunks.poll_recv(context)));
    respond(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", body.boxed_unsync())
}

impl Metrics {
    /// Without a glimpse, the control loop is stuck, and what needs no help from it is still written.
    fn write(&self, is_leading: bool, glimpse: Option<Glimpse>, text: &mut Text) {
        let (lists, latest) = {
            let progress = self.progress();
            (progress.lists, progress.operations.latest.clone())
        };
        self.write_replica(is_leading, lists.is_some(), glimpse.is_some(), text);
        if let Some(figures) = glimpse.as_ref().and_then(|glimpse| glimpse.shadow) {
            shadow::write(figures, text);
        }
        let Some(lists) = lists else { return };

        let listing = match lists {
            Lists::Current => None,
            Lists::ListingSince(start) => Some(start.elapsed()),
        };
        text.gauge("karpenter_cluster_state_synced", "1 unless a kind is being listed.")
            .sample(&[], listing.is_none().into());
        text.gauge("karpenter_cluster_state_unsynced_time_seconds", "For how long that has not been so.")
            .sample(&[], listing.unwrap_or_default().as_secs_f64());
        let counted = facts::FAMILIES.into_iter().chain(operations::FAMILIES).chain([WRITES]);
        counted.for_each(|family| self.registry.write(family, text));
        conditions::write_counts(&self.registry, text);
        latest.write(text);

        if let Some(mut census) = glimpse.and_then(|glimpse| glimpse.census) {
            fleet::write(&census, text);
            conditions::write_gauges(&census, &self.context, text);
            census.pods.sort_unstable_by(|a, b| a.node.cmp(&b.node));
            machines::write(&census, &self.context, text);
        }
    }

    /// What a standby serves too.
    fn write_replica(&self, is_leading: bool, is_acting: bool, is_turning: bool, text: &mut Text) {
        let arch = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let build = [("commit", COMMIT), ("goarch", arch), ("goversion", ""), ("version", env!("CARGO_PKG_VERSION"))];
        text.gauge("karpenter_build_info", "Always 1. The version is Tenon's.").sample(&build, 1.0);
        text.gauge("tenon_leader", "1 on the replica that acts.").sample(&[], is_acting.into());
        if let Some(lease) = &self.context.lease {
            text.gauge("leader_election_master_status", "1 on the replica that holds the Lease.")
                .sample(&[("name", lease)], is_leading.into());
        }
        text.gauge(
            "tenon_control_loop_up",
            "0 if the control loop gave this scrape no answer, so that gauges are missing.",
        )
        .sample(&[], is_turning.into());
        process::write(text);
        requests::FAMILIES.into_iter().for_each(|family| self.registry.write(family, text));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tenon_control::Settings;
    use tokio::sync::Semaphore;

    use super::super::Context;
    use super::super::text::written;
    use super::*;

    #[test]
    fn a_stuck_loop_is_reported_beside_what_was_counted() {
        let context = Context { provider: "kwok", class_key: "class".into(), class_label: "class".into(), lease: None };
        let scrapes = Arc::new(Semaphore::new(1));
        let metrics = Metrics { registry: Arc::default(), context, progress: Default::default(), scrapes };
        metrics.record_turn(&mut Control::new(Settings::new("group", "Class")));
        metrics.record_write(&Ok(None));
        let text = written(|text| metrics.write(true, None, text));
        for line in
            ["tenon_control_loop_up 0", "karpenter_cluster_state_synced 0", "tenon_writes_total{result=\"ok\"} 1"]
        {
            assert!(text.lines().any(|own| own == line), "{line} is not in:\n{text}");
        }
        assert!(!text.contains("tenon_cost"));
    }
}
