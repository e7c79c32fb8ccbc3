{{/* Those that are about one component take (list $ "component"). */}}

{{- define "gshare.selector" -}}
app.kubernetes.io/name: gshare
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "gshare.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "gshare.selector" . | nindent 2 }}
{{- end }}

{{/* For what lies outside the namespace, where releases of one name would meet. */}}
{{- define "gshare.clusterWideName" -}}
{{ .Release.Name }}{{ if ne .Release.Name .Release.Namespace }}-{{ .Release.Namespace }}{{ end }}
{{- end }}

{{- define "gshare.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{- define "gshare.secretName" -}}
{{ .Values.existingSecret | default (printf "%s-secrets" .Release.Name) }}
{{- end }}

{{- define "gshare.serviceHost" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* gShare's address, for this cluster's programs. */}}
{{- define "gshare.innerUrl" -}}
{{ if .Values.controlPlane.enabled }}http://{{ include "gshare.serviceHost" . }}:8000{{ else }}{{ .Values.publicUrl }}{{ end }}
{{- end }}

{{- define "gshare.registersItself" -}}
{{ if and .Values.controlPlane.enabled .Values.bootstrapLocalCluster }}true{{ end }}
{{- end }}

{{/* A Job cannot be changed, so each revision has its own. The hash is for tools whose revision is always 1. */}}
{{- define "gshare.jobSuffix" -}}
{{ .Release.Revision }}-{{ printf "%s%s" .Chart.Version (toJson .Values) | sha256sum | trunc 5 }}
{{- end }}

{{/* What every pod has. Takes (list $ uid). */}}
{{- define "gshare.pod" -}}
{{- $uid := int (last .) -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: {{ ne $uid 0 }}
  runAsUser: {{ $uid }}
  runAsGroup: {{ $uid }}
  {{- if $uid }}
  fsGroup: {{ $uid }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a section of the values that has a nodeSelector and tolerations. */}}
{{- define "gshare.placement" -}}
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .nodeSelector | toJson }}
tolerations: {{ toJson .tolerations }}
{{- end }}

{{- define "gshare.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A container of gShare's image. Takes (list $ resources). */}}
{{- define "gshare.container" -}}
image: {{ include "gshare.image" (first .) | quote }}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
resources: {{ toJson (last .) }}
{{ include "gshare.confined" . }}
{{- end }}

{{/* For a process that serves no port. It touches this file for as long as its work moves. */}}
{{- define "gshare.aliveProbes" -}}
startupProbe:
  exec:
    command: [sh, -c, 'test -n "$(find /tmp/gshare-alive -mmin -2)"']
  periodSeconds: 3
  timeoutSeconds: 5
  failureThreshold: 100
livenessProbe:
  exec:
    command: [sh, -c, 'test -n "$(find /tmp/gshare-alive -mmin -2)"']
  periodSeconds: 30
  timeoutSeconds: 10
{{- end }}

{{/* How the cluster's programs find gShare. Takes (list $ "operator", "agent" or "gateway"). */}}
{{- define "gshare.programEnv" -}}
{{- $root := first . -}}
{{- $secret := printf "%s-%s" $root.Release.Name (last .) -}}
{{- $token := printf "GSHARE_%s_TOKEN" (upper (last .)) -}}
- {name: GSHARE_URL, value: {{ include "gshare.innerUrl" $root | quote }}}
- name: GSHARE_CLUSTER_ID
  {{- if include "gshare.registersItself" $root }}
  valueFrom: {secretKeyRef: {name: {{ $secret }}, key: GSHARE_CLUSTER_ID}}
  {{- else }}
  value: {{ required "Without bootstrapLocalCluster, set operator.clusterId to this cluster's id, or turn off operator.enabled and devicePlugin.enabled." $root.Values.operator.clusterId }}
  {{- end }}
- name: {{ $token }}
  valueFrom: {secretKeyRef: {name: {{ $secret }}, key: {{ $token }}}}
{{- end }}
