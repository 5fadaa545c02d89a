{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tenon.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict .Values.serviceMonitor.labels (include "tenon.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
  endpoints:
    # Metrics about pods have a namespace label of their own, which must not give way to Tenon's.
    - {port: http-metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
