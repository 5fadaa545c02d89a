//! Rules about which pods may share a node, reduced to counts and caps.

/// What one pod counts towards on its node, and the counts that it puts up with there, itself included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostRules {
    pub adds: Vec<usize>,
    pub caps: Vec<(usize, u32)>,
}

impl HostRules {
    pub fn is_empty(&self) -> bool {
        self.adds.is_empty() && self.caps.is_empty()
    }

    /// How many such pods may share an otherwise empty node.
    pub fn alone(&self) -> u32 {
        Tally::default().allowance(self)
    }
}

#[derive(Clone, Copy)]
struct Entry {
    counter: usize,
    count: u32,
    cap: u32,
}

/// The counts and the tightest caps of the pods on one node.
#[derive(Clone, Default)]
pub struct Tally(Vec<Entry>);

impl Tally {
    /// How many more pods with these rules the node takes.
    pub fn allowance(&self, rules: &HostRules) -> u32 {
        let mut allowance = u32::MAX;
        for &(counter, cap) in &rules.caps {
            let count = self.find(counter).map_or(0, |entry| entry.count);
            if count > cap {
                return 0;
            }
            if rules.adds.contains(&counter) {
                allowance = allowance.min(cap - count);
            }
        }
        let capped = rules.adds.iter().filter_map(|&counter| self.find(counter));
        capped.fold(allowance, |allowance, entry| allowance.min(entry.cap.saturating_sub(entry.count)))
    }

    pub fn add(&mut self, rules: &HostRules, pods: u32) {
        for &counter in &rules.adds {
            self.entry(counter).count += pods;
        }
        for &(counter, cap) in &rules.caps {
            let entry = self.entry(counter);
            entry.cap = entry.cap.min(cap);
        }
    }

    /// Adds the pods if the rules allow all of them.
    pub fn try_add(&mut self, rules: &HostRules, pods: u32) -> bool {
        let allowed = self.allowance(rules) >= pods;
        if allowed {
            self.add(rules, pods);
        }
        allowed
    }

    fn find(&self, counter: usize) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.counter == counter)
    }

    fn entry(&mut self, counter: usize) -> &mut Entry {
        let index = self.0.iter().position(|entry| entry.counter == counter).unwrap_or_else(|| {
            self.0.push(Entry { counter, count: 0, cap: u32::MAX });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}
