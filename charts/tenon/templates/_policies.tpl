{{/*
CEL for "the map at this path is unchanged, but for these keys". Naming what may change, in place of what may not,
also covers the fields that a later Kubernetes adds.
*/}}
{{- define "tenon.unchanged" -}}
{{- $new := printf "dyn(object.%s)" (first .) -}}
{{- $old := printf "dyn(oldObject.%s)" (first .) -}}
{{- $free := rest . | toJson -}}
{{ $new }}.all(k, k in {{ $free }} || k in {{ $old }} && {{ $new }}[k] == {{ $old }}[k]) && {{ $old }}.all(k, k in {{ $free }} || k in {{ $new }})
{{- end -}}

{{/* A write to the status, which only the fake kubelet makes, can change labels too. */}}
{{- define "tenon.policy.pods" -}}
matchConstraints:
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
variables:
  - {name: before, expression: "oldObject.spec.?tolerations.orValue([])"}
  - {name: after, expression: "object.spec.?tolerations.orValue([])"}
validations:
  - message: Tenon may not change a pod's metadata
    reason: Forbidden
    expression: {{ include "tenon.unchanged" (list "metadata" "generation" "managedFields") | quote }}
  - message: Tenon may change nothing in a pod's spec but its tolerations
    reason: Forbidden
    expression: {{ include "tenon.unchanged" (list "spec" "tolerations") | quote }}
  - message: Tenon may only add the toleration tenon.dev/reserved=CLAIM:NoSchedule
    reason: Forbidden
    expression: >-
      variables.before.all(t, t in variables.after) &&
      variables.after.all(t, t in variables.before ||
        t.?key.orValue('') == 'tenon.dev/reserved' &&
        t.?operator.orValue('') == 'Equal' &&
        t.?effect.orValue('') == 'NoSchedule')
{{- end -}}

{{- define "tenon.policy.deployments" -}}
matchConstraints:
  resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}
validations:
  - message: Tenon may restart only a Deployment of one replica whose template has the annotation tenon.dev/surge=true
    reason: Forbidden
    expression: >-
      oldObject.spec.replicas == 1 &&
      oldObject.spec.template.metadata.?annotations[?'tenon.dev/surge'].orValue('') == 'true'
  - message: Tenon may change nothing in a Deployment but the annotation tenon.dev/surged-pod of its template
    reason: Forbidden
    expression: >-
      {{ include "tenon.unchanged" (list "metadata" "generation" "managedFields") }} &&
      {{ include "tenon.unchanged" (list "spec" "template") }} &&
      {{ include "tenon.unchanged" (list "spec.template" "metadata") }} &&
      {{ include "tenon.unchanged" (list "spec.template.metadata" "annotations") }} &&
      {{ include "tenon.unchanged" (list "spec.template.metadata.?annotations.orValue({})" "tenon.dev/surged-pod") }}
{{- end -}}
