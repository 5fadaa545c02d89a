//! A NodePool's disruption budgets.

use tenon_model::{Amount, Budget, Schedule, Timestamp};

use super::Reason;
use crate::agenda::after;

/// The most nodes that may be disrupted at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub nodes: u32,
    /// The budget that sets it, in words.
    pub source: String,
    /// When a scheduled budget may stop applying.
    pub until: Option<Timestamp>,
}

/// The limit for a pool of `total` nodes. A budget that cannot be read allows none, whatever its reasons.
pub fn limit(budgets: &[Budget], reason: Reason, total: u32, now: Timestamp) -> Limit {
    let mut limit = Limit { nodes: u32::MAX, source: String::new(), until: None };
    for budget in budgets {
        let (Some(amount), Some(window)) = (Amount::parse(&budget.nodes), window(budget, now)) else {
            return Limit { nodes: 0, source: format!("{}, which is not valid", describe(budget)), until: None };
        };
        let applies = budget.reasons.is_empty() || budget.reasons.iter().any(|own| **own == *reason.as_str());
        let until = match window {
            Window::Always if applies => None,
            Window::OpenUntil(end) if applies => Some(end),
            _ => continue,
        };
        if amount.of(total) < limit.nodes {
            limit = Limit { nodes: amount.of(total), source: describe(budget), until };
        }
    }
    limit
}

enum Window {
    Always,
    OpenUntil(Timestamp),
    Shut,
}

fn window(budget: &Budget, now: Timestamp) -> Option<Window> {
    let (schedule, duration) = match (&budget.schedule, budget.duration) {
        (None, None) => return Some(Window::Always),
        (schedule, duration) => (Schedule::parse(schedule.as_ref()?)?, duration?),
    };
    let fired = schedule.next_after(now.checked_sub(duration).ok()?).filter(|fired| *fired <= now);
    Some(fired.map_or(Window::Shut, |fired| Window::OpenUntil(after(fired, duration))))
}

fn describe(budget: &Budget) -> String {
    match &budget.schedule {
        Some(schedule) => format!("nodes: {:?}, schedule: {schedule:?}", budget.nodes),
        None => format!("nodes: {:?}", budget.nodes),
    }
}

#[cfg(test)]
mod tests {
    use tenon_model::SignedDuration;

    use super::*;

    fn budget(nodes: &str, schedule: Option<&str>) -> Budget {
        let duration = schedule.map(|_| SignedDuration::from_hours(8));
        Budget { nodes: nodes.into(), schedule: schedule.map(Into::into), duration, reasons: Vec::new() }
    }

    fn allowed(budgets: &[Budget], total: u32, time: &str) -> u32 {
        limit(budgets, Reason::Empty, total, format!("2026-01-05T{time}Z").parse().unwrap()).nodes
    }

    #[test]
    fn the_smallest_budget_counts_and_percentages_round_up() {
        let budgets = [budget("10%", None), budget("5", None)];
        assert_eq!([0, 3, 10, 11, 200].map(|total| allowed(&budgets, total, "12:00:00")), [0, 1, 1, 2, 5]);
        assert_eq!(allowed(&[], 3, "12:00:00"), u32::MAX);
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        let budgets = [budget("0", Some("0 9 * * *"))];
        let times = ["08:59:59.9", "09:00:00", "16:59:59.9", "17:00:00"];
        assert_eq!(times.map(|time| allowed(&budgets, 3, time) == 0), [false, true, true, false]);
        assert_eq!(allowed(&[budget("0", Some("@midnight"))], 3, "07:00:00"), 0);
    }

    #[test]
    fn an_unreadable_budget_stops_every_reason() {
        for broken in [budget("many", None), budget("5", Some("0 9 L * *")), budget("5", Some("0 0 9 * * *"))] {
            let broken = Budget { reasons: vec!["Drifted".into()], ..broken };
            assert_eq!(allowed(&[budget("100%", None), broken], 3, "20:00:00"), 0);
        }
    }
}
