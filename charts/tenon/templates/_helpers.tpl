{{/* It always holds "tenon", so it is never the name of something of Karpenter's, whatever the release is called. */}}
{{- define "tenon.name" -}}
{{- if contains "tenon" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name }}-tenon
{{- end -}}
{{- end -}}

{{/* For objects outside the release's namespace, where a release of the same name may have some too. */}}
{{- define "tenon.globalName" -}}
{{ include "tenon.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "tenon.account" -}}
{{ .Values.serviceAccount.name | default (include "tenon.name" .) }}
{{- end -}}

{{- define "tenon.selector" -}}
app.kubernetes.io/name: tenon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "tenon.labels" -}}
{{ include "tenon.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The body of `metadata` for an object in the release's namespace. */}}
{{- define "tenon.metadata" -}}
name: {{ include "tenon.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "tenon.labels" . | nindent 2 }}
{{- end -}}

{{- define "tenon.leaseName" -}}
{{ .Values.lease.name | default (ternary "tenon-kaito" "karpenter-leader-election" (not (empty .Values.settings.kaitoOnly))) }}
{{- end -}}

{{- define "tenon.leaseNamespace" -}}
{{ .Values.lease.namespace | default .Release.Namespace }}
{{- end -}}

{{- define "tenon.groupsNamespace" -}}
{{ .Values.settings.instanceGroupsNamespace | default "kube-system" }}
{{- end -}}

{{/* These three are empty for "no". */}}
{{- define "tenon.runsPools" -}}
{{ if not (or .Values.shadow .Values.settings.kaitoOnly) }}yes{{ end }}
{{- end -}}

{{- define "tenon.reserves" -}}
{{ if and (include "tenon.runsPools" .) (ne (.Values.settings.placement | default "") "off") }}yes{{ end }}
{{- end -}}

{{- define "tenon.surges" -}}
{{ if and (include "tenon.runsPools" .) .Values.rbac.surge }}yes{{ end }}
{{- end -}}

{{/* A map such as {A: true, B: false}, as A=true,B=false. */}}
{{- define "tenon.gates" -}}
{{- $pairs := list -}}
{{- range $name, $on := . }}{{ $pairs = append $pairs (printf "%s=%t" $name $on) }}{{ end -}}
{{ join "," $pairs }}
{{- end -}}

{{/* The variables of `tenon run`, as a YAML map. Empty ones count as unset. */}}
{{- define "tenon.variables" -}}
PROVIDER: {{ .Values.provider | quote }}
METRICS_PORT: {{ .Values.ports.metrics | quote }}
HEALTH_PROBE_PORT: {{ .Values.ports.health | quote }}
PAGE_PORT: {{ .Values.ports.page | quote }}
AWS_REGION: {{ .Values.aws.region | quote }}
{{- if .Values.shadow }}
SHADOW: "true"
{{- else }}
LEADER_ELECTION_NAME: {{ include "tenon.leaseName" . | quote }}
LEADER_ELECTION_NAMESPACE: {{ include "tenon.leaseNamespace" . | quote }}
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- if hasSuffix "Gates" $name }}
{{- $value = include "tenon.gates" $value }}
{{- else if not (kindIs "string" $value) }}
{{- $value = toJson $value }}
{{- end }}
{{ snakecase $name | upper }}: {{ $value | quote }}
{{- end }}
{{- end -}}
