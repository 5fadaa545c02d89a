{{/*
All that the account may do, as a YAML list. `in` confines a rule to a namespace, and `name` to one object.
`tenon doctor` has the same list (crates/kube/src/doctor/needs.rs), and tests/test_chart.py keeps the two equal.
*/}}
{{- define "tenon.rights" -}}
{{- $settings := .Values.settings -}}
{{- $gates := $settings.featureGates | default dict -}}
{{- $spreads := dig "schedulerConfig" "podTopologySpread" "defaultConstraints" list $settings -}}
{{- $classGroup := get (dict "simulated" "karpenter.kwok.sh" "aws" "karpenter.k8s.aws" "azure" "karpenter.azure.com") .Values.provider -}}
{{- $classes := get (dict "simulated" "kwoknodeclasses" "aws" "ec2nodeclasses" "azure" "aksnodeclasses") .Values.provider -}}

- {group: "", resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods], verbs: [list, watch]}
- {group: apps, resources: [daemonsets], verbs: [list, watch]}
- {group: policy, resources: [poddisruptionbudgets], verbs: [list, watch]}
- {group: storage.k8s.io, resources: [csinodes, storageclasses, volumeattachments], verbs: [list, watch]}
- {group: karpenter.sh, resources: [machines, nodeclaims, nodepools], verbs: [list, watch]}
- {group: {{ $classGroup }}, resources: [{{ $classes }}], verbs: [list, watch]}
{{- if $gates.NodeOverlay }}
- {group: karpenter.sh, resources: [nodeoverlays], verbs: [list, watch]}
{{- end }}
{{- if $gates.CapacityBuffer }}
- {group: autoscaling.x-k8s.io, resources: [capacitybuffers], verbs: [list, watch]}
- {group: "", resources: [podtemplates], verbs: [list, watch]}
- {group: apps, resources: [deployments], verbs: [list, watch]}
{{- end }}
{{- if or $gates.CapacityBuffer $spreads }}
- {group: apps, resources: [replicasets, statefulsets], verbs: [list, watch]}
{{- end }}
{{- if $spreads }}
- {group: "", resources: [replicationcontrollers, services], verbs: [list, watch]}
{{- end }}
{{- if eq .Values.provider "aws" }}
- {in: kube-system, group: "", resources: [services], name: kube-dns, verbs: [get]}
{{- end }}

{{- if not .Values.shadow }}
- {group: karpenter.sh, resources: [machines, nodeclaims], verbs: [patch, delete]}
- {group: karpenter.sh, resources: [machines/status, nodeclaims/status], verbs: [patch]}
- {group: karpenter.sh, resources: [nodeclaims/finalizers], verbs: [update]}
- {group: "", resources: [nodes], verbs: [get, patch, delete]}
- {group: "", resources: [pods], verbs: [get, delete]}
- {group: "", resources: [pods/eviction], verbs: [create]}
- {group: "", resources: [events], verbs: [create]}
{{- $namespace := include "tenon.leaseNamespace" . | quote }}
- {in: {{ $namespace }}, group: coordination.k8s.io, resources: [leases], verbs: [create]}
- {in: {{ $namespace }}, group: coordination.k8s.io, resources: [leases], name: {{ include "tenon.leaseName" . | quote }}, verbs: [get, patch]}
{{- if eq .Values.provider "simulated" }}
- {group: "", resources: [nodes], verbs: [create]}
{{- end }}
{{- end }}

{{- if include "tenon.runsPools" . }}
- {group: karpenter.sh, resources: [nodeclaims], verbs: [create]}
- {group: karpenter.sh, resources: [nodepools, nodepools/status], verbs: [patch]}
- {group: karpenter.sh, resources: [nodepools/finalizers], verbs: [update]}
{{- if ne .Values.provider "simulated" }}
- {group: {{ $classGroup }}, resources: [{{ $classes }}, {{ $classes }}/status], verbs: [patch]}
{{- end }}
{{- if $gates.NodeOverlay }}
- {group: karpenter.sh, resources: [nodeoverlays/status], verbs: [patch]}
{{- end }}
{{- if $gates.CapacityBuffer }}
- {group: autoscaling.x-k8s.io, resources: [capacitybuffers/status], verbs: [patch]}
{{- end }}
{{- end }}

{{- if include "tenon.reserves" . }}
- {group: "", resources: [pods], verbs: [patch]}
{{- end }}
{{- if include "tenon.surges" . }}
- {group: apps, resources: [deployments], verbs: [get, patch]}
{{- end }}

{{- if $settings.instanceGroups }}
{{- $namespace := include "tenon.groupsNamespace" . | quote }}
- {in: {{ $namespace }}, group: kops.k8s.io, resources: [clusters, instancegroups], verbs: [list]}
- {in: {{ $namespace }}, group: "", resources: [secrets], name: tenon-user-data, verbs: [get]}
- {group: karpenter.sh, resources: [nodepools], verbs: [create]}
- {group: karpenter.k8s.aws, resources: [ec2nodeclasses], verbs: [create]}
{{- end }}

{{- if $settings.fakeKubelet }}
- {group: "", resources: [nodes/status, pods/status], verbs: [patch]}
- {in: kube-node-lease, group: coordination.k8s.io, resources: [leases], verbs: [create, patch]}
{{- end }}
{{- end -}}
