# For `tenon run --provider simulated --fake-kubelet` on a test cluster. See docs/getting-started.md.
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata: {name: default}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption: {consolidateAfter: 0s}
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 40
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      # Keeps the pods off the cluster's real nodes.
      nodeSelector: {karpenter.sh/nodepool: general}
      containers:
      - name: web
        image: nginx
        resources: {requests: {cpu: "2", memory: 4Gi}}
