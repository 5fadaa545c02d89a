//! The series that must be remembered between scrapes: counters, histograms and summaries.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::text::{Label, Text};

/// Pools come and go, one for each of Kaito's workspaces. Past this, a family forgets the series that has been idle
/// longest, which Prometheus takes for a counter's reset.
const MAX_SERIES: usize = 4096;
const QUANTILES: [f64; 5] = [0.0, 0.5, 0.9, 0.99, 1.0];
/// A summary's quantiles are those of the latest observations within this time, as in Prometheus's Go client.
const WINDOW: Duration = Duration::from_mins(10);
const MAX_IN_WINDOW: usize = 16_384;

#[derive(Clone, Copy)]
pub(crate) struct Family {
    pub name: &'static str,
    help: &'static str,
    shape: Shape,
}

#[derive(Clone, Copy)]
enum Shape {
    Counter,
    /// With its buckets' upper bounds.
    Histogram(&'static [f64]),
    Summary,
}

impl Family {
    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self { name, help, shape: Shape::Counter }
    }

    pub const fn histogram(name: &'static str, bounds: &'static [f64], help: &'static str) -> Self {
        Self { name, help, shape: Shape::Histogram(bounds) }
    }

    pub const fn summary(name: &'static str, help: &'static str) -> Self {
        Self { name, help, shape: Shape::Summary }
    }
}

/// Bounds that grow by `factor`.
pub(crate) const fn exponential<const N: usize>(first: f64, factor: f64) -> [f64; N] {
    let (mut bounds, mut index) = ([first; N], 1);
    while index < N {
        bounds[index] = bounds[index - 1] * factor;
        index += 1;
    }
    bounds
}

#[derive(Clone, Default)]
struct Series {
    sum: f64,
    count: u64,
    /// A histogram's observations up to each bound.
    buckets: Vec<u64>,
    /// A summary's observations, oldest first.
    recent: VecDeque<(Instant, f64)>,
    updated: Option<Instant>,
}

type Table = BTreeMap<Vec<(String, String)>, Series>;

#[derive(Default)]
pub(crate) struct Registry(Mutex<BTreeMap<&'static str, Table>>);

impl Registry {
    fn tables(&self) -> MutexGuard<'_, BTreeMap<&'static str, Table>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count(&self, family: Family, labels: &[Label]) {
        self.record(family, labels, 1.0);
    }

    /// Adds to a counter, or observes. Clocks that disagree can make a duration negative, which counts as zero.
    pub fn record(&self, family: Family, labels: &[Label], value: f64) {
        let (value, now) = (value.max(0.0), Instant::now());
        let key: Vec<_> = labels.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let mut tables = self.tables();
        let table = tables.entry(family.name).or_default();
        if table.len() >= MAX_SERIES && !table.contains_key(&key) {
            let idlest = table.iter().min_by_key(|(_, series)| series.updated).map(|(key, _)| key.clone());
            table.remove(&idlest.unwrap_or_default());
        }
        let series = table.entry(key).or_default();
        (series.sum, series.count, series.updated) = (series.sum + value, series.count + 1, Some(now));
        match family.shape {
            Shape::Counter => {}
            Shape::Histogram(bounds) => {
                series.buckets.resize(bounds.len(), 0);
                series.buckets.iter_mut().zip(bounds).for_each(|(count, bound)| *count += u64::from(value <= *bound));
            }
            Shape::Summary => {
                while series.recent.len() >= MAX_IN_WINDOW
                    || series.recent.front().is_some_and(|own| now - own.0 > WINDOW)
                {
                    series.recent.pop_front();
                }
                series.recent.push_back((now, value));
            }
        }
    }

    pub fn write(&self, family: Family, text: &mut Text) {
        // A copy, because a slow reader must not hold up the controllers.
        let table = self.tables().get(family.name).cloned().unwrap_or_default();
        let kind = match family.shape {
            Shape::Counter => "counter",
            Shape::Histogram(_) => "histogram",
            Shape::Summary => "summary",
        };
        text.family(family.name, kind, family.help);
        for (labels, series) in &table {
            series.write(
                family.shape,
                &labels.iter().map(|(name, value)| (&**name, &**value)).collect::<Vec<_>>(),
                text,
            );
        }
    }
}

impl Series {
    fn write(&self, shape: Shape, labels: &[Label], text: &mut Text) {
        match shape {
            Shape::Counter => return text.sample(labels, self.sum),
            Shape::Histogram(bounds) => {
                for (bound, count) in bounds.iter().zip(&self.buckets) {
                    text.part("_bucket", labels, &[("le", &bound.to_string())], *count as f64);
                }
                text.part("_bucket", labels, &[("le", "+Inf")], self.count as f64);
            }
            Shape::Summary => {
                let recent = self.recent.iter().filter(|(at, _)| at.elapsed() <= WINDOW);
                let mut values: Vec<f64> = recent.map(|(_, value)| *value).collect();
                values.sort_by(f64::total_cmp);
                for quantile in QUANTILES {
                    let rank = (quantile * values.len() as f64).ceil() as usize;
                    let value = values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN);
                    text.part("", labels, &[("quantile", &quantile.to_string())], value);
                }
            }
        }
        text.part("_sum", labels, &[], self.sum);
        text.part("_count", labels, &[], self.count as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::super::text::written;
    use super::*;

    fn samples(registry: &Registry, family: Family) -> Vec<String> {
        written(|text| registry.write(family, text)).lines().skip(2).map(String::from).collect()
    }

    #[test]
    fn buckets_add_up_and_include_their_bounds() {
        let (registry, family) = (Registry::default(), Family::histogram("h", &[0.5, 1.0], ""));
        [-1.0, 0.5, 1.0, 7.0].into_iter().for_each(|value| registry.record(family, &[], value));
        let buckets = [r#"h_bucket{le="0.5"} 2"#, r#"h_bucket{le="1"} 3"#, r#"h_bucket{le="+Inf"} 4"#];
        assert_eq!(samples(&registry, family), [&buckets[..], &["h_sum 8.5", "h_count 4"]].concat());
    }

    #[test]
    fn a_summary_counts_every_observation_and_ranks_the_latest() {
        let (registry, family) = (Registry::default(), Family::summary("s", ""));
        (0..MAX_IN_WINDOW + 100).for_each(|value| registry.record(family, &[], value as f64));
        let values: Vec<_> =
            samples(&registry, family).iter().map(|line| line.split(' ').nth(1).unwrap().to_owned()).collect();
        assert_eq!(values, ["100", "8291", "14845", "16320", "16483", "135852886", "16484"]);
    }

    #[test]
    fn a_full_family_forgets_its_idlest_series() {
        let (registry, family) = (Registry::default(), Family::counter("c_total", ""));
        for pool in 0..MAX_SERIES + 10 {
            registry.count(family, &[("pool", &pool.to_string())]);
            registry.count(family, &[("pool", "busy")]);
        }
        let samples = samples(&registry, family);
        assert_eq!(samples.len(), MAX_SERIES);
        assert_eq!(samples[0], r#"c_total{pool="100"} 1"#);
        assert_eq!(samples[MAX_SERIES - 1], format!(r#"c_total{{pool="busy"}} {}"#, MAX_SERIES + 10));
    }
}
