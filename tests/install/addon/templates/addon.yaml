apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-values}
data:
  values: {{ toJson .Values | quote }}
{{- with .Values.storageClass }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: {{ .name }}}
provisioner: kubelab.test/directory
{{- end }}
