# gShare's gateway. docs/operate/node-programs.md says how to install it, and how to make the Secret that it reads.
apiVersion: v1
kind: Namespace
metadata:
  name: gshare-gateway
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Service
metadata:
  name: gshare-gateway
  namespace: gshare-gateway
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: gshare-gateway
  ports: [{name: http, port: 8080, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gshare-gateway
  namespace: gshare-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: gshare-gateway
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gshare-gateway
  namespace: gshare-gateway
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gshare-gateway
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gshare-gateway
  namespace: gshare-gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: gshare-gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gshare-gateway
        gshare.io/gateway: "true" # What sessions' network policies admit.
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gshare-gateway
      containers:
        - name: gateway
          image: GSHARE_IMAGE
          args: [gateway]
          envFrom:
            # GSHARE_URL, GSHARE_CLUSTER_ID and GSHARE_GATEWAY_TOKEN
            - secretRef: {name: gshare-gateway}
          ports: [{name: http, containerPort: 8080}]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /.gshare/alive, port: http, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /.gshare/alive, port: http, scheme: HTTP}
            timeoutSeconds: 10
            failureThreshold: 6
          # Ready once it has heard from gShare, and from then on, so that those who are in stay in during an outage.
          readinessProbe:
            httpGet: {path: /.gshare/ready, port: http, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # The ingress controller goes on sending requests until it hears that the pod is leaving.
            preStop: {exec: {command: [sleep, "8"]}}
