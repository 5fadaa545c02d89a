//! The fields of a group that bear on its nodes, and for which v1 has no place.

use tenon_api::Value;

use crate::Result;

/// The maps whose fields are listed here too.
const NESTED: [&str; 2] = ["iam", "mixedInstancesPolicy"];

const CARRIED_NESTED: &str = "iam.profile mixedInstancesPolicy.instances mixedInstancesPolicy.onDemandAboveBase";

const CARRIED: &str = "additionalSecurityGroups associatePublicIp cloudLabels detailedInstanceMonitoring iam image \
    instanceMetadata kubelet machineType manager maxInstanceLifetime maxSize minSize mixedInstancesPolicy nodeLabels \
    role rollingUpdate rootVolumeEncryption rootVolumeEncryptionKey rootVolumeIops rootVolumeSize \
    rootVolumeThroughput rootVolumeType securityGroupOverride subnets taints tenancy volumes";

/// These reach the node through its user data.
const FOR_NODEUP: &str =
    "compressUserData containerd fileAssets hooks packages sysctlParameters updatePolicy volumeMounts";

const WITHOUT_EFFECT_ON_AWS: &str = "gcpProvisioningModel guestAccelerators rootVolumeDeleteOnTermination zones";

const REMEDIES: [(&str, &str); 18] = [
    ("additionalUserData", "move it to hooks or fileAssets, or give user data that includes it"),
    ("autoscale", "for a pool of fixed size, set minSize"),
    ("autoscalePriority", "use the annotation tenon.dev/weight"),
    ("capacityRebalance", "give Tenon an --interruption-queue, so that it acts on spot warnings"),
    ("cpuCredits", "set the account's default with `aws ec2 modify-default-credit-specification`"),
    ("externalLoadBalancers", "register the nodes with a TargetGroupBinding of the AWS Load Balancer Controller"),
    ("instanceInterruptionBehavior", "interrupted nodes are terminated, so keep nothing on their disks"),
    ("instanceProtection", "set tenon.dev/consolidate-after: Never, or karpenter.sh/do-not-disrupt on pods"),
    ("maxPrice", "the pool buys spot at any price up to on-demand, so list only the types that you would pay for"),
    ("mixedInstancesPolicy.instanceRequirements", "list the types in mixedInstancesPolicy.instances"),
    ("mixedInstancesPolicy.onDemandAllocationStrategy", "the cheapest type wins; rank groups with tenon.dev/weight"),
    ("mixedInstancesPolicy.onDemandBase", "add an on-demand group with that minSize"),
    ("mixedInstancesPolicy.spotAllocationStrategy", "spot goes by price and capacity; list the types that you accept"),
    ("mixedInstancesPolicy.spotInstancePools", "list as many types as you want to spread over"),
    ("rootVolumeOptimization", "use types that are EBS-optimized by default, as current ones are"),
    ("spotDurationInMinutes", "the pool buys ordinary spot; use on-demand for work that must not be interrupted"),
    ("suspendProcesses", "to pause disruption, give tenon.dev/budgets a budget of 0 nodes"),
    ("warmPool", "keep spare room with a CapacityBuffer"),
];

pub fn list(spec: Value<'_>) -> Result<Vec<String>> {
    let given = REMEDIES.iter().filter(|(path, _)| spec.at(path).exists());
    let mut notes: Vec<_> = given.map(|(path, remedy)| format!("v1 cannot carry {path}; {remedy}")).collect();
    if spec.at("mixedInstancesPolicy.onDemandAboveBase").int::<u32>()?.is_some_and(|share| (1..100).contains(&share)) {
        let remedy = "spot is bought while it lasts, so add an on-demand group for what needs it";
        notes.push(format!("v1 cannot carry the ratio in mixedInstancesPolicy.onDemandAboveBase; {remedy}"));
    }
    if spec.get("rootVolumeEncryptionKey").exists() && !spec.get("rootVolumeEncryption").flag()? {
        notes.push("rootVolumeEncryptionKey is unused, as in kOps; set rootVolumeEncryption: true to use it".into());
    }
    let known =
        [CARRIED, CARRIED_NESTED, FOR_NODEUP, WITHOUT_EFFECT_ON_AWS].into_iter().flat_map(str::split_whitespace);
    let known: Vec<_> = known.chain(REMEDIES.map(|(path, _)| path)).collect();
    let mut fields: Vec<String> = spec.entries()?.map(|(field, _)| field.to_owned()).collect();
    for parent in NESTED {
        fields.extend(spec.get(parent).entries()?.map(|(field, _)| format!("{parent}.{field}")));
    }
    for field in fields.iter().filter(|field| !known.contains(&field.as_str())) {
        notes.push(format!("left out {field:?}, which Tenon does not know; check its spelling and indentation"));
    }
    Ok(notes)
}
