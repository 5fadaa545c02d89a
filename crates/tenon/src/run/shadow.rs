//! The options that `--shadow` rules out, or leaves without effect.

use tenon_api::InputError;

use super::Args;

/// Karpenter's own settings only get a warning, so that its environment can be copied as it is.
pub fn check(args: &Args) -> Result<(), InputError> {
    let refused = [
        (args.fake_kubelet, "--fake-kubelet", "writes to nodes and pods"),
        (args.instance_groups, "--instance-groups", "writes NodePools and node classes"),
        (args.scenario.is_some(), "--scenario", "acts on the machines"),
        #[cfg(feature = "azure")]
        (args.azure.kaito_only, "--kaito-only", "leaves nothing to compare"),
    ];
    if let Some((_, flag, why)) = refused.iter().find(|(given, ..)| *given) {
        return Err(InputError::new(format!("{flag} {why}, so it cannot go with --shadow"), "drop one of the two"));
    }
    let no_lease = "shadow mode takes no Lease";
    let idle = [
        (args.leader_election_name.is_some(), "--leader-election-name", no_lease),
        (args.leader_election_namespace.is_some(), "--leader-election-namespace", no_lease),
        #[cfg(feature = "aws")]
        (args.aws.has_queue(), "--interruption-queue", "shadow mode leaves the messages to the autoscaler that acts"),
    ];
    for (_, setting, reason) in idle.into_iter().filter(|(given, ..)| *given) {
        tracing::warn!(setting, reason, "this setting has no effect");
    }
    tracing::info!("running in shadow mode: nothing is written to the cluster or the cloud");
    Ok(())
}
