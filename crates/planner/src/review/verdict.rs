//! Whether a move is allowed, and what it gains.

use tenon_model::{CapacityType, HourlyPrice, keys};

use super::Kept;
use super::trial::{Bench, Totals, Trial};

/// A move must save this share of what an average pod costs in its pool, for each pod that it evicts.
const EVICTION_SHARE: f64 = 0.08;
/// But a share of the removed nodes' own price is always enough: a node full of tiny pods is not stuck.
const AMPLE_SAVING: f64 = 0.25;
/// In multiples of what the node's own pods cost, so that a stream of small Jobs cannot keep a large node.
const MOST_SURCHARGE: f64 = 4.0;
/// Old and new nodes overlap for about five minutes, which the saving must repay within eight hours.
const OVERLAP_SHARE: f64 = 0.01;
const LEAST_BALANCED_SCORE: f64 = 0.5;
/// With fewer types to choose from, one spot node would chase the next down to the most interrupted type.
pub const SPOT_TYPES: usize = 15;

/// The dollars an hour that evicting the host's pods must save.
pub fn toll(bench: &Bench, host: usize) -> f64 {
    let (standing, pool) = (&bench.standings[host], bench.pool(host));
    let Totals { price, used_price, weight } = bench.totals[pool];
    let own = AMPLE_SAVING * standing.price.unwrap_or_default().dollars();
    let usual = (EVICTION_SHARE * standing.evictions * used_price / weight).min(own);
    let is_balanced = bench.terms.get(pool).is_some_and(|terms| terms.balanced);
    let toll = if is_balanced { LEAST_BALANCED_SCORE * (1.0 + standing.evictions) * price / weight } else { usual };
    toll + (standing.surcharge * used_price / weight).min(MOST_SURCHARGE * standing.used_price)
}

/// What the move saves beyond its tolls, in dollars an hour. It may be negative.
pub fn gain(bench: &Bench, trial: &Trial) -> f64 {
    saving(bench, trial) - hurdle(bench, trial)
}

/// Weighs the charge per node too.
fn saving(bench: &Bench, trial: &Trial) -> f64 {
    let fewer = trial.removed.len() as f64 - bench.fleet.bought(trial.first_node).count() as f64;
    let charge = bench.fleet.setting().options.node_cost.dollars();
    bench.removed_price(trial).dollars() - bench.bought_price(trial).dollars() + fewer * charge
}

fn hurdle(bench: &Bench, trial: &Trial) -> f64 {
    trial.removed.iter().map(|&host| toll(bench, host)).sum::<f64>()
        + OVERLAP_SHARE * bench.bought_price(trial).dollars()
}

pub fn judge(bench: &Bench, trial: &Trial) -> Result<(), Kept> {
    if trial.removed.iter().any(|&host| bench.standings[host].price.is_none()) {
        return Err(Kept::UnknownPrice);
    }
    let (price, replacement) = (bench.removed_price(trial), bench.bought_price(trial));
    let buys = bench.fleet.bought(trial.first_node).next().is_some();
    if buys && replacement >= price {
        return Err(Kept::NothingCheaper { price, replacement });
    }
    let saved = price.saturating_sub(replacement);
    let least = trial
        .removed
        .iter()
        .filter_map(|&host| bench.terms.get(bench.pool(host)))
        .map(|terms| terms.least_saving)
        .max();
    if let Some(least) = least.filter(|&least| saved < least) {
        return Err(Kept::BelowMinimum { saving: saved, least });
    }
    if !judge_balance(bench, trial, saved)? && gain(bench, trial) < 0.0 {
        let needed = HourlyPrice::from_dollars(saved.dollars() - gain(bench, trial)).unwrap_or(price);
        let evictions = trial.removed.iter().map(|&host| bench.tenants(host).len()).sum();
        return Err(Kept::NotWorthIt { saving: saved, needed, evictions });
    }
    if buys { judge_replacements(bench, trial) } else { Ok(()) }
}

/// Every Balanced pool must approve. Returns whether all the removed nodes are in such pools.
fn judge_balance(bench: &Bench, trial: &Trial, saved: HourlyPrice) -> Result<bool, Kept> {
    let is_balanced = |host: usize| bench.terms.get(bench.pool(host)).is_some_and(|terms| terms.balanced);
    for &host in trial.removed.iter().filter(|&&host| is_balanced(host)) {
        let peers = trial
            .removed
            .iter()
            .filter(|&&other| bench.pool(other) == bench.pool(host))
            .map(|&other| &bench.standings[other]);
        let (price, weight) = peers.fold((0.0, 0.0), |(price, weight), peer| {
            (price + peer.price.unwrap_or_default().dollars(), weight + 1.0 + peer.evictions)
        });
        let total = bench.totals[bench.pool(host)];
        let share = saved.dollars() * price / bench.removed_price(trial).dollars();
        let score = if share > 0.0 { (share / total.price) / (weight / total.weight) } else { 0.0 };
        if score < LEAST_BALANCED_SCORE - 1e-9 {
            return Err(Kept::Unbalanced { score, least: LEAST_BALANCED_SCORE });
        }
    }
    Ok(trial.removed.iter().all(|&host| is_balanced(host)))
}

fn judge_replacements(bench: &Bench, trial: &Trial) -> Result<(), Kept> {
    let setting = bench.fleet.setting();
    if is_spot_to_spot(bench, trial) && !bench.review.spot_to_spot {
        return Err(Kept::SpotToSpotOff);
    }
    let needs_types = needs_spot_diversity(bench, trial);
    let has_min_values = |(_, offer): (usize, usize)| setting.diversity.applies_to(setting.market.machine(offer).pool);
    if !needs_types && !bench.fleet.bought(trial.first_node).any(has_min_values) {
        return Ok(());
    }
    for node in bench.read_out(trial, true).nodes {
        let types = node.requirements.iter().find(|requirement| *requirement.key == *keys::INSTANCE_TYPE);
        let found = types.map_or(0, |types| types.values.len());
        if node.min_values_relaxed {
            return Err(Kept::MinValues);
        }
        if needs_types && node.offering.capacity_type == CapacityType::Spot && found < SPOT_TYPES {
            return Err(Kept::TooFewSpotTypes { found, needed: SPOT_TYPES });
        }
    }
    Ok(())
}

/// Whether the move buys spot nodes for more than the other capacity that it removes can account for.
fn is_spot_to_spot(bench: &Bench, trial: &Trial) -> bool {
    let market = &bench.fleet.setting().market;
    let is_spot = |host: usize| bench.host(host).labels.get(keys::CAPACITY_TYPE) == Some(CapacityType::Spot.as_str());
    let others: HourlyPrice =
        trial.removed.iter().filter(|&&host| !is_spot(host)).filter_map(|&host| bench.standings[host].price).sum();
    let offerings = bench.fleet.bought(trial.first_node).map(|(_, offer)| market.offering(offer));
    offerings
        .filter(|offering| offering.capacity_type == CapacityType::Spot)
        .map(|offering| offering.price)
        .sum::<HourlyPrice>()
        > others
}

/// A move that leaves fewer nodes cannot repeat for long, and is exempt.
pub fn needs_spot_diversity(bench: &Bench, trial: &Trial) -> bool {
    is_spot_to_spot(bench, trial) && bench.fleet.bought(trial.first_node).count() >= trial.removed.len()
}
