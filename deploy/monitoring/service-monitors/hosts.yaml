# The other jobs of ../prometheus.yml, for a Prometheus that does not scrape these yet. kube-prometheus-stack does,
# and its dashboards would count everything twice.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gshare-node-exporter
spec:
  namespaceSelector: {matchNames: [monitoring]}
  selector:
    matchLabels: {app.kubernetes.io/name: prometheus-node-exporter}
  endpoints:
    - port: metrics
      interval: 30s
      relabelings:
        - {action: labeldrop, regex: namespace|pod|container|service|endpoint}
        - {targetLabel: job, replacement: node-exporter}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {sourceLabels: [node], targetLabel: instance}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gshare-kube-state-metrics
spec:
  namespaceSelector: {matchNames: [monitoring]}
  selector:
    matchLabels: {app.kubernetes.io/name: kube-state-metrics}
  endpoints:
    - port: http
      interval: 30s
      relabelings:
        - {action: labeldrop, regex: namespace|pod|container|service|endpoint}
        - {targetLabel: job, replacement: kube-state-metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gshare-cadvisor
spec:
  # The Service that the operator keeps for the kubelets. It gives these targets their `node`.
  namespaceSelector: {matchNames: [kube-system]}
  selector:
    matchLabels: {app.kubernetes.io/name: kubelet}
  endpoints:
    - port: https-metrics
      interval: 30s
      scheme: https
      path: /metrics/cadvisor
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig: {insecureSkipVerify: true}
      relabelings:
        - {action: labeldrop, regex: namespace|pod|container|service|endpoint}
        - {targetLabel: job, replacement: cadvisor}
        - {sourceLabels: [node], targetLabel: instance}
      metricRelabelings:
        - {action: keep, sourceLabels: [__name__, pod], regex: 'container_(cpu|memory|oom|network|fs)_.+;.+'}
