{{/* What the schema cannot say, or cannot say clearly. */}}
{{- define "tenon.checkValues" -}}
{{- $settings := .Values.settings -}}
{{- $provider := .Values.provider -}}
{{- if not $provider }}{{ fail "provider is not set: choose simulated, aws or azure" }}{{ end -}}
{{- if not .Values.image.repository -}}
  {{- fail "image.repository is not set. No image is published: build the Containerfile, push it, and name it here" -}}
{{- end -}}

{{- $both := list "clusterName" "vmMemoryOverheadPercent" -}}
{{- $own := dict
  "simulated" (list "fakeKubelet" "instanceTypesFilePath" "scenario")
  "aws" (concat $both (list "amiRefreshInterval" "awsFeatureGates" "clusterCaBundle" "clusterEndpoint" "disableDryRun"
    "eksControlPlane" "enableZonalShift" "instanceGroups" "instanceGroupsNamespace" "interruptionQueue" "isolatedVpc"
    "reservedEnis" "subnetRefreshInterval"))
  "azure" (concat $both (list "aksApiVersion" "aksMachinesPoolName" "armResourceGroup" "azurePollInterval"
    "azureResourceManagerEndpoint" "azureRetailPricesEndpoint" "azureSubscriptionId" "kaitoOnly" "provisionMode")) -}}
{{- range $other, $names := omit $own $provider -}}
  {{- range $names -}}
    {{- if and (get $settings .) (not (has . (get $own $provider))) -}}
      {{- fail (printf "settings.%s is not for provider %s: drop it, or choose %s" . $provider $other) -}}
    {{- end -}}
  {{- end -}}
  {{- range $name, $value := get $.Values $other | default dict -}}
    {{- if $value }}{{ fail (printf "%s.%s is not for provider %s: drop it, or choose %s" $other $name $provider $other) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- $needed := dict "aws" (list "clusterName") "azure" (list "clusterName" "armResourceGroup" "azureSubscriptionId") -}}
{{- range dig $provider list $needed -}}
  {{- if not (get $settings .) }}{{ fail (printf "settings.%s is not set, and provider %s needs it" . $provider) }}{{ end -}}
{{- end -}}
{{- if and (eq $provider "azure") (not .Values.azure.clientId) -}}
  {{- fail "azure.clientId is not set: give the client ID of the managed identity that Tenon signs in as" -}}
{{- end -}}

{{- if .Values.shadow -}}
  {{- range list "fakeKubelet" "instanceGroups" "kaitoOnly" "scenario" -}}
    {{- if get $settings . }}{{ fail (printf "settings.%s is not for a shadow, which writes nothing: drop one of the two" .) }}{{ end -}}
  {{- end -}}
  {{- if gt (int .Values.replicas) 1 }}{{ fail "a shadow holds no Lease, so each replica would report the same: leave replicas unset" }}{{ end -}}
{{- else if $settings.kaitoOnly -}}
  {{- if ne (include "tenon.leaseName" .) "tenon-kaito" -}}
    {{- fail "with settings.kaitoOnly, Tenon works beside Karpenter under the Lease tenon-kaito: leave lease.name unset" -}}
  {{- end -}}
  {{- if .Values.crds.install }}{{ fail "with settings.kaitoOnly, the CRDs are AKS's: drop crds.install" }}{{ end -}}
{{- else if not .Values.lease.namespace -}}
  {{- fail (printf "lease.namespace is not set. Tenon and Karpenter both buy nodes unless they share one Lease. Give the namespace that `kubectl get leases -A --field-selector metadata.name=%s` shows, or %s if it shows none" (include "tenon.leaseName" .) .Release.Namespace) -}}
{{- end -}}
{{- if and .Values.crds.legacy (not .Values.crds.install) }}{{ fail "crds.legacy does nothing alone: set crds.install too" }}{{ end -}}
{{- if lt (len (uniq (toStrings (values .Values.ports)))) (len .Values.ports) }}{{ fail "two of the ports are equal: give each its own" }}{{ end -}}
{{- include "tenon.checkExtras" . -}}
{{- end -}}

{{/* A setting that went round the chart would leave the rights, the probes or the Lease's check behind. */}}
{{- define "tenon.checkExtras" -}}
{{- $owned := dict "PROVIDER" "provider" "SHADOW" "shadow" "LEADER_ELECTION_NAME" "lease.name"
  "LEADER_ELECTION_NAMESPACE" "lease.namespace" "DISABLE_LEADER_ELECTION" "lease, as replicas must elect a leader"
  "METRICS_PORT" "ports.metrics" "HEALTH_PROBE_PORT" "ports.health" "PAGE_PORT" "ports.page" -}}
{{- $deciding := list "fakeKubelet" "featureGates" "instanceGroups" "instanceGroupsNamespace" "kaitoOnly" "placement" "schedulerConfig" -}}
{{- range concat $deciding (keys .Values.settings) }}{{ $_ := set $owned (snakecase . | upper) (print "settings." .) }}{{ end -}}
{{- range $variable := .Values.extraEnv -}}
  {{- with get $owned $variable.name }}{{ fail (printf "extraEnv may not set %s: use %s" $variable.name .) }}{{ end -}}
{{- end -}}
{{- range $argument := .Values.extraArgs -}}
  {{- with regexFind "^-[^=]*" $argument | trimAll "-" | upper | replace "-" "_" | get $owned -}}
    {{- fail (printf "extraArgs may not hold %s: use %s" $argument .) -}}
  {{- end -}}
{{- end -}}
{{- range keys (pick .Values.podLabels "app.kubernetes.io/name" "app.kubernetes.io/instance") -}}
  {{- fail (printf "podLabels may not set %s, by which the Deployment finds its pods" .) -}}
{{- end -}}
{{- end -}}
