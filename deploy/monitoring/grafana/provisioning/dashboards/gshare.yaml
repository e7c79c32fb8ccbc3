# For a Grafana without the sidecar. Mount deploy/monitoring/dashboards at this path.
apiVersion: 1
providers:
  - name: gshare
    folder: gShare
    type: file
    options:
      path: /var/lib/grafana/dashboards/gshare
