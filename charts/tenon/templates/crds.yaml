{{- if .Values.crds.install }}
{{- $files := dict }}
{{- range ternary (list "crds" "legacy-crds") (list "crds") .Values.crds.legacy }}
{{- range $path, $_ := $.Files.Glob (printf "files/%s/*" .) }}{{ $_ := set $files (base $path) $path }}{{ end }}
{{- end }}

{{- range $files }}
{{- $crd := $.Files.Get . | fromYaml }}
{{- if not (include "tenon.isForeignCrd" (list $ $crd.metadata.name)) }}
{{- /* Deleting a CRD would delete its NodeClaims, and so the machines. The second is Argo CD's word for "keep". */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Whether the CRD, named after the root context, exists and is not this release's. Empty for "no". */}}
{{- define "tenon.isForeignCrd" -}}
{{- $release := (first .).Release -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (last .) -}}
{{- $owner := .metadata.annotations | default dict -}}
{{- if or (ne (get $owner "meta.helm.sh/release-name") $release.Name) (ne (get $owner "meta.helm.sh/release-namespace") $release.Namespace) }}yes{{ end -}}
{{- end -}}
{{- end -}}
