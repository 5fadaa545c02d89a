use crate::{Labels, Name, Node, Offering, keys};

/// Identical machines that Cluster Autoscaler adds and removes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeGroup {
    pub name: Name,
    pub min: u32,
    pub max: u32,
    /// Its size at the start.
    pub desired: u32,
    /// The `priority` expander takes the highest.
    pub priority: i32,
    /// Each of its Nodes, but for the name.
    pub template: Node,
    pub offering: Offering,
}

impl NodeGroup {
    /// Names the group on the machines that it launches.
    pub const LABEL: &str = "tenon.dev/node-group";

    pub fn labels(&self) -> &Labels {
        &self.template.meta.labels
    }

    pub fn instance_type(&self) -> &str {
        self.labels().get(keys::INSTANCE_TYPE).unwrap_or_default()
    }
}

/// The groups that a set of node templates makes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeGroups {
    pub groups: Vec<NodeGroup>,
    /// What was left out. The user must be told.
    pub warnings: Vec<String>,
}
