{{- if .Values.agent.enabled }}
{{- $this := list . "agent" }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 25%}
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gshare.selector" $this | nindent 8 }}
        hami.io/webhook: ignore # It could hide the cards from a pod that asks for none.
    spec:
      hostPID: true # The driver names a card's users by the node's process ids.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 5
      {{- with .Values.agent.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      {{- /* Neither the sessions' user nor the control plane's, whose processes it could otherwise read. */}}
      {{- include "gshare.pod" (list . 10002) | nindent 6 }}
      {{- include "gshare.placement" .Values.agent | nindent 6 }}
      containers:
        - name: agent
          args: [agent, --cgroup-root, /host/cgroup]
          env:
            {{- include "gshare.programEnv" $this | nindent 12 }}
            - name: GSHARE_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          {{- include "gshare.container" (list . .Values.agent.resources) | nindent 10 }}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
      volumes:
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
{{- end }}
