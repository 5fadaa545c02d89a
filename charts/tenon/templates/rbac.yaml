{{- include "tenon.checkValues" . -}}
{{- $name := include "tenon.globalName" . -}}
{{- $byNamespace := dict -}}
{{- range include "tenon.rights" . | fromYamlArray -}}
  {{- $rule := dict "apiGroups" (list .group) "resources" .resources "verbs" .verbs -}}
  {{- with .name }}{{ $_ := set $rule "resourceNames" (list .) }}{{ end -}}
  {{- $namespace := .in | default "" -}}
  {{- $_ := set $byNamespace $namespace (append (dig $namespace list $byNamespace) $rule) -}}
{{- end -}}

{{- range $namespace, $rules := $byNamespace }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "tenon.labels" $ | nindent 4 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "tenon.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote $.Release.Namespace }}, name: {{ include "tenon.account" $ | quote }}}
{{- end }}
