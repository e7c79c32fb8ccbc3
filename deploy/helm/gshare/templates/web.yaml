{{- if .Values.controlPlane.enabled }}
{{- range $component, $values := dict "web" .Values.api "tenant-metrics" .Values.tenantMetrics }}
{{- $this := list $ $component }}
{{- $secrets := eq $component "web" | ternary (list "settingsFrom" "metrics-token") list }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $.Values.maintenance | ternary 0 $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "gshare.djangoPodMetadata" $this | nindent 6 }}
    spec:
      {{- include "gshare.djangoPod" $ | nindent 6 }}
      {{- include "gshare.spread" $this | nindent 6 }}
      {{- include "gshare.awaitMigrations" (list $ $secrets $values.resources) | nindent 6 }}
      containers:
        - name: {{ $component }}
          args: [web, --host, 0.0.0.0, --port, "8000"{{ if ne $component "web" }}, --only-tenant-metrics{{ end }}]
          {{- include "gshare.djangoContainer" (list $ $secrets $values.resources) | nindent 10 }}
          ports: [{name: http, containerPort: 8000}]
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          # Patient, because a store that restarts fails every replica at once.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # The ingress controller goes on sending requests until it hears that the pod is leaving.
            preStop: {exec: {command: [sleep, "8"]}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}{{ if ne $component "web" }}-{{ $component }}{{ end }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "gshare.selector" $this | nindent 4 }}
spec:
  selector: {{- include "gshare.selector" $this | nindent 4 }}
  ports: [{name: http, port: 8000, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
