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
    # Every Xid up to 161 that gShare does not hold fatal. For any other, HAMi takes the card out of service until
    # its plugin is restarted.
    - name: DP_DISABLE_HEALTHCHECKS
      value: "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,47,49,50,51,52,53,55,56,57,58,59,60,61,63,65,66,67,68,69,70,71,72,73,75,76,77,78,80,81,82,83,84,85,86,87,88,89,90,91,92,93,94,96,97,98,99,100,101,102,103,104,105,106,107,108,109,111,112,113,114,115,116,117,118,121,122,123,124,125,126,127,128,129,130,131,132,133,134,135,137,138,139,141,142,144,145,146,147,148,149,152,153,154,157,159,160,161"
