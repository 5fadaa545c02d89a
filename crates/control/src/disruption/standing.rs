//! Why a node is not being removed, as far as that is known without asking the planner.

use std::collections::BTreeMap;

use tenon_model::{Name, NodeClaim};

use super::Reason;
use super::blocker::Blocker;
use super::survey::Survey;
use crate::Control;

pub struct Standings<'a> {
    control: &'a Control,
    survey: Survey<'a>,
    /// Working out an allowance reads the whole pool.
    overdrafts: BTreeMap<(&'a Name, Reason), Option<Blocker>>,
}

impl<'a> Standings<'a> {
    pub fn new(control: &'a Control) -> Self {
        Self { control, survey: Survey::new(control), overdrafts: BTreeMap::new() }
    }

    /// A clause about the node that has this claim, or none.
    pub fn of(&mut self, claim: Option<&NodeClaim>) -> Option<String> {
        let Self { control, survey, overdrafts } = self;
        let member = match claim.ok_or(Blocker::NoPool).and_then(|claim| survey.member(&claim.meta.name)) {
            Ok(member) => member,
            Err(blocker) => return Some(blocker.to_string()),
        };
        let (name, state) = (&member.claim.meta.name, &control.disruptor);
        if control.cluster.is_claim_leaving(member.claim) {
            let command = state.commands.values().find(|command| command.removed.contains(name))?;
            return Some(format!("it goes as {}, once its pods have room elsewhere", command.reason));
        }
        if control.is_removed_in_shadow(&member.node.meta.name) {
            return Some("Tenon would remove it".into());
        }
        if survey.spoken_for.contains(name) {
            return Some("it is part of a move that is being checked again before it begins".into());
        }
        let (reason, preface, otherwise) = if state.drifted.contains(name) {
            let kept = state.notes.get(name).and_then(|notes| notes.not_replaced.as_deref());
            (Reason::Drifted, "it has drifted, but ", kept.unwrap_or("its replacement is not planned yet"))
        } else if control.is_empty(member.claim, member.node) {
            (Reason::Empty, "", "it is empty, and goes if it stays so")
        } else {
            (Reason::Underutilized, "", "no move that removes it has been found to pay")
        };
        let blocker = survey.blocker(member, reason).or_else(|| {
            let known = overdrafts.entry((&member.pool.meta.name, reason));
            known.or_insert_with(|| survey.allowance(member.pool, reason).err()).clone()
        });
        Some(format!("{preface}{}", blocker.map_or_else(|| otherwise.into(), |blocker| blocker.to_string())))
    }
}
