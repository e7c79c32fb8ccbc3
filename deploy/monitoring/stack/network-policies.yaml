# Prometheus and the exporters have no login, and each tells of every tenant's pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gshare-monitoring
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: gshare-monitoring}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}  # This namespace: Prometheus, and a Grafana if there is one.
---
# The API server itself is admitted by api-server-policy.tmpl, since no selector can name it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: prometheus-from-gshare
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: prometheus}
  policyTypes: [Ingress]
  ingress:
    - ports: [{protocol: TCP, port: 9090}]
      from:
        # gShare, if it runs in this cluster; and konnectivity's agents, where they carry the API server's proxy.
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: [gshare, kube-system]}
