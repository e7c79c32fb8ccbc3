{{/* A cluster has a gateway of its own if it has a session domain, and an id that the gateway can give. */}}
{{- define "gshare.hasGateway" -}}
{{- if not .Values.gateway }}
{{- fail "This version has new values, which --reuse-values leaves out. Use -f with your file, or --reset-then-reuse-values." }}
{{- end }}
{{- $isKnown := or (include "gshare.registersItself" .) .Values.operator.clusterId }}
{{- if and .Values.gateway.enabled .Values.localCluster.sessionDomain $isKnown }}true{{ end }}
{{- end }}

{{- define "gshare.sessionScheme" -}}
{{ .Values.localCluster.sessionScheme | default (urlParse .Values.publicUrl).scheme }}
{{- end }}

{{/* The Secret in this namespace that has the session domain's certificate, if any. */}}
{{- define "gshare.gatewayTlsSecret" -}}
{{- $local := .Values.localCluster }}
{{- if ne (include "gshare.sessionScheme" .) "https" }}
{{- else if hasPrefix (printf "%s/" .Release.Namespace) $local.tlsSecret }}{{ base $local.tlsSecret }}
{{- else if $local.tlsSecret }}gshare-sessions-tls{{/* The copy that registration makes. */}}
{{- else if $local.tlsIssuer }}{{ .Release.Name }}-gateway-tls
{{- end }}
{{- end }}

{{/* As JSON. They may also be the value of a flag in extraArgs, and an allow-list there must not be lost. */}}
{{- define "gshare.gatewayAnnotations" -}}
{{- $annotations := deepCopy .Values.gateway.annotations }}
{{- $previous := "" }}
{{- range .Values.localCluster.extraArgs }}
{{- if or (eq $previous "--ingress-annotations") (hasPrefix "--ingress-annotations=" .) }}
{{- $annotations = merge $annotations (mustFromJson (trimPrefix "--ingress-annotations=" .)) }}
{{- end }}
{{- $previous = . }}
{{- end }}
{{- toJson $annotations }}
{{- end }}

{{/* An Ingress for a session domain. Takes a dict of root, component, domain, service, className, annotations and tlsSecret. */}}
{{- define "gshare.sessionsIngress" -}}
{{- $host := splitList ":" .domain | first }}
{{- $hosts := regexMatch "^[0-9.]+$" $host | ternary list (list $host) }}
{{- $isWildcard := hasPrefix "*." $host }}
{{- /* By default ingress-nginx closes a websocket after a quiet minute, and refuses uploads over 1 MB. */}}
{{- $annotations := dict
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "86400"
  "nginx.ingress.kubernetes.io/proxy-send-timeout" "86400"
  "nginx.ingress.kubernetes.io/proxy-body-size" "0"
  "nginx.ingress.kubernetes.io/proxy-request-buffering" "off"
}}
{{- if $isWildcard }}
{{- /* Traefik prefers the longer rule, so the wildcard would take over every other site under the same domain. */}}
{{- $_ := set $annotations "traefik.ingress.kubernetes.io/router.priority" "1" }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "gshare.metadata" (list .root .component) | nindent 2 }}
  annotations: {{ mergeOverwrite $annotations .annotations | toJson }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .tlsSecret }}
  tls: [{hosts: {{ toJson $hosts }}, secretName: {{ . | quote }}}]
  {{- end }}
  rules:
    - http:
        paths:
          - path: {{ $isWildcard | ternary "/" "/s" }}
            pathType: Prefix
            backend: {service: {name: {{ .service }}, port: {name: http}}}
      {{- range $hosts }}
      host: {{ . | quote }}
      {{- end }}
{{- end }}
