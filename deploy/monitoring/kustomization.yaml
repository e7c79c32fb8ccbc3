# The source of monitoring-stack.yaml, and the base for a site's overlay: see docs/operate/monitoring.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: monitoring
labels:
  # Also in selectors, so that none of them picks up a site's own Prometheus or exporters.
  - pairs: {app.kubernetes.io/part-of: gshare-monitoring}
    includeSelectors: true
resources:
  - stack/namespace.yaml
  - stack/prometheus.yaml
  - stack/dcgm-exporter.yaml
  - stack/node-exporter.yaml
  - stack/kube-state-metrics.yaml
  - stack/network-policies.yaml
# Their names end in a hash of their contents, so a change restarts the pods that read them.
configMapGenerator:
  - name: prometheus
    files: [prometheus.yml, rules/rules.yaml]
  - name: dcgm-counters
    files: [dcgm-counters.csv]
  - name: grafana-datasource
    files: [grafana/provisioning/datasources/gshare.yaml]
    options:
      disableNameSuffixHash: true  # Grafana's sidecar would load the old one too.
      labels: {grafana_datasource: "1"}
