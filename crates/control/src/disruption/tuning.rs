//! The `tenon.dev` annotations by which a NodePool tunes disruption.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use tenon_model::{HourlyPrice, Lifetime, NodeClaim, NodePool, SignedDuration, Timestamp, parse_duration};

use crate::agenda::after;

const MINIMUM_SAVING: &str = "tenon.dev/minimum-saving";
const EXPIRY_WINDOW: &str = "tenon.dev/expiry-window";

pub fn minimum_saving(pool: &NodePool) -> Result<HourlyPrice, String> {
    let Some(text) = pool.meta.annotations.get(MINIMUM_SAVING) else { return Ok(HourlyPrice::ZERO) };
    text.parse().map_err(|_| format!("{MINIMUM_SAVING} is {text:?}; write dollars an hour, such as \"0.05\""))
}

fn expiry_window(pool: &NodePool) -> Result<Option<SignedDuration>, String> {
    let Some(text) = pool.meta.annotations.get(EXPIRY_WINDOW) else { return Ok(None) };
    let window = parse_duration(text).ok().filter(SignedDuration::is_positive);
    window.map(Some).ok_or_else(|| format!("{EXPIRY_WINDOW} is {text:?}; write a duration such as 24h"))
}

/// A sentence for each annotation that cannot be read.
pub fn complaints(pool: &NodePool) -> impl Iterator<Item = String> {
    let saving = minimum_saving(pool).err().map(|why| format!("only empty nodes are consolidated: {why}"));
    let window = expiry_window(pool).err().map(|why| format!("nodes expire without a window: {why}"));
    saving.into_iter().chain(window)
}

/// When the claim is due for replacement ahead of its expiry.
///
/// Claims are spread over the first half of the window, which leaves the second for budgets and blockers. The window
/// is at most half of a node's life, or each replacement would be due as soon as it was made.
pub fn retirement(claim: &NodeClaim, pool: &NodePool) -> Option<Timestamp> {
    const STEPS: u64 = 1009;
    let Lifetime::Limited(life) = claim.spec.expire_after else { return None };
    let window = expiry_window(pool).ok()??.min(life / 2);
    let share = (FxBuildHasher.hash_one(&claim.meta.name) % STEPS) as f64 / STEPS as f64;
    Some(after(claim.meta.created?, life - window + window.mul_f64(share / 2.0)))
}
