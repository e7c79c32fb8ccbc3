{{- if and .Values.controlPlane.enabled .Values.maintenance }}
{{- $this := list . "maintenance" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  template:
    metadata: {{- include "gshare.djangoPodMetadata" $this | nindent 6 }}
    spec:
      terminationGracePeriodSeconds: 1
      {{- include "gshare.djangoPod" . | nindent 6 }}
      initContainers:
        - name: await-database
          args: [await_database]
          {{- include "gshare.djangoContainer" (list . (list "settingsFrom" "admin-password") .Values.jobs.resources) | nindent 10 }}
      containers:
        - name: maintenance
          command: [sleep, infinity]
          {{- include "gshare.djangoContainer" (list . (list "settingsFrom" "admin-password") .Values.jobs.resources) | nindent 10 }}
{{- end }}
