//! Budgets, emptiness, and what pods and nodes have been promised.

use super::*;

/// Empties every node, and returns the most that were then disrupted at once.
fn empty_all(world: &mut World, budgets: Vec<Budget>, duration: SignedDuration) -> usize {
    scale(world, "web", 0);
    consolidate(world, |pool| pool.disruption.budgets = budgets);
    let is_counted = |claim: &&Arc<NodeClaim>| {
        claim.status.conditions.is_true("DisruptionReason") && !claim.status.conditions.is_true("InstanceTerminating")
    };
    peak(world, duration, |world| world.claims().iter().filter(is_counted).count())
}

#[test]
fn a_percentage_budget_rounds_up() {
    for (nodes, at_once) in [(3, 1), (11, 2)] {
        let mut world = small_nodes(nodes);
        assert_eq!(empty_all(&mut world, vec![budget("10%", &[])], mins(5)), at_once);
        assert!(world.nodes().is_empty());
    }
}

#[test]
fn a_node_that_is_not_ready_uses_up_the_budget() {
    let mut world = small_nodes(10);
    let name = world.nodes()[0].meta.name.clone();
    lose_contact(&mut world, &name);
    assert_eq!(empty_all(&mut world, vec![budget("10%", &[])], mins(5)), 0);
}

#[test]
fn a_scheduled_budget_blocks_until_its_window_ends() {
    let mut world = small_nodes(1);
    let closed = Budget { schedule: Some("@midnight".into()), duration: Some(mins(60)), ..budget("0", &[]) };
    assert_eq!(empty_all(&mut world, vec![closed], mins(58) - secs(1)), 0);
    world.run_for(secs(15));
    assert!(world.nodes().is_empty());
}

#[test]
fn an_empty_drifted_node_goes_as_empty_when_drift_has_no_budget() {
    let mut world = small_nodes(1);
    edit_pool(&mut world, |pool| pool.disruption.budgets = vec![budget("0", &["Drifted"])]);
    drift(&mut world);
    empty_all(&mut world, vec![budget("0", &["Drifted"])], mins(1));
    assert_eq!((reasons(&world), world.nodes().len()), (vec!["empty".into()], 0));
}

#[test]
fn consolidate_after_never_keeps_empty_nodes_but_not_drifted_ones() {
    let mut world = small_nodes(1);
    scale(&mut world, "web", 0);
    world.run_for(mins(60));
    assert_eq!((world.nodes().len(), first_claim_is(&world, "Consolidatable")), (1, "absent".into()));
    drift(&mut world);
    world.run_for(mins(1));
    assert_eq!((world.nodes().len(), launches(&world)), (0, 1));
}

#[test]
fn consolidate_after_runs_from_the_last_pod_event_across_a_restart() {
    let mut world = small_nodes(1);
    consolidate(&mut world, |pool| pool.disruption.consolidate_after = Lifetime::Limited(mins(10)));
    world.run_for(mins(10));
    assert_eq!(first_claim_is(&world, "Consolidatable"), "True/Consolidatable");
    let emptied = world.now();
    scale(&mut world, "web", 0);
    world.run_for(mins(5));
    assert_eq!(first_claim_is(&world, "Consolidatable"), "absent");
    assert!(world.claims()[0].status.last_pod_event.unwrap().duration_since(emptied).abs() < secs(1));
    world.restart();
    assert_eq!(peak(&mut world, mins(5) + secs(10), disrupted), 0);
    world.run_for(secs(30));
    assert!(world.nodes().is_empty());
}

#[test]
fn a_terminating_pod_keeps_a_node_from_being_empty_only_if_it_is_a_stateful_sets() {
    for (kind, removals) in [(WorkloadKind::Deployment, 1), (WorkloadKind::StatefulSet, 0)] {
        let world = cluster_with([general()], |config| config.timings.pod_shutdown = mins(10));
        let slow = PodShape { termination_grace: mins(10), ..shape(2000) };
        let mut world = running(world, Workload { kind, ..deployment("web", 1, slow) });
        world.scale(kind, &key("web"), 0);
        consolidate(&mut world, |pool| pool.disruption.policy = ConsolidationPolicy::WhenEmpty);
        world.run_for(mins(2));
        assert_eq!(reasons(&world).len(), removals, "{kind:?}");
    }
}

#[test]
fn do_not_disrupt_counts_on_a_running_daemon_and_not_on_a_finished_pod() {
    let mut world = small_nodes(1);
    world.apply(Object::DaemonSet(Arc::new(daemon_set("agent", shape(0)))));
    world.run_for(secs(5));
    protect(&mut world, "agent", "true");
    assert_eq!(empty_all(&mut world, Vec::new(), mins(5)), 0);
    let mut done = template("done", shape(0)).pod("default".into(), "done");
    done.meta.annotations.insert(DO_NOT_DISRUPT, "true");
    (done.node, done.status.phase) = (Some(world.nodes()[0].meta.name.clone()), PodPhase::Succeeded);
    world.apply(Object::Pod(Arc::new(done)));
    protect(&mut world, "agent", "false");
    world.run_for(mins(1));
    assert!(world.nodes().is_empty());
}

#[test]
fn do_not_disrupt_with_a_duration_ends_by_itself() {
    let mut world = oversized();
    protect(&mut world, "web", "30m");
    consolidate(&mut world, |_| {});
    assert_eq!(peak(&mut world, mins(28), disrupted), 0);
    world.run_for(mins(4));
    assert_eq!(instance_types(&world), ["small"]);
}

#[test]
fn an_annotated_node_stays_even_when_it_has_drifted() {
    let mut world = oversized();
    let name = world.nodes()[0].meta.name.clone();
    edit_node(&mut world, &name, |node| node.meta.annotations.insert(DO_NOT_DISRUPT, "true"));
    drift(&mut world);
    consolidate(&mut world, |_| {});
    assert_eq!(peak(&mut world, mins(10), disrupted), 0);
}

#[test]
fn a_pod_budget_blocks_while_it_allows_nothing_or_shares_a_pod_with_another() {
    let second = PodDisruptionBudget { meta: Meta::named("default", "second"), ..pod_budget("web", 1) };
    for budgets in [vec![pod_budget("web", 0)], vec![pod_budget("web", 1), second.clone()]] {
        let mut world = oversized();
        budgets.into_iter().for_each(|budget| guard(&mut world, budget));
        consolidate(&mut world, |_| {});
        assert_eq!(peak(&mut world, mins(10), disrupted), 0);
        world.delete(Kind::PodDisruptionBudget, &second.meta.key());
        guard(&mut world, pod_budget("web", 1));
        world.run_for(mins(3));
        assert_eq!(instance_types(&world), ["small"]);
    }
}

#[test]
fn a_protected_pod_that_lands_during_validation_saves_the_node() {
    let mut world = oversized();
    consolidate(&mut world, |_| {});
    world.run_for(secs(10));
    let mut job = deployment("job", 1, shape(100));
    job.template.annotations.insert(DO_NOT_DISRUPT, "true");
    world.apply_workload(job);
    assert_eq!((peak(&mut world, mins(10), disrupted), launches(&world)), (0, 1));
}

#[test]
fn a_misspelt_do_not_disrupt_is_reported_before_it_matters_and_protects_nothing() {
    let mut world = oversized();
    protect(&mut world, "web", "yes");
    world.run_for(secs(5));
    assert!(events(&world, "InvalidDoNotDisruptAnnotation")[0].contains("\"yes\""));
    consolidate(&mut world, |_| {});
    world.run_for(mins(5));
    assert_eq!(instance_types(&world), ["small"]);
}
