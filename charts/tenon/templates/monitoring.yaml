{{- if .Values.prometheusRule.enabled }}
{{- if .Values.shadow }}{{ fail "the alerts are about a Tenon that acts, and a shadow does not: drop prometheusRule.enabled" }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tenon.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict .Values.prometheusRule.labels (include "tenon.labels" . | fromYaml) | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tenon.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict .Values.dashboard.labels (include "tenon.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  tenon.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
