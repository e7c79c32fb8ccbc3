{{- if .Values.devicePlugin.enabled }}
{{- $this := list . "device-plugin" }}
{{- $values := .Values.devicePlugin }}
{{- $config := dict "resourceList" $values.resourceList | toPrettyJson }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
data:
  config.json: | {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gshare.selector" $this | nindent 8 }}
      annotations:
        gshare.io/settings: {{ sha256sum $config | quote }} # It reads the file only as it starts.
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 5
      {{- /* The kubelet's sockets are root's. It needs none of root's capabilities. */}}
      {{- include "gshare.pod" (list . 0) | nindent 6 }}
      {{- include "gshare.placement" $values | nindent 6 }}
      containers:
        - name: device-plugin
          args: [device-plugin]
          env:
            {{- include "gshare.programEnv" (list . "agent") | nindent 12 }}
            - name: GSHARE_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          {{- include "gshare.container" (list . $values.resources) | nindent 10 }}
          {{- include "gshare.aliveProbes" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/pcidp, readOnly: true}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: exporter, mountPath: /var/lib/amd-metrics-exporter, readOnly: true}
            - {name: state, mountPath: /var/lib/gshare-device-plugin}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          configMap: {name: {{ .Release.Name }}-device-plugin}
        - name: device-plugins
          hostPath: {path: {{ printf "%s/device-plugins" $values.kubeletDir | quote }}, type: Directory}
        - name: pod-resources
          hostPath: {path: {{ printf "%s/pod-resources" $values.kubeletDir | quote }}, type: Directory}
        - name: exporter
          hostPath: {path: /var/lib/amd-metrics-exporter, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/gshare-device-plugin, type: DirectoryOrCreate}
{{- end }}
