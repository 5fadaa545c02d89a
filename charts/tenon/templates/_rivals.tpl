{{/*
Fails if the cluster shows an autoscaler that would act beside this one. `helm template` sees no cluster, and passes.
A Karpenter is told by its image, as `tenon doctor` tells it. One that a cloud manages shows only by its Lease.
*/}}
{{- define "tenon.checkRivals" -}}
{{- $ours := printf "%s/%s" (include "tenon.leaseNamespace" .) (include "tenon.leaseName" .) -}}
{{- $isKaitoOnly := .Values.settings.kaitoOnly -}}
{{- $rivals := list -}}

{{- range $deployment := (lookup "apps/v1" "Deployment" "" "").items -}}
  {{- $meta := $deployment.metadata -}}
  {{- range $container := $deployment.spec.template.spec.containers -}}
    {{- $isTenon := or (eq $container.name "tenon") (regexMatch "(^|/)tenon([:@][^/]*)?$" $container.image) -}}
    {{- $isKarpenter := regexMatch "((^|/)karpenter|karpenter.*/controller)([:@][^/]*)?$" $container.image -}}
    {{- if and $deployment.spec.replicas (or $isTenon (and $isKarpenter (not $isKaitoOnly))) -}}
      {{- $theirs := include "tenon.leaseOf" (list $meta.namespace $container) -}}
      {{- if and $theirs (ne $theirs $ours) -}}
        {{- $rivals = append $rivals (printf "Deployment %s/%s acts under %s" $meta.namespace $meta.name $theirs) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- $names := list (include "tenon.leaseName" .) -}}
{{- if not $isKaitoOnly }}{{ $names = append $names "karpenter-leader-election" }}{{ end -}}
{{- $stale := now | dateModify "-60s" -}}
{{- range (lookup "coordination.k8s.io/v1" "Lease" "" "").items -}}
  {{- $theirs := printf "%s/%s" .metadata.namespace .metadata.name -}}
  {{- if and (has .metadata.name $names) (ne $theirs $ours) (dig "spec" "holderIdentity" "" .) -}}
    {{- if (toDate "2006-01-02T15:04:05Z07:00" (.spec.renewTime | default "")).After $stale -}}
      {{- $rivals = append $rivals (printf "%s holds %s" .spec.holderIdentity $theirs) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- with $rivals -}}
  {{- fail (printf "Tenon would take the Lease %s, but %s, so both would buy nodes. Set lease.namespace and lease.name to that Lease, or stop the other first. If it is no rival, set lease.check=false" $ours (join ", and " .)) -}}
{{- end -}}
{{- end -}}

{{/* The Lease of a container, given after its namespace. Empty for a shadow. */}}
{{- define "tenon.leaseOf" -}}
{{- $container := last . -}}
{{- $given := dict -}}
{{- range $container.env }}{{ $_ := set $given .name (.value | default "") }}{{ end -}}
{{- $words := concat ($container.command | default list) ($container.args | default list) | join " " -}}
{{- range regexFindAll "(^| )--?[a-z-]+([= ][^- ][^ ]*)?" $words -1 -}}
  {{- $parts := append (regexSplit "[= ]" (trim .) 2) "true" -}}
  {{- $_ := set $given (first $parts | trimAll "-" | upper | replace "-" "_") (index $parts 1) -}}
{{- end -}}
{{- if eq (get $given "SHADOW") "true" -}}
{{- else if eq (get $given "DISABLE_LEADER_ELECTION") "true" -}}
no Lease
{{- else -}}
{{ get $given "LEADER_ELECTION_NAMESPACE" | default (first .) }}/{{ get $given "LEADER_ELECTION_NAME" | default "karpenter-leader-election" }}
{{- end -}}
{{- end -}}
