apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "tenon.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
