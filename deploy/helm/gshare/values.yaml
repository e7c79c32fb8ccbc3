# docs/operate/install.md explains these. values.schema.json refuses any other.

# gShare's own image, built from deploy/images/gshare/Dockerfile. Required.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets in this namespace.

# The console's address, such as https://gshare.example.org. Required.
publicUrl: ""

# With false, only the gateway, operator, agent and device plugin are installed, for a gShare that runs elsewhere.
controlPlane:
  enabled: true
  nodeSelector: {}
  tolerations: []

# Stops web, worker and beat, and runs one idle pod in which to restore a backup.
maintenance: false

adminEmail: admin@example.org
logFormat: json
# Any other setting of docs/reference/settings.md, as in GSHARE_TIME_ZONE: Europe/Berlin.
settings: {}
# Names of Secrets whose keys are settings, such as GSHARE_EMAIL_URL. The pods for teams' metrics do not get them.
settingsFrom: []
# A Secret of your own in place of the generated one, with the keys secret-key, admin-password, metrics-token,
# postgresql-password and redis-password. The last must be safe in a URL.
existingSecret: ""

# The web processes.
api:
  replicas: 2
  nodeStaleSec: 90
  trustedProxies: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

worker:
  replicas: 2
  concurrency: 4
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}

beat:
  resources:
    requests: {cpu: 20m, memory: 192Mi}
    limits: {memory: 512Mi}

# Serves /prometheus/, so that teams' queries cannot slow the console.
tenantMetrics:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}

# Migrations, registration and maintenance.
jobs:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

# For the console, at publicUrl's host.
ingress:
  enabled: true
  className: ""
  annotations: {}
  tlsSecret: ""

postgresql:
  enabled: true
  image: postgres:17-bookworm
  uid: 999 # A user that the image knows.
  storageClass: ""
  size: 20Gi
  maxConnections: 300
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}
  # With enabled: false, the Secret that holds your own server's postgresql:// URL.
  urlSecret: {name: "", key: url}

redis:
  enabled: true
  image: redis:7-bookworm
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  # With enabled: false, the Secret that holds your own server's redis:// URL.
  urlSecret: {name: "", key: url}

sessions:
  image: "" # For a new catalogue.
  # Where web serves the sessions of clusters that have no gateway, as in *.gpu.example.org. It gets an Ingress.
  domain: ""
  tlsSecret: "" # For that domain, in this namespace.
  annotations: {} # For that Ingress.
  egress: internet
  allowedRanges: []
  blockedRanges: []
  httpProxy: ""
  noProxy: ""
  caBundle: {configMap: "", key: ca.crt}

# Around the chart's own pods.
networkPolicy:
  enabled: true
  # Further peers that may reach the console, such as the ipBlock of an ingress controller on the host's network.
  consoleFrom: []

# Registers the cluster that the chart is installed in.
bootstrapLocalCluster: true
# Its settings, as in docs/operate/clusters.md. Each upgrade applies those that are not empty.
localCluster:
  name: local # Only at first.
  apiServer: https://kubernetes.default.svc
  sessionDomain: "" # As in *.sessions.example.org. It leads to the gateway below.
  sessionScheme: "" # Empty is publicUrl's.
  ingressClass: "" # Empty is ingress.className.
  ingressNamespace: ""
  storageClass: ""
  nodeSelector: ""
  tlsSecret: ""
  tlsIssuer: ""
  extraArgs: [] # Further flags of register_cluster.

# The way into this cluster's sessions, at localCluster.sessionDomain. Without it, web serves them at sessions.domain.
gateway:
  enabled: true
  replicas: 2
  # ingress, load-balancer, the namespace/name of a Gateway for an HTTPRoute, or none for a route of your own.
  entrance: ingress
  annotations: {} # For the Ingress, or the load balancer's Service.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

operator:
  enabled: true
  # With bootstrapLocalCluster, empty has one minted. Without, it is the id under which this cluster is registered.
  clusterId: ""
  hamiMonitorUrl: ""
  prometheusUrl: ""
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi} # A report holds every pod of the cluster at once.

# Without it, nothing sees a card fall off the bus. The namespace must allow privileged pods.
agent:
  enabled: true
  runtimeClassName: nvidia # Left out in a cluster that has no class of this name.
  nodeSelector: {} # Empty is gpu=on with a runtime class, and every node without one.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  resources:
    requests: {cpu: 20m, memory: 80Mi}
    limits: {memory: 256Mi}

devicePlugin:
  enabled: false
  kubeletDir: /var/lib/kubelet
  # As in docs/operate/node-programs.md.
  resourceList:
    - resourceName: nic
      resourcePrefix: amd.com
      enableExporterHealthCheck: true
      selectors: {vendors: ["1dd8"], devices: ["1002"], drivers: [ionic], isRdma: true}
    - resourceName: vnic
      resourcePrefix: amd.com
      enableExporterHealthCheck: true
      selectors: {vendors: ["1dd8"], devices: ["1003"], drivers: [ionic], isRdma: true}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
