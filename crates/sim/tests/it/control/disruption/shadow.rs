//! Shadow mode, beside acting controllers that are kept from doing their best.

use std::cell::RefCell;

use tenon_control::cloud::CloudEvent;
use tenon_control::protocol::{Change, Effect, Input, Notice, Outcome};
use tenon_control::{Bill, Control, Forecast, Purchases, Settings};

use super::*;

type Handicap = Rc<RefCell<fn(&mut NodePool)>>;

/// The shadow hears what the acting controllers do, but only those see the pools through the handicap.
struct Pair {
    world: World,
    shadow: Control,
    heard: Rc<RefCell<Vec<Input>>>,
    handicap: Handicap,
    said: Vec<Notice>,
}

fn only_large(pool: &mut NodePool) {
    pool.template.spec.requirements.push(one_of(keys::INSTANCE_TYPE, &["large"]));
    pool.disruption.consolidate_after = Lifetime::Unlimited;
}

fn only_small(pool: &mut NodePool) {
    pool.template.spec.requirements.push(one_of(keys::INSTANCE_TYPE, &["small"]));
    pool.disruption.consolidate_after = Lifetime::Unlimited;
}

fn no_room(pool: &mut NodePool) {
    pool.limits.set(keys::CPU, 1);
}

fn eager(edit: impl FnOnce(&mut NodePool)) -> NodePool {
    pool_with("general", |pool| {
        pool.disruption.consolidate_after = Lifetime::Limited(SignedDuration::ZERO);
        edit(pool);
    })
}

fn bill(nodes: usize, dollars: f64) -> Bill {
    Bill { nodes, cost: HourlyPrice::from_dollars(dollars).unwrap() }
}

impl Pair {
    fn new(pool: NodePool, handicap: fn(&mut NodePool)) -> Self {
        let mut world = cluster(pool);
        let (heard, handicap) = (Rc::new(RefCell::new(Vec::new())), Rc::new(RefCell::new(handicap)));
        let (copies, blinker) = (heard.clone(), handicap.clone());
        world.corrupt_inputs(move |input| {
            let Input::Watch(change) = input else { return };
            copies.borrow_mut().push(Input::Watch(change.clone()));
            if let Change::Applied(Object::NodePool(pool)) = change {
                blinker.borrow()(Arc::make_mut(pool));
            }
        });
        // The reply to a write would show them the pool as it is.
        let is_to_pool = |write: &Write| matches!(write, Write::EditPool(_) | Write::EditPoolStatus(_));
        fail_writes(&mut world, move |write| is_to_pool(write).then_some(WriteError::Conflict));
        let shadow = Control::new(Settings { shadow: true, ..WorldConfig::new(catalog()).settings });
        heard.borrow_mut().push(Input::Cloud(CloudEvent::Catalog(catalog())));
        let mut pair = Self { world, shadow, heard, handicap, said: Vec::new() };
        pair.run_for(secs(5));
        pair
    }

    fn set_handicap(&mut self, handicap: fn(&mut NodePool)) {
        *self.handicap.borrow_mut() = handicap;
        edit_pool(&mut self.world, |pool| pool.weight += 1);
    }

    fn run_for(&mut self, duration: SignedDuration) {
        for _ in 0..duration.as_millis() / 250 {
            self.world.run_for(SignedDuration::from_millis(250));
            let now = self.world.now();
            self.heard.take().into_iter().chain([Input::Wake]).for_each(|input| self.shadow.handle(now, input));
            while let Some((op, effect)) = self.shadow.poll_effect() {
                let outcome = match effect {
                    Effect::Solve(problem, effort) => Outcome::Solved(tenon_planner::plan(&problem, effort)),
                    Effect::Inquire(inquiry) => Outcome::Found(inquiry.answer()),
                    Effect::Notice(notice) => {
                        self.said.push(notice);
                        continue;
                    }
                    Effect::Write(_) | Effect::Cloud(_) => panic!("the shadow acted: {effect:?}"),
                };
                self.shadow.handle(now, Input::Done(op, outcome));
            }
        }
    }

