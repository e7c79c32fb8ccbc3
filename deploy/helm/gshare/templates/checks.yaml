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
{{- if include "gshare.registersItself" . }}
{{- $local := .Values.localCluster }}
{{- if not $local.sessionDomain }}
{{- fail "Set localCluster.sessionDomain, as in *.sessions.example.org, or turn off bootstrapLocalCluster." }}
{{- end }}
{{- if not (or (hasPrefix "*." $local.sessionDomain) (has "--allow-shared-origin" $local.extraArgs)) }}
{{- fail "localCluster.sessionDomain must begin with *. unless localCluster.extraArgs has --allow-shared-origin." }}
{{- end }}
{{- else if or .Values.operator.hamiMonitorUrl .Values.operator.prometheusUrl }}
{{- fail "operator.hamiMonitorUrl and operator.prometheusUrl need bootstrapLocalCluster. For another cluster, use `gshare cluster edit`." }}
{{- end }}
