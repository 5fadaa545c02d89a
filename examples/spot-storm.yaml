# Spot gets dear, is taken back in three waves and sells out, until only on-demand machines are left to buy.
apiVersion: tenon.dev/v1alpha1
kind: Scenario
metadata:
  name: spot-storm
spec:
  duration: 5h
  events:
    - {at: 45m, price: {capacityTypes: [spot], factor: 1.5, for: 2h15m}}
    - {at: 1h, unavailable: {capacityTypes: [spot], remaining: 2, for: 2h}}
    - {at: 1h, interrupt: {capacityTypes: [spot], percent: 30}}
    - {at: 1h20m, interrupt: {capacityTypes: [spot], percent: 50}}
    - {at: 1h40m, unavailable: {capacityTypes: [spot], for: 1h20m}}
    - {at: 1h40m, interrupt: {capacityTypes: [spot], percent: 100}}
---
# Spot where it can be had, and on-demand otherwise.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a, us-east-1b, us-east-1c]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["5"]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["2", "4", "8", "16"]}
  disruption:
    consolidateAfter: 5m
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 60
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: example.com/web:1
          resources:
            requests: {cpu: 750m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 40
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: worker
          image: example.com/worker:1
          resources:
            requests: {cpu: "2", memory: 4Gi}
