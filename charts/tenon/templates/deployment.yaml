{{- include "tenon.checkValues" . -}}
{{- if and .Values.lease.check (not .Values.shadow) }}{{ include "tenon.checkRivals" . }}{{ end -}}
{{- $image := .Values.image -}}
{{- $replicas := .Values.replicas -}}
{{- if kindIs "invalid" $replicas }}{{ $replicas = ternary 1 2 .Values.shadow }}{{ end -}}
{{- $priority := .Values.priorityClassName -}}
{{- if kindIs "invalid" $priority }}{{ $priority = ternary "" "system-cluster-critical" .Values.shadow }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tenon.metadata" . | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  selector:
    matchLabels: {{- include "tenon.selector" . | nindent 6 }}
  # There may be no third node for an extra replica.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        {{- include "tenon.selector" . | nindent 8 }}
        {{- if eq .Values.provider "azure" }}
        azure.workload.identity/use: "true"
        {{- end }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tenon.account" . | quote }}
      {{- with $priority }}
      priorityClassName: {{ quote . }}
      {{- end }}
      dnsPolicy: {{ .Values.dnsPolicy }}
      # A Service named "metrics" or "page" would otherwise set a variable that Tenon reads.
      enableServiceLinks: false
      {{- with $image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tenon
          image: {{ printf "%s:%s%s" $image.repository ($image.tag | default .Chart.AppVersion) (empty $image.digest | ternary "" (print "@" $image.digest)) | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args: {{ prepend .Values.extraArgs "run" | toJson }}
          env:
            {{- range $name, $value := include "tenon.variables" . | fromYaml }}
            {{- if $value }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http-metrics, containerPort: {{ .Values.ports.metrics }}}
            - {name: http-health, containerPort: {{ .Values.ports.health }}}
          # The ports open once the cloud and the API server have answered.
          startupProbe:
            httpGet: {path: /healthz, port: http-health}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http-health}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http-health}
            timeoutSeconds: 10
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity:
        # Tenon must not be able to remove the node that it runs on.
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: karpenter.sh/nodepool, operator: DoesNotExist}
                  - {key: karpenter.sh/provisioner-name, operator: DoesNotExist}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "tenon.selector" . | nindent 18 }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tenon.selector" . | nindent 14 }}
