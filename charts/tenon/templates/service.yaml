apiVersion: v1
kind: Service
metadata: {{- include "tenon.metadata" . | nindent 2 }}
spec:
  selector: {{- include "tenon.selector" . | nindent 4 }}
  ports:
    - {name: http-metrics, port: {{ .Values.ports.metrics }}, targetPort: http-metrics}
