//! Kubelet settings that are worked out for each instance type.

use tenon_model::{InstanceType, Resources, keys};

use super::cel::{Expression, Value};
use super::kubelet::{KubeletError, invalid};
use super::sizing::Interfaces;

const VARIABLES: [&str; 6] = ["default_enis", "instance_type", "ips_per_eni", "max_pods", "memory_mib", "vcpus"];

#[derive(Clone, Debug)]
pub(super) struct Formula {
    pub field: &'static str,
    /// The key within the field. Empty for `maxPods`.
    pub resource: String,
    expression: Expression,
}

/// What a formula in `kubeReserved` or `systemReserved` comes to on one type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Reserved {
    pub field: &'static str,
    pub resource: String,
    pub amount: i64,
}

impl Reserved {
    pub fn quantity(&self) -> String {
        Resources::format(&self.resource, self.amount)
    }
}

/// What a formula may ask about.
#[derive(Clone, Copy)]
pub(super) struct Machine<'a> {
    pub listed: &'a InstanceType,
    pub interfaces: Option<Interfaces>,
    pub max_pods: i64,
}

impl Machine<'_> {
    fn variable(&self, name: &str) -> Option<Value> {
        Some(match name {
            "default_enis" => Value::Int(self.interfaces?.count),
            "instance_type" => Value::Text(self.listed.name.to_string()),
            "ips_per_eni" => Value::Int(self.interfaces?.addresses),
            "max_pods" => Value::Int(self.max_pods),
            "memory_mib" => Value::Int(self.listed.nominal_memory() >> 20),
            "vcpus" => Value::Int(self.listed.capacity.cpu() / 1000),
            _ => return None,
        })
    }
}

impl Formula {
    pub fn parse(field: &'static str, resource: &str, text: &str) -> Result<Self, String> {
        Ok(Self { field, resource: resource.into(), expression: Expression::parse(text, &VARIABLES)? })
    }

    pub fn count(&self, machine: Machine) -> Result<i64, KubeletError> {
        let count = self.expression.number(&|name| machine.variable(name)).and_then(|count| {
            (0..=i64::from(i32::MAX)).contains(&count).then_some(count).ok_or(format!("{count} is out of range"))
        });
        let problem = |why| format!("{} fails for {}: {why}", self.resource, machine.listed.name);
        count.map_err(|why| invalid(self.field, problem(why).trim_start().into()))
    }

    /// A formula counts millicores, MiB of memory or GiB of storage, and is rounded up as by Karpenter.
    pub fn reserved(&self, machine: Machine) -> Result<Reserved, KubeletError> {
        let (step, unit) = match &*self.resource {
            keys::CPU => (10, 1),
            keys::MEMORY => (16, 1 << 20),
            keys::EPHEMERAL_STORAGE => (1, 1 << 30),
            _ => (1, 1),
        };
        let amount = (self.count(machine)? + step - 1) / step * step * unit;
        Ok(Reserved { field: self.field, resource: self.resource.clone(), amount })
    }
}
