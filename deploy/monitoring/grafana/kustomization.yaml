# A ConfigMap for each dashboard, labelled for Grafana's sidecar. `make deploy-dashboards` applies them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true  # The sidecar would load the old ones too.
  labels: {grafana_dashboard: "1"}
  annotations: {grafana_folder: gShare}
configMapGenerator:
  - {name: gshare-gpu-efficiency, files: [../dashboards/gpu-efficiency.json]}
  - {name: gshare-gpu-fleet, files: [../dashboards/gpu-fleet.json]}
  - {name: gshare-gpu-performance, files: [../dashboards/gpu-performance.json]}
  - {name: gshare-gpu-quotas, files: [../dashboards/gpu-quotas.json]}
  - {name: gshare-gpu-team, files: [../dashboards/gpu-team.json]}
  - {name: gshare-gpu-tenants, files: [../dashboards/gpu-tenants.json]}
