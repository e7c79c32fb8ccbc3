# For a site's own Prometheus Operator: the jobs of ../prometheus.yml that a general-purpose stack lacks. That file
# gives the reasons. Each monitor first drops the labels with which the operator names the exporter.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gshare-dcgm-exporter  # As NVIDIA's chart installs it.
spec:
  namespaceSelector: {matchNames: [monitoring, gpu-operator, nvidia-gpu-operator]}
  selector:
    matchLabels: {app.kubernetes.io/name: dcgm-exporter}
  endpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - {action: labeldrop, regex: namespace|pod|container|service|endpoint}
        - {targetLabel: job, replacement: dcgm-exporter}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
      metricRelabelings:
        - {action: labeldrop, regex: exported_.+|podnamespace|podname|ctrname}
        - {sourceLabels: [node], targetLabel: Hostname}
        - {action: labeldrop, regex: hostname}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gshare-gpu-operator  # The same, as the GPU Operator installs it.
spec:
  namespaceSelector: {matchNames: [monitoring, gpu-operator, nvidia-gpu-operator]}
  selector:
    matchLabels: {app: nvidia-dcgm-exporter}
  endpoints:
    - port: gpu-metrics
      interval: 15s
      relabelings:
        - {action: labeldrop, regex: namespace|pod|container|service|endpoint}
        - {targetLabel: job, replacement: dcgm-exporter}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
      metricRelabelings:
        - {action: labeldrop, regex: exported_.+|podnamespace|podname|ctrname}
        - {sourceLabels: [node], targetLabel: Hostname}
        - {action: labeldrop, regex: hostname}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gshare-hami
spec:
  namespaceSelector: {matchNames: [kube-system, hami, hami-system]}
  selector:
    matchLabels: {app.kubernetes.io/component: hami-device-plugin}
  endpoints:
    - port: monitorport
      interval: 15s
      relabelings:
        - {action: labeldrop, regex: namespace|pod|container|service|endpoint}
        - {targetLabel: job, replacement: hami}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
      metricRelabelings:
        - {sourceLabels: [podnamespace], targetLabel: namespace, regex: (.+)}
        - {sourceLabels: [podname], targetLabel: pod, regex: (.+)}
        - {sourceLabels: [ctrname], targetLabel: container, regex: (.+)}
        - {action: labeldrop, regex: podnamespace|podname|ctrname|nodeid|exported_node}
        - {action: drop, sourceLabels: [__name__], regex: Device_memory_desc_of_container}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gshare-ingress
spec:
  namespaceSelector: {matchNames: [ingress-nginx, traefik, kube-system]}
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [ingress-nginx, traefik]}
  endpoints:
    - port: metrics
      interval: 30s
      relabelings:
        - {action: labeldrop, regex: namespace|pod|container|service|endpoint}
        - {targetLabel: job, replacement: ingress}
      metricRelabelings:
        - {action: drop, sourceLabels: [__name__], regex: .+_bucket}
