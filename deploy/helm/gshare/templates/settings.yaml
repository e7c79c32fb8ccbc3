{{- if .Values.controlPlane.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gshare.metadata" (list . "settings") | nindent 2 }}
data: {{- include "gshare.settings" . | nindent 2 }}
{{- if not .Values.existingSecret }}
{{- $name := include "gshare.secretName" . }}
{{- $found := lookup "v1" "Secret" .Release.Namespace $name }}
{{- $kept := $found.data | default dict }}
{{- $claim := printf "data-%s-postgresql-0" .Release.Name }}
{{- if and .Values.postgresql.enabled (not $kept) (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim) }}
{{- fail (printf "The claim %s holds a database that new secrets would not open. Put the Secret %s back, or delete the claim." $claim $name) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "gshare.metadata" (list . "secrets") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep # The database outlives the release, and is of no use without these.
{{- /* The mark can never be taken off, so adding it to a Secret that lacks it would rule out a rollback. */}}
{{- if or (not $kept) $found.immutable }}
immutable: true # Rendering without a cluster makes new ones, which must never replace those in use.
{{- end }}
data:
  {{- range list "secret-key" "admin-password" "metrics-token" "postgresql-password" "redis-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum (eq . "secret-key" | ternary 64 32) | b64enc) | quote }}
  {{- end }}
{{- end }}
{{- end }}
