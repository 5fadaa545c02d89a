# docs/install.md explains these values.

image:
  # Required. No image is published: build the Containerfile and push it to a registry of yours.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Required: simulated, aws or azure.
provider: ""

# Only watch and report, with rights to read and nothing else.
shadow: false

# Whoever holds this Lease acts. Two autoscalers under different Leases both act, and buy every node twice.
lease:
  # Required, except in shadow and with settings.kaitoOnly. Where Karpenter runs, give the namespace of its Lease.
  namespace: ""
  # By default karpenter-leader-election.
  name: ""
  # Refuse to install while the cluster shows a Karpenter or a Tenon under another Lease.
  check: true

# Flags of `tenon run` in camel case, such as clusterName or batchMaxDuration. The account's rights follow from them.
settings:
  # Such as {NodeRepair: true}.
  featureGates: {}

aws:
  # The role for IRSA. Leave it empty with Pod Identity or the instance's role.
  roleArn: ""
  region: ""

azure:
  # Required for Azure: the managed identity that is federated with the ServiceAccount.
  clientId: ""
  # By default the cluster's.
  tenantId: ""

crds:
  # Add those of `tenon crds` that the cluster lacks. Uninstalling leaves them.
  install: false
  # Take them from `tenon crds --legacy`, for Kaito before 0.7.
  legacy: false

serviceAccount:
  # By default the Deployment's name.
  name: ""
  annotations: {}

rbac:
  # Let Tenon restart the Deployments that ask for it with tenon.dev/surge.
  surge: true

admissionPolicy:
  # Confine what the account may change in pods and Deployments.
  enabled: true

ports:
  metrics: 8080
  health: 8081
  # Bound to loopback, for `kubectl port-forward`.
  page: 8082

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 30s
  labels: {}

# The alerts and the dashboard of docs/metrics.md.
prometheusRule:
  # Needs the Prometheus Operator.
  enabled: false
  labels: {}
dashboard:
  # A ConfigMap, with the label that Grafana's sidecar looks for.
  enabled: false
  labels: {grafana_dashboard: "1"}

# By default 2, or 1 in shadow.
replicas: null
# By default system-cluster-critical. A shadow has none, so that it preempts nothing.
priorityClassName: null
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}
# The node's resolver, as the cluster's own may be waiting for a node.
dnsPolicy: Default
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
podAnnotations: {}
podLabels: {}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
