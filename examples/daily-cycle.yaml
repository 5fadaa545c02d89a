# Two days of traffic that peaks in the afternoon, with a batch of reports each night.
apiVersion: tenon.dev/v1alpha1
kind: Scenario
metadata:
  name: daily-cycle
spec:
  duration: 48h
  dailyLoad:
    - {name: web, min: 12, max: 120, peakAt: 14h}
    - {name: api, min: 6, max: 48, peakAt: 15h}
---
# On-demand machines in three zones.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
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
  replicas: 12
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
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
metadata: {name: api}
spec:
  replicas: 6
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: api
          image: example.com/api:1
          resources:
            requests: {cpu: "1", memory: 2Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: reports}
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    spec:
      parallelism: 16
      completions: 48
      template:
        metadata:
          annotations: {tenon.dev/run-time: 25m}
        spec:
          restartPolicy: Never
          containers:
            - name: report
              image: example.com/report:1
              resources:
                requests: {cpu: "2", memory: 12Gi}
