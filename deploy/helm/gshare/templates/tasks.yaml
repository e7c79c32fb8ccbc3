{{- if .Values.controlPlane.enabled }}
{{- range $component, $values := dict "worker" .Values.worker "beat" .Values.beat }}
{{- $this := list $ $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $.Values.maintenance | ternary 0 ($values.replicas | default 1) }}
  # Beat too: two for a moment do no harm, while none would stop every sweep for as long as a migration takes.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "gshare.djangoPodMetadata" $this | nindent 6 }}
    spec:
      terminationGracePeriodSeconds: 60
      {{- include "gshare.djangoPod" $ | nindent 6 }}
      {{- include "gshare.spread" $this | nindent 6 }}
      {{- include "gshare.awaitMigrations" (list $ (list "settingsFrom") $values.resources) | nindent 6 }}
      containers:
        - name: {{ $component }}
          args: [{{ $component }}{{ with $values.concurrency }}, --concurrency, "{{ . }}"{{ end }}]
          {{- include "gshare.djangoContainer" (list $ (list "settingsFrom") $values.resources) | nindent 10 }}
          {{- include "gshare.aliveProbes" . | nindent 10 }}
{{- end }}
{{- end }}
