apiVersion: v1
kind: ServiceAccount
metadata:
  name: prometheus
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gshare-prometheus
rules:
  # Roles would do for pods, but most of the namespaces that it searches do not exist in any one cluster.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gshare-prometheus
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gshare-prometheus}
subjects:
  - {kind: ServiceAccount, name: prometheus}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: prometheus
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: prometheus
  labels: {app: prometheus}
spec:
  # Through a cluster IP, kube-proxy may give a tenant's connection its node's address, which a policy might admit.
  clusterIP: None
  selector: {app.kubernetes.io/name: prometheus}
  ports:
    - {name: web, port: 9090, targetPort: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prometheus
spec:
  replicas: 1
  strategy: {type: Recreate}  # Two cannot share the volume.
  selector:
    matchLabels: {app.kubernetes.io/name: prometheus}
  template:
    metadata:
      labels: {app.kubernetes.io/name: prometheus}
    spec:
      serviceAccountName: prometheus
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prometheus
          image: quay.io/prometheus/prometheus:v3.13.2
          # No remote-write receiver, admin API or lifecycle API: whoever reaches it can only read.
          args:
            - --config.file=/etc/prometheus/prometheus.yml
            - --storage.tsdb.path=/prometheus
            - --storage.tsdb.retention.time=30d
            - --storage.tsdb.retention.size=80GB  # On a full volume it would stop recording.
            - --query.max-concurrency=40  # Each team may run five at once.
          ports:
            - {name: web, containerPort: 9090}
          # No liveness probe, which could kill it again and again while it replays a long log.
          readinessProbe:
            httpGet: {path: /-/ready, port: web}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/prometheus, readOnly: true}
            - {name: gshare, mountPath: /etc/gshare, readOnly: true}
            - {name: data, mountPath: /prometheus}
      volumes:
        - name: config
          configMap:
            name: prometheus
            items:
              - {key: prometheus.yml, path: prometheus.yml}
              - {key: rules.yaml, path: rules/rules.yaml}
        - name: gshare
          secret: {secretName: gshare-metrics, optional: true}
        - name: data
          persistentVolumeClaim: {claimName: prometheus}
