# Two large nodes that are mostly idle, and one that no NodePool owns. The pods' DaemonSet is not in the file.
apiVersion: v1
kind: List
items:
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: general}
  spec:
    template:
      spec:
        nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
        requirements: [{key: node.kubernetes.io/instance-type, operator: NotIn, values: [m6a.large]}]
- apiVersion: v1
  kind: Node
  metadata:
    name: node-a
    labels: &labels {karpenter.sh/nodepool: general, node.kubernetes.io/instance-type: c6a.2xlarge, topology.kubernetes.io/zone: us-east-1a, karpenter.sh/capacity-type: on-demand}
  status: &status {capacity: {cpu: 8, memory: 16Gi, pods: 58}, allocatable: {cpu: 8, memory: 16Gi, pods: 58}}
- {apiVersion: v1, kind: Node, metadata: {name: node-b, labels: *labels}, status: *status}
- apiVersion: v1
  kind: Node
  metadata:
    name: system
    labels: {node.kubernetes.io/instance-type: c6a.2xlarge, topology.kubernetes.io/zone: us-east-1b}
  spec: {taints: [{key: system, effect: NoSchedule}]}
  status: *status
- apiVersion: v1
  kind: Pod
  metadata: {name: api-a, namespace: shop}
  spec: {nodeName: node-a, containers: &api [{name: main, resources: {requests: {cpu: 900m, memory: 1Gi}}}]}
- {apiVersion: v1, kind: Pod, metadata: {name: api-b, namespace: shop}, spec: {nodeName: node-b, containers: *api}}
- apiVersion: v1
  kind: Pod
  metadata: {name: logs-a, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: u}]}
  spec: {nodeName: node-a, containers: [{name: main, resources: {requests: {cpu: 200m}}}]}
