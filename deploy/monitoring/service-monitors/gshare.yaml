# gShare's own series. Not a ServiceMonitor: gShare often runs elsewhere, and each replica would repeat the same series.
apiVersion: monitoring.coreos.com/v1alpha1
kind: ScrapeConfig
metadata:
  name: gshare
spec:
  scheme: HTTP
  staticConfigs:
    - targets: ["gshare.gshare.svc:8000"]
  scrapeInterval: 30s
  authorization:
    credentials: {name: gshare-metrics, key: token}
  relabelings:
    - {targetLabel: job, replacement: gshare}
