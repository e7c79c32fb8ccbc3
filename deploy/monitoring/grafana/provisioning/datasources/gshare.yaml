# For administrators: it shows every tenant's series. A team adds gShare's /prometheus instead.
apiVersion: 1
datasources:
  - name: gShare Prometheus
    uid: gshare-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus.monitoring.svc:9090
    jsonData:
      timeInterval: 30s  # The scrape interval, from which Grafana works out $__rate_interval.
