{{- if .Values.operator.enabled }}
{{- $this := list . "operator" }}
{{- $role := printf "%s-operator" (include "gshare.clusterWideName" .) }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" (printf "%s-operator" .Release.Name) "namespace" .Release.Namespace) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $role }}}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $role }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects: {{ toJson $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $role }}, namespace: kube-node-lease}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $role }}, namespace: kube-node-lease}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects: {{ toJson $subjects }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gshare.selector" $this | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-operator
      terminationGracePeriodSeconds: 5
      {{- include "gshare.pod" (list . 10001) | nindent 6 }}
      {{- include "gshare.placement" .Values.controlPlane | nindent 6 }}
      containers:
        - name: operator
          args: [operator]
          env: {{- include "gshare.programEnv" $this | nindent 12 }}
          {{- include "gshare.container" (list . .Values.operator.resources) | nindent 10 }}
          {{- include "gshare.aliveProbes" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
{{- end }}
