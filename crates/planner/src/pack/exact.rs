//! The cheapest packing of a few pods, by dynamic programming over how many of each lot are left.

use super::{Bin, Item, Lot, cheapest_item};

/// The optimum, with the fewest nodes between equal costs. Ignores quotas. `None` if it takes more than `work` steps,
/// or if some pod fits nowhere.
pub fn optimum<'a>(items: &[Item<'a>], lots: &[Lot], pods: &[(usize, u32)], work: usize) -> Option<Vec<Bin<'a>>> {
    let product = |factor: fn(usize) -> usize| {
        pods.iter().try_fold(1_usize, |product, &(_, count)| product.checked_mul(factor(count as usize)))
    };
    let states = product(|count| count + 1)?;
    let pairs = product(|count| (count + 1) * (count + 2) / 2)?;
    if (pairs / 4).saturating_add(states.saturating_mul(items.len() / 4 + 8)) > work {
        return None;
    }
    // A state is a number whose digits count the pods of each lot.
    let digits = |mut state: usize| {
        pods.iter().map(move |&(lot, count)| {
            let digit = state % (count as usize + 1);
            state /= count as usize + 1;
            (lot, digit as u32)
        })
    };
    let contents = |state: usize| digits(state).filter(|&(_, count)| count > 0).collect::<Vec<_>>();
    let single: Vec<Option<Item>> =
        (0..states).map(|state| cheapest_item(items, lots, &contents(state), |_| true)).collect();

    // For each state: the cost, the number of nodes, and the state of one of those nodes.
    let mut best: Vec<Option<(u64, u32, usize)>> = vec![None; states];
    best[0] = Some((0, 0, 0));
    let mut parts = Vec::new();
    for state in 1..states {
        parts.clear();
        parts.push(0);
        let mut stride = 1;
        for ((_, digit), &(_, count)) in digits(state).zip(pods) {
            let lower = parts.len();
            for times in 1..=digit as usize {
                (0..lower).for_each(|part| parts.push(parts[part] + times * stride));
            }
            stride *= count as usize + 1;
        }
        let splits = parts[1..].iter().filter_map(|&part| {
            let (item, (cost, nodes, _)) = single[part].as_ref().zip(best[state - part])?;
            Some((cost + item.cost, nodes + 1, part))
        });
        best[state] = splits.min();
    }

    let (mut state, mut bins) = (states - 1, Vec::new());
    while state > 0 {
        let (.., part) = best[state]?;
        bins.push(Bin { item: single[part]?, pods: contents(part) });
        state -= part;
    }
    Some(bins)
}
