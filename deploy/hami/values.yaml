# Values for HAMi's chart, 2.8 and later. `attach_cluster --install hami` passes them, and docs/operate/clusters.md
# explains them. It also sets devicePlugin.runtimeClassName, which depends on the cluster.

scheduler:
  kubeScheduler:
    # Kubernetes' own image, in place of a regional mirror's. The chart picks the tag that matches the cluster.
    image: {registry: registry.k8s.io, repository: kube-scheduler}
  extender:
    # Each attempt to bind takes several requests, and the default of 5 a second holds up a class that starts together.
    extraArgs: [--kube-qps=100, --kube-burst=200, -v=2]
  # A NodePort would offer the extender, and the names of tenants' pods, to whoever can reach a node.
  service: {type: ClusterIP}

devicePlugin:
  service: {type: ClusterIP}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
  extraEnvs:
    # Xids that leave the card sound. HAMi would take the card out of service until its plugin is restarted.
    - {name: DP_DISABLE_HEALTHCHECKS, value: "8,11,32,63,69,92,94"}
