# Prometheus rules for one cluster. docs/metrics.md lists them, and tests/alerts.yaml tests them.
groups:
  - name: tenon
    rules:
      - alert: TenonHasNoLeader
        expr: absent(tenon_leader == 1) unless on () leader_election_master_status{name="karpenter-leader-election"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No autoscaler is acting. Check Tenon's pods and its Lease.
      - alert: TenonHasTwoLeaders
        expr: count(karpenter_cluster_state_synced == 1 unless on (instance) leader_election_master_status{name="tenon-kaito"}) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Two autoscalers are acting, and buy nodes twice. Give them the same Lease, or stop one.
      - alert: TenonControlLoopStuck
        expr: tenon_control_loop_up == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The control loop of {{ $labels.instance }} does not answer. Restart it.
      - alert: TenonNotSynced
        expr: karpenter_cluster_state_unsynced_time_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: Tenon has not finished listing the cluster in 5 minutes, and buys nothing. Its log names the kind.
      - alert: TenonWritesFailing
        expr: sum(rate(tenon_writes_total{result=~"refused|unknown"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps failing Tenon's writes. Run tenon doctor.
      - alert: TenonCloudFailing
        expr: sum by (method) (rate(karpenter_cloudprovider_errors_total{error!="InsufficientCapacityError"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The cloud keeps failing {{ $labels.method }} requests. Tenon's log has the errors.
      - alert: TenonPodsGetNoNode
        expr: max by (reason) (tenon_pods_waiting{reason!~"planning|node_starting|binding"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods get no node ({{ $labels.reason }}). Their FailedScheduling events say why."
      - alert: TenonNodeSlowToStart
        expr: max by (name) (operator_nodeclaim_status_condition_current_status_seconds{type="Initialized", status!="True"}) > 600
        labels: {severity: warning}
        annotations:
          summary: NodeClaim {{ $labels.name }} has not initialized in 10 minutes. Its conditions say why.
      - alert: TenonDrainStuck
        expr: max by (name) (operator_nodeclaim_termination_current_time_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: NodeClaim {{ $labels.name }} has been terminating for an hour. See its node's FailedDraining events.
      - alert: TenonNodePoolNotReady
        expr: max by (name) (operator_nodepool_status_condition_count{type="Ready", status!="True"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.name }} launches nothing. Its conditions say why.
      - alert: TenonNodePoolNearLimit
        expr: max by (nodepool, resource_type) (karpenter_nodepools_usage / (karpenter_nodepools_limit > 0)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.nodepool }} uses {{ $value | humanizePercentage }} of its {{ $labels.resource_type }} limit.
      - alert: TenonMovesRolledBack
        expr: sum(increase(karpenter_voluntary_disruption_queue_failures_total[1h])) > 4
        labels: {severity: warning}
        annotations:
          summary: Moves keep being rolled back. DisruptionRolledBack events say why.
