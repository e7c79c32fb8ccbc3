{{- if and .Values.controlPlane.enabled (not .Values.maintenance) }}
{{- $this := list . "migrate" }}
# Not a hook: one before the install would find no database, and one after it would wait for pods that wait for it.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate-{{ include "gshare.jobSuffix" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gshare.selector" $this | nindent 4 }}
spec:
  backoffLimit: 6
  template:
    metadata: {{- include "gshare.djangoPodMetadata" $this | nindent 6 }}
    spec:
      restartPolicy: Never
      {{- include "gshare.djangoPod" . | nindent 6 }}
      initContainers:
        - name: await-database
          args: [await_database]
          {{- include "gshare.djangoContainer" (list . (list "settingsFrom" "admin-password") .Values.jobs.resources) | nindent 10 }}
      containers:
        - name: migrate
          args: [bootstrap]
          {{- include "gshare.djangoContainer" (list . (list "settingsFrom" "admin-password") .Values.jobs.resources) | nindent 10 }}
{{- end }}
