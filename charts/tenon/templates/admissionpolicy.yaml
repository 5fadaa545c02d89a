{{- /* RBAC can only grant `patch` on a whole object, which would let Tenon run any image as any pod. */ -}}
{{- $confined := list -}}
{{- if or (include "tenon.reserves" .) .Values.settings.fakeKubelet }}{{ $confined = append $confined "pods" }}{{ end -}}
{{- if include "tenon.surges" . }}{{ $confined = append $confined "deployments" }}{{ end -}}

{{- if .Values.admissionPolicy.enabled }}
{{- range $resource := $confined }}
{{- $name := printf "%s.%s" $resource (include "tenon.globalName" $) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "tenon.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-tenon
      expression: request.userInfo.username == 'system:serviceaccount:{{ $.Release.Namespace }}:{{ include "tenon.account" $ }}'
  {{- include (print "tenon.policy." $resource) $ | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "tenon.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
