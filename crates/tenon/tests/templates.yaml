# Two node groups for Cluster Autoscaler's KWOK provider.
apiVersion: v1
kind: ConfigMap
metadata: {name: kwok-provider-config}
data:
  config: |
    apiVersion: v1alpha1
    readNodesFrom: configmap
    nodegroups: {fromNodeLabelKey: group}
    configmap: {name: kwok-provider-templates}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kwok-provider-templates}
data:
  templates: |
    apiVersion: v1
    kind: List
    items:
    - apiVersion: v1
      kind: Node
      metadata:
        labels: {group: compute, node.kubernetes.io/instance-type: c5.xlarge, topology.kubernetes.io/zone: lab-1}
        annotations: {cluster-autoscaler.kwok.nodegroup/max-count: "10"}
      status:
        capacity: {cpu: 4, memory: 8Gi, pods: 110}
        allocatable: {cpu: 3500m, memory: 7Gi, pods: 110}
    - apiVersion: v1
      kind: Node
      metadata:
        labels: {group: memory, node.kubernetes.io/instance-type: r5.2xlarge, topology.kubernetes.io/zone: lab-1}
      status:
        capacity: {cpu: 8, memory: 64Gi, pods: 110}
        allocatable: {cpu: 6500m, memory: 60Gi, pods: 110}
