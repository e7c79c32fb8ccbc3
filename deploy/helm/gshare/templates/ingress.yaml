{{- if and .Values.controlPlane.enabled .Values.ingress.enabled }}
{{- $host := (urlParse .Values.publicUrl).hostname }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "gshare.metadata" (list . "console") | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls: [{hosts: [{{ $host | quote }}], secretName: {{ . | quote }}}]
  {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /prometheus/
            pathType: Prefix
            backend: {service: {name: {{ .Release.Name }}-tenant-metrics, port: {name: http}}}
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ .Release.Name }}, port: {name: http}}}
{{- if ne $host (splitList ":" .Values.sessions.domain | first) }}
{{- /* Files pass through /s at the console's address, with no limit on uploads. The certificate is the console's. */}}
{{- $annotations := omit .Values.ingress.annotations "cert-manager.io/cluster-issuer" "cert-manager.io/issuer" }}
---
{{ include "gshare.sessionsIngress" (dict
  "root" . "component" "files" "domain" $host "service" .Release.Name
  "className" .Values.ingress.className "annotations" $annotations "tlsSecret" .Values.ingress.tlsSecret
) }}
{{- end }}
{{- with .Values.sessions.domain }}
---
{{ include "gshare.sessionsIngress" (dict
  "root" $ "component" "sessions" "domain" . "service" $.Release.Name
  "className" $.Values.ingress.className "annotations" $.Values.sessions.annotations "tlsSecret" $.Values.sessions.tlsSecret
) }}
{{- end }}
{{- end }}
