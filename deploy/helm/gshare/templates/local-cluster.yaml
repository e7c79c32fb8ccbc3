{{- if include "gshare.registersItself" . }}
{{- $name := .Release.Name }}
{{- $namespace := .Release.Namespace }}
{{- $role := include "gshare.clusterWideName" . }}
# No pod runs as this account. gShare stores its token, as it would any other cluster's.
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ $namespace | quote }}}
automountServiceAccountToken: false
---
# Kubernetes fills this with a token that lasts until the Secret is deleted.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "gshare.metadata" (list . "credential") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $role }}}
rules: {{- (.Files.Get "files/role.yaml" | fromYaml).rules | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $role }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace | quote }}}
{{- if not .Values.maintenance }}
{{- $this := list . "register" }}
{{- $local := .Values.localCluster }}
{{- $hasGateway := include "gshare.hasGateway" . }}
{{- $flags := dict
  "api-server" $local.apiServer
  "cluster-id" .Values.operator.clusterId
  "session-domain" (and $hasGateway $local.sessionDomain)
  "session-scheme" (include "gshare.sessionScheme" .)
  "ingress-class" ($local.ingressClass | default .Values.ingress.className)
  "ingress-namespace" $local.ingressNamespace
  "storage-class" $local.storageClass
  "node-selector" $local.nodeSelector
  "tls-secret" $local.tlsSecret
  "tls-issuer" $local.tlsIssuer
  "hami-monitor-url" .Values.operator.hamiMonitorUrl
  "prometheus-url" .Values.operator.prometheusUrl
  "gateway-secret" (printf "%s/%s-gateway" $namespace $name)
  "operator-secret" (.Values.operator.enabled | ternary (printf "%s/%s-operator" $namespace $name) "")
  "agent-secret" (or .Values.agent.enabled .Values.devicePlugin.enabled | ternary (printf "%s/%s-agent" $namespace $name) "")
}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-register-{{ include "gshare.jobSuffix" . }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "gshare.selector" $this | nindent 4 }}
spec:
  backoffLimit: 300 # About a day, for HAMi or an ingress controller that is installed after gShare.
  template:
    metadata: {{- include "gshare.djangoPodMetadata" $this | nindent 6 }}
    spec:
      restartPolicy: OnFailure
      {{- include "gshare.djangoPod" . | nindent 6 }}
        - name: credential
          secret: {secretName: {{ $name }}-credential, defaultMode: 0440}
      {{- include "gshare.awaitMigrations" (list . (list "settingsFrom") .Values.jobs.resources) | nindent 6 }}
      containers:
        - name: register
          args:
            - register_local_cluster
            - {{ $local.name | quote }}
            - /etc/gshare/credential
            {{- range $flag, $value := $flags }}
            {{- if $value }}
            - {{ printf "--%s=%s" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- if not $hasGateway }}
            - --no-gateway
            {{- end }}
            {{- range $local.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- include "gshare.djangoContainer" (list . (list "settingsFrom") .Values.jobs.resources) | nindent 10 }}
            - {name: credential, mountPath: /etc/gshare/credential, readOnly: true}
{{- end }}
{{- end }}
