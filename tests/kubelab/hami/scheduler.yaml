# As HAMi's chart sets up its kube-scheduler.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: KUBECONFIG}
leaderElection: {leaderElect: false}
profiles: [{schedulerName: hami-scheduler}]
extenders:
  - urlPrefix: http://127.0.7.CLUSTER:9443
    filterVerb: filter
    bindVerb: bind
    nodeCacheCapable: true
    httpTimeout: 30s
    managedResources:
      - {name: nvidia.com/gpu, ignoredByScheduler: true}
      - {name: nvidia.com/gpumem, ignoredByScheduler: true}
      - {name: nvidia.com/gpumem-percentage, ignoredByScheduler: true}
      - {name: nvidia.com/gpucores, ignoredByScheduler: true}
