# For `promtool test rules`. Each alert is seen to fire, and to keep quiet in a case that comes close.
rule_files: [../charts/tenon/files/alerts.yaml]
tests:
  - name: a standby is no leader, unless Karpenter holds the Lease
    interval: 1m
    input_series:
      - {series: 'tenon_leader{instance="a"}', values: 1x9 0x40}
      - {series: 'leader_election_master_status{instance="k", name="karpenter-leader-election"}', values: _x30 1x20}
    alert_rule_test:
      - {alertname: TenonHasNoLeader, eval_time: 12m}
      - alertname: TenonHasNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No autoscaler is acting. Check Tenon's pods and its Lease.}
      - {alertname: TenonHasNoLeader, eval_time: 40m}

  - name: two leaders are one too many, unless one serves only Kaito
    interval: 1m
    input_series:
      - {series: 'karpenter_cluster_state_synced{instance="a"}', values: 1x30}
      - {series: 'karpenter_cluster_state_synced{instance="b"}', values: _x15 1x15}
      - {series: 'karpenter_cluster_state_synced{instance="kaito"}', values: 1x30}
      - {series: 'leader_election_master_status{instance="kaito", name="tenon-kaito"}', values: 1x30}
    alert_rule_test:
      - {alertname: TenonHasTwoLeaders, eval_time: 14m}
      - alertname: TenonHasTwoLeaders
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Two autoscalers are acting, and buy nodes twice. Give them the same Lease, or stop one."}

  - name: a loop or a list may be slow once
    interval: 1m
    input_series:
      - {series: 'tenon_control_loop_up{instance="a"}', values: 1 0 1 0x10}
      - {series: karpenter_cluster_state_unsynced_time_seconds, values: 0+60x10}
    alert_rule_test:
      - {alertname: TenonControlLoopStuck, eval_time: 4m}
      - {alertname: TenonNotSynced, eval_time: 4m}
      - alertname: TenonControlLoopStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The control loop of a does not answer. Restart it.}
      - alertname: TenonNotSynced
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Tenon has not finished listing the cluster in 5 minutes, and buys nothing. Its log names the kind."}

  - name: conflicts and shortages are routine
    interval: 1m
    input_series:
      - {series: 'tenon_writes_total{result="conflict"}', values: 0+9x60}
      - {series: 'tenon_writes_total{result="refused"}', values: 0x30 1+1x30}
      - {series: 'karpenter_cloudprovider_errors_total{method="Create", error="InsufficientCapacityError"}', values: 0+9x60}
      - {series: 'karpenter_cloudprovider_errors_total{method="Delete"}', values: 0x30 1+1x30}
    alert_rule_test:
      - {alertname: TenonWritesFailing, eval_time: 30m}
      - {alertname: TenonCloudFailing, eval_time: 30m}
      - alertname: TenonWritesFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The API server keeps failing Tenon's writes. Run tenon doctor.}
      - alertname: TenonCloudFailing
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, method: Delete}
            exp_annotations: {summary: The cloud keeps failing Delete requests. Tenon's log has the errors.}

  - name: pods whose nodes are on the way are not stuck
    interval: 1m
    input_series:
      - {series: 'tenon_pods_waiting{reason="node_starting"}', values: 40x30}
      - {series: 'tenon_pods_waiting{reason="limit"}', values: 3x30}
      - {series: 'tenon_pods_waiting{reason="taint"}', values: 0x30}
    alert_rule_test:
      - {alertname: TenonPodsGetNoNode, eval_time: 10m}
      - alertname: TenonPodsGetNoNode
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, reason: limit}
            exp_annotations: {summary: 3 pods get no node (limit). Their FailedScheduling events say why.}

  - name: claims that are slow to come or to go
    interval: 1m
    input_series:
      - series: 'operator_nodeclaim_status_condition_current_status_seconds{name="old", type="Initialized", status="True"}'
        values: 9000+60x70
      - series: 'operator_nodeclaim_status_condition_current_status_seconds{name="new", type="Initialized", status="Unknown"}'
        values: 0+60x70
      - {series: 'operator_nodeclaim_termination_current_time_seconds{name="old"}', values: 0+60x70}
    alert_rule_test:
      - {alertname: TenonNodeSlowToStart, eval_time: 9m}
      - {alertname: TenonDrainStuck, eval_time: 59m}
      - alertname: TenonNodeSlowToStart
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, name: new}
            exp_annotations: {summary: NodeClaim new has not initialized in 10 minutes. Its conditions say why.}
      - alertname: TenonDrainStuck
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, name: old}
            exp_annotations: {summary: NodeClaim old has been terminating for an hour. See its node's FailedDraining events.}

  - name: a pool that is switched off by a limit of zero is not near it
    interval: 1m
    input_series:
      - {series: 'karpenter_nodepools_usage{nodepool="busy", resource_type="cpu"}', values: 95x30}
      - {series: 'karpenter_nodepools_limit{nodepool="busy", resource_type="cpu"}', values: 100x30}
      - {series: 'karpenter_nodepools_usage{nodepool="off", resource_type="cpu"}', values: 4x30}
      - {series: 'karpenter_nodepools_limit{nodepool="off", resource_type="cpu"}', values: 0x30}
      - {series: 'operator_nodepool_status_condition_count{name="busy", type="Ready", status="True"}', values: 1x30}
      - {series: 'operator_nodepool_status_condition_count{name="off", type="Ready", status="False"}', values: 1x30}
    alert_rule_test:
      - alertname: TenonNodePoolNearLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: busy, resource_type: cpu}
            exp_annotations: {summary: NodePool busy uses 95% of its cpu limit.}
      - alertname: TenonNodePoolNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, name: "off"}
            exp_annotations: {summary: NodePool off launches nothing. Its conditions say why.}

  - name: a few rollbacks are no alarm
    interval: 1m
    input_series:
      - {series: 'karpenter_voluntary_disruption_queue_failures_total{reason="drifted"}', values: 0x30 2x30 8x30}
    alert_rule_test:
      - {alertname: TenonMovesRolledBack, eval_time: 60m}
      - alertname: TenonMovesRolledBack
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Moves keep being rolled back. DisruptionRolledBack events say why.}
