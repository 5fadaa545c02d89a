use crate::{LabelSelector, Meta, Pod};

/// A count, or a percentage of some total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

impl Amount {
    /// Reads `5` or `10%`.
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        }
    }

    /// A percentage is rounded up.
    pub fn of(self, total: u32) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (u64::from(total) * u64::from(percent)).div_ceil(100) as u32,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodDisruptionBudget {
    pub meta: Meta,
    /// `None` selects no pod.
    pub selector: Option<LabelSelector>,
    pub min_available: Option<Amount>,
    pub max_unavailable: Option<Amount>,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_allows_unhealthy: bool,
    /// `status.disruptionsAllowed`; `None` in a manifest without a status.
    pub disruptions_allowed: Option<u32>,
}

impl PodDisruptionBudget {
    pub fn selects(&self, pod: &Pod) -> bool {
        self.meta.namespace == pod.meta.namespace
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels))
    }

    /// What Kubernetes allows when `healthy` of the `expected` pods are Ready.
    pub fn allows(&self, healthy: u32, expected: u32) -> u32 {
        let desired = match (self.max_unavailable, self.min_available) {
            (Some(unavailable), _) => expected.saturating_sub(unavailable.of(expected)),
            (None, Some(available)) => available.of(expected),
            (None, None) => return 0,
        };
        healthy.saturating_sub(desired)
    }

    /// Whether it forbids evictions however many pods there are.
    pub fn never_allows(&self) -> bool {
        matches!(self.max_unavailable, Some(Amount::Count(0) | Amount::Percent(0)))
            || self.min_available == Some(Amount::Percent(100))
    }
}
