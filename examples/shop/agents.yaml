# These run on every node, so each node costs a little room.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-shipper, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: log-shipper}
  template:
    metadata:
      labels: {app: log-shipper}
    spec:
      priorityClassName: system-node-critical
      tolerations:
        - {operator: Exists}
      containers:
        - name: log-shipper
          image: shop.example/log-shipper:1
          resources:
            requests: {cpu: 100m, memory: 200Mi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-metrics, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: node-metrics}
  template:
    metadata:
      labels: {app: node-metrics}
    spec:
      priorityClassName: system-node-critical
      tolerations:
        - {operator: Exists}
      containers:
        - name: node-metrics
          image: shop.example/node-metrics:1
          resources:
            requests: {cpu: 50m, memory: 100Mi}
