{{- /* What the schema cannot say in words that help. */ -}}
{{- if gt (len .Release.Name) 35 }}
{{- fail "The release's name may have at most 35 characters." }}
{{- end }}
{{- if .Values.controlPlane.enabled }}
{{- range $store := list "postgresql" "redis" }}
{{- $values := get $.Values $store }}
{{- if eq $values.enabled (not (empty $values.urlSecret.name)) }}
{{- fail (printf "Either leave %s.enabled on, or turn it off and set %s.urlSecret.name." $store $store) }}
{{- end }}
{{- end }}
{{- end }}
{{- $local := .Values.localCluster }}
{{- $hasGateway := include "gshare.hasGateway" . }}
{{- if and $hasGateway (eq $local.sessionDomain .Values.sessions.domain) }}
{{- fail "sessions.domain leads to web and localCluster.sessionDomain to the gateway, so they must differ." }}
{{- end }}
{{- if include "gshare.registersItself" . }}
{{- if not (or $hasGateway .Values.sessions.domain (get .Values.settings "GSHARE_SESSION_DOMAIN")) }}
{{- fail "Set localCluster.sessionDomain, as in *.sessions.example.org. Without a gateway, set sessions.domain." }}
{{- end }}
{{- if and $hasGateway (not (or (hasPrefix "*." $local.sessionDomain) (has "--allow-shared-origin" $local.extraArgs))) }}
{{- fail "localCluster.sessionDomain must begin with *. unless localCluster.extraArgs has --allow-shared-origin." }}
{{- end }}
{{- range $local.extraArgs }}
{{- if regexMatch "^--gate(-url)?(=|$)" . }}
{{- fail (printf "Remove %s from localCluster.extraArgs. The gateway now guards every session." .) }}
{{- end }}
{{- end }}
{{- else if and $hasGateway (eq (include "gshare.gatewayTlsSecret" .) "gshare-sessions-tls") }}
{{- fail "Without bootstrapLocalCluster, localCluster.tlsSecret must be in the release's namespace." }}
{{- else if or .Values.operator.hamiMonitorUrl .Values.operator.prometheusUrl }}
{{- fail "operator.hamiMonitorUrl and operator.prometheusUrl need bootstrapLocalCluster. For another cluster, use `gshare cluster edit`." }}
{{- end }}
