# A team's own Prometheus, in two replicas, and the MetricAccess that fills it:
#   kubectl apply -n YOUR-NAMESPACE -f tenant-prometheus.yaml
apiVersion: gshare.io/v1alpha1
kind: MetricAccess
metadata:
  name: team-prometheus
spec:
  # With no `metrics`, this is the default GPU set. Otherwise, mix three styles:
  # metrics:
  #   - tenant:gpu_power:watts
  #   - container_(cpu|memory)_.*
  #   - 'http_requests_total{code=~"5.."}'
  remoteWrite:
    interval: 30s
    prometheus:
      serviceName: team-prometheus
      statefulSetName: team-prometheus
      replicas: 2
---
# It scrapes nothing, so it gets neither a token nor a role.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: team-prometheus
automountServiceAccountToken: false
---
# For people: lets them `kubectl port-forward pod/team-prometheus-0 9090`, and see how delivery is going.
#   kubectl create rolebinding NAME -n YOUR-NAMESPACE --role=team-prometheus-reader --group=YOUR-TEAM
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: team-prometheus-reader
rules:
  - {apiGroups: [""], resources: [pods], resourceNames: [team-prometheus-0, team-prometheus-1], verbs: [get]}
  - apiGroups: [""]
    resources: [pods/portforward]
    resourceNames: [team-prometheus-0, team-prometheus-1]
    verbs: [get, create]
  - {apiGroups: [gshare.io], resources: [metricaccesses], verbs: [get, list, watch]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: team-prometheus
data:
  prometheus.yml: |
    global:
      evaluation_interval: 30s
      # Samples arrive up to a minute late. With Prometheus 2.53 or newer, have rules wait for them:
      # rule_query_offset: 1m
    storage:
      tsdb:
        out_of_order_time_window: 6h # Or a backfill is refused once a rule has written newer samples.
    rule_files: [/etc/prometheus/*.rules.yml]
---
apiVersion: v1
kind: Service
metadata:
  name: team-prometheus
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: team-prometheus}
  ports:
    - {name: web, port: 9090, targetPort: web}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: team-prometheus
spec:
  serviceName: team-prometheus
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: team-prometheus}
  template:
    metadata:
      labels: {app.kubernetes.io/name: team-prometheus}
    spec:
      serviceAccountName: team-prometheus
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prometheus
          image: quay.io/prometheus/prometheus:v3.5.0
          args:
            - --config.file=/etc/prometheus/prometheus.yml
            - --storage.tsdb.path=/prometheus
            - --storage.tsdb.retention.time=15d
            - --web.enable-remote-write-receiver
          ports:
            - {name: web, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /-/ready, port: web}
            periodSeconds: 2
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/prometheus}
            - {name: data, mountPath: /prometheus}
      volumes:
        - {name: config, configMap: {name: team-prometheus}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 5Gi}}
---
# Prometheus has no login, so this is all that keeps other tenants from reading it and writing to it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: team-prometheus
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: team-prometheus}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 9090}]
      from:
        - podSelector: {}  # The team's own pods, such as its Grafana.
        # gShare, if it runs in this cluster; or else the API server's proxy, where konnectivity agents carry it.
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: [gshare, kube-system]}
        # The API server's proxy, where it connects by itself. No selector can name it, so replace this with the
        # control plane's addresses (`kubectl get endpointslice kubernetes -n default`), and never with a range
        # that holds pods. On Calico or Flannel, add the tunnel addresses of the control plane's nodes.
        - ipBlock: {cidr: 192.0.2.1/32}
