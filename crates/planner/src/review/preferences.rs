//! A preference that holds today is kept through a move. One that does not hold pins nothing.

use std::rc::Rc;

use tenon_model::TaintEffect;

use crate::access::Scene;
use crate::setting::Setting;
use crate::topology::{Ledger, Rule, Spot};

/// Makes each preference between pods a requirement, or drops it.
pub fn settle_rules(setting: &mut Setting) {
    let topology = &setting.topology;
    if topology.ties.iter().flat_map(|ties| &ties.rules).all(Rule::is_required) {
        return;
    }
    let spot = |host: usize| Spot { profile: topology.profile_of_host[host], node: Some(host) };
    let mut ledger = Ledger::new(topology);
    for host in (0..setting.hosts.len()).filter(|&host| !setting.hosts[host].is_deleting) {
        ledger.count_node(spot(host).profile, 1);
    }
    setting.residents.iter().chain(&setting.tenants).for_each(|&(host, group)| ledger.count_pods(group, spot(host), 1));

    let mut broken: Vec<Vec<bool>> = topology.ties.iter().map(|ties| vec![false; ties.rules.len()]).collect();
    for &(host, group) in &setting.tenants {
        ledger.count_pods(group, spot(host), -1);
        for (rule, broken) in topology.ties[group].rules.iter().zip(&mut broken[group]) {
            *broken |= !rule.is_required() && ledger.objects(group, rule, spot(host));
        }
        ledger.count_pods(group, spot(host), 1);
    }
    for (ties, broken) in setting.topology.ties.iter_mut().zip(broken) {
        let kept = std::mem::take(&mut ties.rules).into_iter().zip(broken).filter(|(_, broken)| !broken);
        ties.rules = kept.map(|(rule, _)| Rule { weight: None, ..rule }).collect();
    }
}

/// Closes to each group the hosts that miss a preferred term which all its hosts meet, or that have a
/// PreferNoSchedule taint which none of them has.
pub fn narrow_hosts(scene: &mut Scene) {
    let Setting { hosts, groups, tenants, options, .. } = &scene.setting;
    if options.ignore_preferences {
        return;
    }
    let mut homes = vec![Vec::new(); groups.len()];
    tenants.iter().for_each(|&(host, group)| homes[group].push(&hosts[host]));
    let soft_taints =
        |host: usize| hosts[host].taints.iter().filter(|taint| taint.effect == TaintEffect::PreferNoSchedule);
    let tainted: Vec<usize> = (0..hosts.len()).filter(|&host| soft_taints(host).next().is_some()).collect();
    for ((group, homes), access) in
        groups.iter().zip(homes).zip(&mut scene.access).filter(|(_, access)| !access.hosts.is_empty())
    {
        let terms = group.shape.preferred_node_affinity.iter().map(|weighted| std::slice::from_ref(&weighted.term));
        for term in terms.filter(|term| homes.iter().all(|home| home.matches_any(term))) {
            let missing = (0..hosts.len()).filter(|&host| !hosts[host].matches_any(term));
            missing.for_each(|host| Rc::make_mut(&mut access.hosts).remove(host));
        }
        for &host in &tainted {
            if soft_taints(host)
                .any(|taint| !group.shape.tolerates(taint) && !homes.iter().any(|home| home.taints.contains(taint)))
            {
                Rc::make_mut(&mut access.hosts).remove(host);
            }
        }
    }
}
