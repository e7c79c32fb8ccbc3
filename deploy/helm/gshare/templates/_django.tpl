{{/* The parts of a pod that loads Django. */}}

{{- define "gshare.settings" -}}
{{- $sessions := .Values.sessions -}}
{{- $name := .Release.Name -}}
{{- $hosts := list (include "gshare.serviceHost" .) -}}
{{- $hosts = append $hosts (printf "%s-tenant-metrics.%s.svc" $name .Release.Namespace) -}}
{{- range $hosts }}{{ $hosts = append $hosts (printf "%s.cluster.local" .) }}{{ end -}}
{{- $settings := dict
  "GSHARE_PUBLIC_URL" .Values.publicUrl
  "GSHARE_DATA_DIR" "/tmp/gshare"
  "GSHARE_NAMESPACE" .Release.Namespace
  "GSHARE_IMAGE" (include "gshare.image" .)
  "GSHARE_LOG_FORMAT" .Values.logFormat
  "GSHARE_BOOTSTRAP_ADMIN_EMAIL" .Values.adminEmail
  "GSHARE_NODE_STALE_SECONDS" (toJson .Values.api.nodeStaleSec)
  "GSHARE_TRUSTED_PROXIES" (toJson .Values.api.trustedProxies)
  "GSHARE_DEFAULT_IMAGE" $sessions.image
  "GSHARE_SESSION_DOMAIN" ($sessions.domain | default "")
  "GSHARE_SESSION_EGRESS" $sessions.egress
  "GSHARE_SESSION_ALLOWED_RANGES" (join "," $sessions.allowedRanges)
  "GSHARE_SESSION_BLOCKED_RANGES" (join "," $sessions.blockedRanges)
  "GSHARE_SESSION_HTTP_PROXY" $sessions.httpProxy
  "GSHARE_SESSION_NO_PROXY" $sessions.noProxy
  "GSHARE_SESSION_CA_BUNDLE" (empty $sessions.caBundle.configMap | ternary "" "/etc/gshare/sessions/ca.crt")
-}}
{{- range $key, $value := .Values.settings -}}
  {{/* toString would write a million as 1e+06. */}}
  {{- $_ := set $settings $key (kindIs "string" $value | ternary $value (toJson $value)) -}}
{{- end -}}
{{- $_ := set $settings "GSHARE_ALLOWED_HOSTS" (append $hosts (get $settings "GSHARE_ALLOWED_HOSTS") | compact | join ",") -}}
{{ toYaml $settings }}
{{- end }}

{{/* Takes (list $ "component"). */}}
{{- define "gshare.djangoPodMetadata" -}}
labels:
  {{- include "gshare.selector" . | nindent 2 }}
  gshare.io/uses-stores: "true"
annotations:
  gshare.io/settings: {{ include "gshare.settings" (first .) | sha256sum | quote }}
{{- end }}

{{/* Ends in the list of volumes, so that more can follow. */}}
{{- define "gshare.djangoPod" -}}
automountServiceAccountToken: false
{{ include "gshare.pod" (list . 10001) }}
{{ include "gshare.placement" .Values.controlPlane }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- with .Values.sessions.caBundle }}
  {{- if .configMap }}
  - name: session-ca
    configMap:
      name: {{ .configMap | quote }}
      items: [{key: {{ .key | quote }}, path: ca.crt}]
  {{- end }}
  {{- end }}
{{- end }}

{{/*
Takes (list $ secrets resources). Each container has the key and the stores, and of "admin-password", "metrics-token"
and "settingsFrom" only what it lists. Ends in the list of mounts, so that more can follow.
*/}}
{{- define "gshare.djangoContainer" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $needs := index . 1 -}}
{{- $secret := include "gshare.secretName" $root -}}
{{ include "gshare.container" . }}
envFrom:
  - configMapRef: {name: {{ $root.Release.Name }}-settings}
  {{- if has "settingsFrom" $needs }}
  {{- range $values.settingsFrom }}
  - secretRef: {name: {{ . | quote }}}
  {{- end }}
  {{- end }}
env:
  - name: GSHARE_SECRET_KEY
    valueFrom: {secretKeyRef: {name: {{ $secret }}, key: secret-key}}
  {{- if has "admin-password" $needs }}
  - name: GSHARE_BOOTSTRAP_ADMIN_PASSWORD
    valueFrom: {secretKeyRef: {name: {{ $secret }}, key: admin-password}}
  {{- end }}
  {{- if has "metrics-token" $needs }}
  - name: GSHARE_METRICS_TOKEN
    valueFrom: {secretKeyRef: {name: {{ $secret }}, key: metrics-token}}
  {{- end }}
  {{- if not (has "settingsFrom" $needs) }}
  {{- /* It signs nobody in, and would not start with a provider whose secret it lacks. */}}
  {{- range list "OIDC_ISSUER" "OIDC_CLIENT_ID" "OIDC_CLIENT_SECRET" "SSO_ONLY" }}
  - {name: GSHARE_{{ . }}, value: ""}
  {{- end }}
  {{- end }}
  {{- if $values.postgresql.enabled }}
  - name: PGPASSWORD
    valueFrom: {secretKeyRef: {name: {{ $secret }}, key: postgresql-password}}
  - name: DATABASE_URL
    value: postgresql://gshare@{{ $root.Release.Name }}-postgresql.{{ $root.Release.Namespace }}.svc/gshare
  {{- else }}
  - name: DATABASE_URL
    valueFrom: {secretKeyRef: {{ toJson $values.postgresql.urlSecret }}}
  {{- end }}
  {{- if $values.redis.enabled }}
  - name: REDIS_PASSWORD
    valueFrom: {secretKeyRef: {name: {{ $secret }}, key: redis-password}}
  - name: REDIS_URL
    value: redis://:$(REDIS_PASSWORD)@{{ $root.Release.Name }}-redis.{{ $root.Release.Namespace }}.svc:6379/0
  {{- else }}
  - name: REDIS_URL
    valueFrom: {secretKeyRef: {{ toJson $values.redis.urlSecret }}}
  {{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if $values.sessions.caBundle.configMap }}
  - {name: session-ca, mountPath: /etc/gshare/sessions, readOnly: true}
  {{- end }}
{{- end }}

{{/* Holds new code back until the database is ready for it. Takes (list $ secrets resources). */}}
{{- define "gshare.awaitMigrations" -}}
initContainers:
  - name: await-migrations
    args: [await_database, --migrated]
    {{- include "gshare.djangoContainer" . | nindent 4 }}
{{- end }}

{{/* Takes (list $ "component"). */}}
{{- define "gshare.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "gshare.selector" . | nindent 8 }}
{{- end }}
