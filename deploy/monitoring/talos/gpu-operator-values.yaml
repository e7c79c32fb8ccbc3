# A reference, not a default: Helm values for NVIDIA's GPU Operator v26.3.3 on Talos 1.12 or earlier. See README.md.

# Talos's system extensions bring both, and its root file system is read-only.
driver: {enabled: false}
toolkit: {enabled: false}
# Pods get their cards through the RuntimeClass `nvidia`, which the extension serves.
cdi: {enabled: false}
hostPaths:
  driverInstallDir: /var/lib/nvidia-driver-compat  # Where driver-compat.yaml puts what the validator looks for.

# Cards go to pods, not to virtual machines.
sandboxWorkloads: {enabled: false}
vfioManager: {enabled: false}

# HAMi's plugin advertises nvidia.com/gpu, and two cannot. Without HAMi, turn this on.
devicePlugin: {enabled: false}

dcgmExporter:
  config: {name: gshare-dcgm-counters}
  serviceMonitor: {enabled: false}  # gShare's stack or its ServiceMonitors scrape it.
  env:
    - {name: DCGM_EXPORTER_INTERVAL, value: "15000"}
