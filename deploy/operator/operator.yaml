# gShare's operator. docs/operate/node-programs.md says how to install it, and how to make the Secret that it reads.
apiVersion: v1
kind: Namespace
metadata:
  name: gshare-operator
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gshare-operator
  namespace: gshare-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gshare-operator
rules:
  # Everyone's pods, because what they take of a node is not free for sessions.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # Its UID tells gShare which cluster this is.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gshare-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gshare-operator}
subjects:
  - {kind: ServiceAccount, name: gshare-operator, namespace: gshare-operator}
---
# The nodes' heartbeats.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gshare-operator
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gshare-operator
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gshare-operator}
subjects:
  - {kind: ServiceAccount, name: gshare-operator, namespace: gshare-operator}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gshare-operator
  namespace: gshare-operator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: gshare-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gshare-operator
    spec:
      serviceAccountName: gshare-operator
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: GSHARE_IMAGE
          args: [operator]
          envFrom:
            # GSHARE_URL, GSHARE_CLUSTER_ID and GSHARE_OPERATOR_TOKEN
            - secretRef: {name: gshare-operator}
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {memory: 1Gi} # A report holds every pod of the cluster at once.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          startupProbe:
            exec:
              command: [sh, -c, 'test -n "$(find /tmp/gshare-alive -mmin -2)"']
            periodSeconds: 3
            timeoutSeconds: 5
            failureThreshold: 100
          livenessProbe:
            exec:
              command: [sh, -c, 'test -n "$(find /tmp/gshare-alive -mmin -2)"']
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