    fn run_with(&mut self, workload: Workload, duration: SignedDuration) {
        self.world.apply_workload(workload);
        self.run_for(duration);
    }

    /// One field of each line with the message.
    fn logged(&self, message: &str, field: &str) -> Vec<&str> {
        let fields = self.said.iter().filter(|notice| notice.message == message).flat_map(|notice| &notice.fields);
        fields.filter(|(name, _)| *name == field).map(|(_, value)| value.as_str()).collect()
    }

    fn purchases(&self) -> Purchases {
        self.shadow.shadow_figures().unwrap().purchases
    }

    fn forecast(&self) -> Forecast {
        self.shadow.shadow_figures().unwrap().forecast.unwrap()
    }

    fn real_bill(&self) -> Bill {
        let (catalog, types) = (catalog(), instance_types(&self.world));
        Bill { nodes: types.len(), cost: types.iter().map(|name| catalog.get(name).unwrap().offerings[0].price).sum() }
    }
}

#[test]
fn nodes_in_flight_hide_no_demand_and_no_pod_counts_twice() {
    let mut pair = Pair::new(general(), only_large);
    pair.run_with(deployment("a", 1, shape(1500)), secs(10));
    assert_eq!(pair.world.claims().len(), 1);
    // Both fit on the large node that is booting. One fits on Tenon's small one.
    pair.run_with(deployment("b", 1, shape(500)), secs(10));
    pair.run_with(deployment("c", 1, shape(3000)), mins(3));
    assert_eq!(pair.logged("would buy node(s)", "cost"), ["0.1000", "0.1900"]);
    assert_eq!(pair.purchases(), Purchases { pods: 3, actual: bill(1, 0.36), tenon: bill(2, 0.29) });
    assert_eq!(pair.logged("compared purchases", "estimated-savings"), ["0.0700"]);
}

#[test]
fn a_claim_that_is_heard_of_before_its_pod_still_counts() {
    let mut pair = Pair::new(general(), only_large);
    pair.world.apply_workload(deployment("a", 1, shape(1000)));
    pair.world.run_for(secs(3));
    assert_eq!(pair.world.claims().len(), 1);
    let is_of_pod = |input: &mut Input| matches!(input, Input::Watch(Change::Applied(Object::Pod(_))));
    let late: Vec<Input> = pair.heard.borrow_mut().extract_if(.., is_of_pod).collect();
    pair.run_for(secs(1));
    pair.heard.borrow_mut().extend(late);
    pair.run_for(mins(3));
    assert_eq!(pair.purchases(), Purchases { pods: 1, actual: bill(1, 0.36), tenon: bill(1, 0.1) });
}

#[test]
fn a_pod_that_lands_on_the_new_node_without_waiting_is_charged_to_tenon_too() {
    let mut pair = Pair::new(general(), only_large);
    pair.world.apply_workload(deployment("a", 1, shape(2000)));
    pair.run_for(secs(1));
    while waiting(&pair.world) > 0 {
        pair.run_for(secs(1));
    }
    pair.run_with(deployment("b", 1, shape(6000)), mins(1));
    assert_eq!(pair.purchases(), Purchases { pods: 2, actual: bill(1, 0.36), tenon: bill(2, 0.46) });
    assert!(pair.purchases().savings() < 0.0);
}

#[test]
fn pods_that_the_other_leaves_pending_are_planned_once_and_not_compared() {
    let mut pair = Pair::new(general(), no_room);
    pair.run_with(deployment("a", 2, shape(1000)), mins(20));
    pair.run_with(deployment("b", 1, shape(3000)), mins(20));
    assert_eq!(pair.logged("would buy node(s)", "pods"), ["2", "1"]);
    assert_eq!(pair.logged("could not compare purchases", "actual-nodes"), ["0", "0"]);
    assert_eq!(pair.purchases(), Purchases::default());
}

