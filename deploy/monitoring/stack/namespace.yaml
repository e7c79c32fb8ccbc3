apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
  labels:
    # For node-exporter and dcgm-exporter. The other pods meet `restricted`.
    pod-security.kubernetes.io/enforce: privileged
