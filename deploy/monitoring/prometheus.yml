# A series belongs to the tenant that its `namespace` names. So only administrators' namespaces are searched for
# targets, and no target gets a `namespace` or a `pod`: an exporter's own then pass unchanged, and name the workload.
# service-monitors/ does the same for a Prometheus Operator.
global:
  scrape_interval: 30s
  evaluation_interval: 1m

rule_files: [rules/rules.yaml]

scrape_configs:
  - job_name: dcgm-exporter
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [monitoring, gpu-operator, nvidia-gpu-operator]}
    relabel_configs:
      # A pod that has ended still shows its address, which may be a tenant's by now.
      - &running {action: keep, source_labels: [__meta_kubernetes_pod_phase], regex: Running}
      - action: keep
        source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_label_app]
        regex: dcgm-exporter;.*|.*;nvidia-dcgm-exporter
      - &metrics_port {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics}
      - &node {source_labels: [__meta_kubernetes_pod_node_name], target_label: node}
    metric_relabel_configs:
      # The exporter can be told to copy a pod's labels. A tenant chooses those, and gShare would believe these.
      - {action: labeldrop, regex: exported_.+|podnamespace|podname|ctrname}
      # Its releases differ in how they spell this, and without NODE_NAME they give their own pod's name.
      - {source_labels: [node], target_label: Hostname}
      - {action: labeldrop, regex: hostname}

  - job_name: hami
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [kube-system, hami, hami-system]}
    relabel_configs:
      - *running
      - action: keep
        source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component, __meta_kubernetes_pod_container_name]
        regex: hami-device-plugin;vgpu-monitor
      # Before 2.10 the pod declares no port.
      - {source_labels: [__meta_kubernetes_pod_ip], target_label: __address__, regex: '([0-9.]+)', replacement: '$1:9394'}
      - {source_labels: [__meta_kubernetes_pod_ip], target_label: __address__, regex: '(.*:.*)', replacement: '[$1]:9394'}
      - *node
    metric_relabel_configs:
      # The names before 2.9.
      - {source_labels: [podnamespace], target_label: namespace, regex: (.+)}
      - {source_labels: [podname], target_label: pod, regex: (.+)}
      - {source_labels: [ctrname], target_label: container, regex: (.+)}
      - {action: labeldrop, regex: podnamespace|podname|ctrname|nodeid|exported_node}
      # It has sizes as labels, and so starts a new series whenever one changes.
      - {action: drop, source_labels: [__name__], regex: Device_memory_desc_of_container}

  - job_name: ingress
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [ingress-nginx, traefik, kube-system]}
    relabel_configs:
      - *running
      - {action: keep, source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], regex: ingress-nginx|traefik}
      - *metrics_port
    metric_relabel_configs:
      # Each run has an Ingress of its own, and its histograms would be hundreds of series.
      - {action: drop, source_labels: [__name__], regex: .+_bucket}

  - job_name: node-exporter
    kubernetes_sd_configs: &our_pods
      - role: pod
        namespaces: {names: [monitoring]}
    relabel_configs:
      - *running
      - {action: keep, source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], regex: node-exporter}
      - *metrics_port
      - *node
      - {source_labels: [node], target_label: instance}

  - job_name: kube-state-metrics
    kubernetes_sd_configs: *our_pods
    relabel_configs:
      - *running
      - {action: keep, source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name], regex: kube-state-metrics}
      - *metrics_port

  # Straight from each kubelet. The API server's proxy would need `nodes/proxy`, which can run commands in any pod.
  - job_name: cadvisor
    scheme: https
    metrics_path: /metrics/cadvisor
    authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
    tls_config: {insecure_skip_verify: true}  # By default a kubelet signs its own certificate.
    kubernetes_sd_configs:
      - role: node
    relabel_configs:
      - {source_labels: [__meta_kubernetes_node_name], target_label: node}
    metric_relabel_configs:
      - {action: keep, source_labels: [__name__, pod], regex: 'container_(cpu|memory|oom|network|fs)_.+;.+'}

  # Both files are the Secret `gshare-metrics`. Without it there is no target.
  - job_name: gshare
    authorization: {credentials_file: /etc/gshare/token}
    follow_redirects: false
    file_sd_configs:
      - {files: [/etc/gshare/targets.yaml], refresh_interval: 1m}
    relabel_configs:
      # The target is given as gShare's URL.
      - {source_labels: [__address__], target_label: __scheme__, regex: '(https?)://.+'}
      - {source_labels: [__address__], target_label: __address__, regex: 'https?://([^/]+)/?'}

# The stack has no Alertmanager, but uses any that runs beside it.
alerting:
  alertmanagers:
    - kubernetes_sd_configs: *our_pods
      relabel_configs:
        - *running
        - action: keep
          source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_number]
          regex: alertmanager;9093
