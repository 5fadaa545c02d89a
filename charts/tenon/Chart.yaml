apiVersion: v2
name: tenon
description: A Kubernetes node autoscaler that speaks Karpenter's API
type: application
version: 0.1.0
appVersion: 0.1.0
# The first release in which ValidatingAdmissionPolicy is stable.
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
