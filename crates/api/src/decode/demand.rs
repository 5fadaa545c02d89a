//! What kube-scheduler charges for a pod.

use tenon_model::{Resources, keys};

use super::Decoder;
use super::slips::CONTAINER_FIELDS;
use crate::document::{Value, closest};
use crate::error::Result;

/// A pod's resources container by container, before defaults from a LimitRange.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Demand {
    /// Init containers first, in order.
    containers: Vec<(Role, Resources)>,
    /// Of the containers that have any.
    container_limits: Vec<(Role, Resources)>,
    pod_requests: Resources,
    pod_limits: Resources,
    pub overhead: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Init,
    Sidecar,
    App,
}

/// The requests of a container that names none.
pub(crate) type ContainerDefaults = Resources;

impl Demand {
    pub fn requests(&self, defaults: &ContainerDefaults) -> Resources {
        let running = peak(&self.containers, defaults);
        // A pod-level limit stands in for a request only where no container makes one.
        let mut total = overridden(overridden(self.pod_limits.clone(), &running), &self.pod_requests);
        total += &self.overhead;
        total.set(keys::PODS, 1);
        total.iter().filter(|(_, amount)| *amount > 0).map(|(name, amount)| (name.clone(), amount)).collect()
    }

    /// Overhead raises only the limits that are set.
    pub fn limits(&self) -> Resources {
        let mut total = overridden(peak(&self.container_limits, &Resources::default()), &self.pod_limits);
        for (name, amount) in self.overhead.iter() {
            if let Some(limit) = total.find(name) {
                total.set(name.clone(), limit.saturating_add(amount));
            }
        }
        total
    }
}

/// The most that the containers hold at one time.
fn peak(containers: &[(Role, Resources)], defaults: &Resources) -> Resources {
    let (mut running, mut init_peak) = (Resources::default(), Resources::default());
    for (role, own) in containers {
        let mut held = overridden(defaults.clone(), own);
        if *role == Role::Init {
            // Only the sidecars declared before it are running yet.
            held += &running;
            init_peak.raise_to(&held);
        } else {
            running += &held;
        }
    }
    running.raise_to(&init_peak);
    running
}

fn overridden(mut base: Resources, overrides: &Resources) -> Resources {
    overrides.iter().for_each(|(name, amount)| base.set(name.clone(), amount));
    base
}

/// A pod's containers, init containers first.
pub(super) fn containers(spec: Value<'_>) -> Result<Vec<(Role, Value<'_>)>> {
    let mut all = spec.get("initContainers").list(|container| {
        let is_sidecar = container.get("restartPolicy").text()? == Some("Always");
        Ok((if is_sidecar { Role::Sidecar } else { Role::Init }, container))
    })?;
    all.extend(spec.get("containers").items()?.map(|container| (Role::App, container)));
    Ok(all)
}

impl Decoder {
    pub(super) fn demand(&mut self, spec: Value<'_>, status: Value<'_>) -> Result<Demand> {
        let mut demand = Demand { overhead: self.resources(spec.get("overhead"))?, ..Demand::default() };
        (demand.pod_requests, demand.pod_limits) = self.requests_and_limits(spec)?;
        for (role, container) in containers(spec)? {
            self.note_slips(container, &CONTAINER_FIELDS)?;
            let (requests, limits) = self.requests_and_limits(container)?;
            demand.container_limits.extend((!limits.is_empty()).then(|| (role, limits.clone())));
            let mut requests = overridden(limits, &requests);
            if role != Role::Init && status.exists() {
                requests = self.while_resizing(requests, container, role, status)?;
            }
            demand.containers.push((role, requests));
        }
        Ok(demand)
    }

    fn requests_and_limits(&mut self, owner: Value<'_>) -> Result<(Resources, Resources)> {
        let resources = self.known(owner.get("resources"), &["requests", "limits", "claims"])?;
        Ok((self.pod_resources(resources.get("requests"))?, self.pod_resources(resources.get("limits"))?))
    }

    fn pod_resources(&mut self, map: Value<'_>) -> Result<Resources> {
        const NATIVE: [&str; 3] = [keys::CPU, keys::MEMORY, keys::EPHEMERAL_STORAGE];
        let is_known = |name: &str| name == keys::CPU || Resources::is_bytes(name) || Resources::is_extended(name);
        if self.validates
            && let Some((name, value)) = map.entries()?.find(|(name, _)| !is_known(name))
        {
            let remedy = closest(name, NATIVE).map_or_else(
                || {
                    format!(
                        "write {}, hugepages-SIZE, or a name with a domain such as nvidia.com/gpu",
                        NATIVE.join(", ")
                    )
                },
                |meant| format!("did you mean {meant}?"),
            );
            return Err(value.bad_key("is not a resource that a container can request", remedy));
        }
        self.resources(map)
    }

    /// A container that is being resized holds the larger of what it asks for and what it has.
    fn while_resizing(
        &mut self,
        asked: Resources,
        container: Value<'_>,
        role: Role,
        status: Value<'_>,
    ) -> Result<Resources> {
        let name = container.get("name").text();
        let statuses = status.get(if role == Role::App { "containerStatuses" } else { "initContainerStatuses" });
        let own = statuses.items()?.find(|status| status.get("name").text() == name);
        let Some(own) = own.filter(|own| own.get("resources").exists() || own.get("allocatedResources").exists())
        else {
            return Ok(asked);
        };
        let mut held = self.resources(own.at("resources.requests"))?;
        held.raise_to(&self.resources(own.get("allocatedResources"))?);
        let is_refused = status.get("conditions").items()?.any(|condition| {
            condition.get("type").text() == Ok(Some("PodResizePending"))
                && condition.get("reason").text() == Ok(Some("Infeasible"))
        });
        if !is_refused {
            held.raise_to(&asked);
        }
        Ok(held)
    }
}
