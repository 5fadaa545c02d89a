use std::sync::Arc;

use tenon_control::PLANNED_OFFERING;
use tenon_control::cloud::{CloudError, CloudReply, CloudRequest, Instance};
use tenon_control::protocol::{Change, Write, WriteError};
use tenon_model::*;
use tenon_sim::SimulatedCloud;

use crate::fixtures::*;

const START: Timestamp = Timestamp::UNIX_EPOCH;

fn claim(name: &str, millicores: i64) -> NodeClaim {
    NodeClaim {
        meta: Meta { uid: format!("uid-{name}").into(), ..Meta::named("", name) },
        spec: ClaimSpec { class: class_ref(), ..ClaimSpec::default() },
        requests: resources(millicores, GIB, 1),
        ..NodeClaim::default()
    }
}

fn slow_class() -> Arc<NodeClass> {
    Arc::new(NodeClass { registration_delay: secs(30), ..class() })
}

fn launch(cloud: &mut SimulatedCloud, claim: &NodeClaim) -> Result<Instance, CloudError> {
    match cloud.answer(START, &CloudRequest::Launch { claim: Arc::new(claim.clone()), class: slow_class() }) {
        CloudReply::Launched(instance) => Ok(instance),
        CloudReply::Failed(error) => Err(error),
        other => panic!("{other:?}"),
    }
}

fn bought(instance: &Instance) -> [&str; 2] {
    [keys::INSTANCE_TYPE, keys::ZONE].map(|key| instance.labels.get(key).unwrap())
}

fn created_node(cloud: &mut SimulatedCloud, after: i64) -> Option<Arc<Node>> {
    cloud.poll_write(START + secs(after)).map(|write| match write {
        Write::CreateNode(node) => node,
        other => panic!("{other:?}"),
    })
}

fn restarted(objects: impl IntoIterator<Item = Object>) -> SimulatedCloud {
    let mut cloud = SimulatedCloud::new(catalog());
    let listed = [Kind::Node, Kind::NodeClaim, Kind::NodeClass].map(Change::ListDone);
    objects.into_iter().map(Change::Applied).chain(listed).for_each(|change| cloud.observe(START, &change));
    cloud
}

#[test]
fn launch_takes_the_cheapest_type_that_holds_the_requests_and_breaks_ties_as_planned() {
    let mut claim = claim("x", 3000);
    claim.meta.annotations.insert(PLANNED_OFFERING, "medium/c/on-demand");
    assert_eq!(bought(&launch(&mut restarted([]), &claim).unwrap()), ["medium", "c"]);
}

#[test]
fn launch_passes_over_what_is_unavailable_or_ruled_out() {
    let mut small = instance_type("small", 2, 0.1);
    small.offerings[1].available = false;
    let mut cloud = SimulatedCloud::new(Arc::new(Catalog::new([small, instance_type("large", 8, 0.4)])));
    let mut claim = claim("x", 1000);
    claim.spec.requirements.push(one_of(keys::ZONE, &["b"]));
    assert_eq!(bought(&launch(&mut cloud, &claim).unwrap()), ["large", "b"]);

    claim.meta.name = "y".into();
    claim.spec.requirements.push(one_of(keys::INSTANCE_TYPE, &["small"]));
    assert!(matches!(launch(&mut cloud, &claim), Err(CloudError::InsufficientCapacity(_))));
}

#[test]
fn a_reservation_runs_out() {
    let mut small = instance_type("small", 2, 0.1);
    let reservation = Some(Reservation { id: "r".into(), capacity: 1 });
    small.offerings.push(Offering { reservation, ..offering("a", CapacityType::Reserved, 0.0) });
    let mut cloud = SimulatedCloud::new(Arc::new(Catalog::new([small])));
    let got = ["x", "y"].map(|name| launch(&mut cloud, &claim(name, 100)).unwrap());
    assert_eq!(got.each_ref().map(|own| own.labels.get(keys::CAPACITY_TYPE).unwrap()), ["reserved", "on-demand"]);
}

#[test]
fn the_node_appears_once_after_the_registration_delay_with_its_true_capacity() {
    let mut cloud = restarted([]);
    let instance = launch(&mut cloud, &claim("x", 100)).unwrap();
    assert_eq!(launch(&mut cloud, &claim("x", 100)).unwrap(), instance);
    assert_eq!(created_node(&mut cloud, 29), None);
    let node = created_node(&mut cloud, 30).unwrap();
    assert_eq!((node.provider_id.as_ref(), node.capacity.cpu()), (Some(&instance.provider_id), 2000));
    assert_eq!(created_node(&mut cloud, 600), None);
}

#[test]
fn a_restart_at_any_stage_keeps_one_instance_per_claim() {
    let (mut cloud, mut claim) = (restarted([]), claim("x", 100));
    let instance = launch(&mut cloud, &claim).unwrap();
    let node = created_node(&mut cloud, 30).unwrap();
    assert_eq!(launch(&mut restarted([]), &claim).unwrap(), instance, "the reply was never recorded");

    (claim.meta.labels, claim.meta.annotations) = (instance.labels, instance.annotations);
    (claim.status.capacity, claim.status.allocatable) = (instance.capacity, instance.allocatable);
    claim.status.provider_id = Some(instance.provider_id);
    let launched = [Object::NodeClaim(Arc::new(claim)), Object::NodeClass(slow_class())];
    assert_eq!(created_node(&mut restarted(launched.clone()), 30).as_ref(), Some(&node), "its Node was still to come");
    assert_eq!(created_node(&mut restarted(launched.into_iter().chain([Object::Node(node)])), 30), None);
}

#[test]
fn a_node_whose_creation_timed_out_is_not_left_behind() {
    let mut cloud = restarted([]);
    let terminate = CloudRequest::Terminate { provider_id: launch(&mut cloud, &claim("x", 100)).unwrap().provider_id };
    let (node, now) = (created_node(&mut cloud, 30).unwrap(), START + secs(30));
    cloud.write_done(now, &Write::CreateNode(node.clone()), &Err(WriteError::Unknown("timeout".into())));
    assert!(matches!(cloud.answer(now, &terminate), CloudReply::Terminating));

    cloud.observe(now, &Change::Applied(Object::Node(node.clone())));
    let delete = cloud.poll_write(now).unwrap();
    assert!(matches!(&delete, Write::Delete { target, .. } if target.key.name == node.meta.name));
    cloud.write_done(now, &delete, &Ok(None));
    assert!(matches!(cloud.answer(now, &terminate), CloudReply::Gone));
}
