{{- /* With no cluster to speak for, it would have nothing to do. */}}
{{- if and .Values.agent.enabled (or (include "gshare.registersItself" .) .Values.operator.clusterId) }}
{{- $this := list . "agent" }}
{{- $class := .Values.agent.runtimeClassName }}
{{- /* A cluster that has no such class has NVIDIA's runtime as its default. `helm template` sees no cluster. */}}
{{- if and (eq $class "nvidia") (lookup "v1" "Namespace" "" "kube-system") (not (lookup "node.k8s.io/v1" "RuntimeClass" "" $class)) }}
{{- $class = "" }}
{{- end }}
{{- /* Other nodes lack the class's handler. This is the label that HAMi's plugin waits for. */}}
{{- $nodes := .Values.agent.nodeSelector | default (empty $class | ternary dict (dict "gpu" "on")) }}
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
      {{- with $class }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      {{- /* Neither the sessions' user nor the control plane's, whose processes it could otherwise read. */}}
      {{- include "gshare.pod" (list . 10002) | nindent 6 }}
      {{- include "gshare.placement" (dict "nodeSelector" $nodes "tolerations" .Values.agent.tolerations) | nindent 6 }}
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
          {{- include "gshare.aliveProbes" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
{{- end }}