#[test]
fn a_pod_that_only_the_other_can_place_spoils_the_comparison() {
    let mut pair = Pair::new(pool_with("general", no_room), |pool| pool.limits = Resources::default());
    pair.run_with(deployment("a", 1, shape(1000)), mins(3));
    assert_eq!(pair.logged("would not schedule pod(s)", "pods").len(), 1);
    assert_eq!(
        pair.logged("could not compare purchases", "error"),
        ["1 pod(s) that Tenon had no place for are running"]
    );
    assert_eq!(pair.purchases(), Purchases::default());
}

#[test]
fn a_replacement_is_no_purchase_even_while_a_pod_is_pending() {
    let mut pair = Pair::new(eager(|_| {}), only_large);
    pair.run_with(deployment("huge", 1, shape(64_000)), secs(1));
    pair.run_with(deployment("web", 1, shape(1000)), mins(3));
    let before = pair.purchases();
    assert_eq!(before.actual, bill(1, 0.36));
    pair.set_handicap(|_| {});
    pair.run_for(mins(10));
    assert_eq!(instance_types(&pair.world), ["small"]);
    assert_eq!(pair.purchases(), before);
    assert_eq!(pair.logged("could not compare purchases", "error"), [""; 0]);
    assert_eq!(pair.logged("would not schedule pod(s)", "pods").len(), 1);
}

#[test]
fn the_forecast_is_close_to_where_tenon_then_comes_to_rest() {
    let mut pair = Pair::new(eager(|pool| pool.disruption.budgets = vec![budget("2", &[])]), only_small);
    pair.world.apply(Object::DaemonSet(Arc::new(daemon_set("agent", shape(100)))));
    pair.run_with(deployment("web", 12, shape(1500)), mins(3));
    scale(&mut pair.world, "web", 7);
    pair.run_for(mins(30));
    let forecast = pair.forecast();
    assert_eq!(forecast.actual, bill(12, 1.2));
    assert!(forecast.is_at_rest && forecast.removed_nodes > 2, "{forecast:?}");
    let lines = pair.said.len();
    pair.run_for(mins(90));
    assert_eq!(pair.said.len(), lines, "findings are logged once");
    assert!(pair.forecast().as_of > forecast.as_of);

    pair.set_handicap(|_| {});
    pair.run_for(mins(30));
    // Pods need not land as planned, so later moves may differ.
    let real = pair.real_bill();
    assert!(real.saving_on(forecast.tenon).abs() < 0.05 * forecast.savings(), "{real:?} after {forecast:?}");
    assert_eq!(pair.forecast().actual, real);
}

#[test]
fn what_would_keep_a_node_keeps_it_in_the_forecast() {
    let holds: [fn(&mut World); 5] = [
        |world| protect(world, "web", "true"),
        |world| guard(world, pod_budget("web", 0)),
        |world| edit_pool(world, |pool| pool.disruption.budgets = vec![budget("0", &[])]),
        |world| edit_pool(world, |pool| pool.disruption.policy = ConsolidationPolicy::WhenEmpty),
        |world| edit_pool(world, |pool| pool.disruption.consolidate_after = Lifetime::Limited(mins(60))),
    ];
    for (index, hold) in holds.into_iter().enumerate() {
        let mut pair = Pair::new(eager(|_| {}), only_large);
        pair.run_with(deployment("web", 1, shape(1000)), mins(3));
        assert_eq!((pair.forecast().actual, pair.forecast().tenon), (bill(1, 0.36), bill(1, 0.1)));
        assert_eq!(pair.logged("would remove node(s)", "estimated-savings"), ["0.2600"]);
        hold(&mut pair.world);
        pair.run_for(mins(1));
        assert_eq!(pair.forecast().tenon, bill(1, 0.36), "hold {index}");
    }
}
