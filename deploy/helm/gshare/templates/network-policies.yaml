{{- if .Values.networkPolicy.enabled }}
# Nothing may connect to the release's pods, except as the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gshare.metadata" (list . "closed") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gshare
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  policyTypes: [Ingress]
{{- if .Values.controlPlane.enabled }}
{{- range $component := list "web" "tenant-metrics" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gshare.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "gshare.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}]
      from:
        {{- if eq $component "web" }}
        # Not from sessions, which could pass for a proxy and so get round the limits on signing in.
        - namespaceSelector:
            matchExpressions: [{key: gshare.io/group, operator: DoesNotExist}]
        {{- else }}
        - namespaceSelector: {} # A team's Grafana may run in the team's own namespace.
        {{- end }}
        {{- range $.Values.networkPolicy.consoleFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- range $store, $port := dict "postgresql" 5432 "redis" 6379 }}
{{- if (get $.Values $store).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gshare.metadata" (list $ $store) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "gshare.selector" (list $ $store) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ $port }}}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/instance: {{ $.Release.Name | quote }}
              gshare.io/uses-stores: "true"
{{- end }}
{{- end }}
{{- end }}
{{- end }}
