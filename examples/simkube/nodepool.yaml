# SimKube's pods select `type: virtual` and tolerate `kwok-provider`, which keeps real pods off these nodes.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: simkube
spec:
  template:
    metadata:
      labels: {type: virtual}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: simkube}
      taints:
        - {key: kwok-provider, value: "true", effect: NoSchedule}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: kubernetes.io/os, operator: In, values: [linux]}
  disruption:
    consolidateAfter: 30s
---
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata:
  name: simkube
