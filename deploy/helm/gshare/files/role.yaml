# All that gShare may do in a cluster. The chart and attach_cluster grant it; docs/operate/clusters.md explains it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gshare}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, create]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumes, pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, create, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}  # With a gateway there, only for files.
  # For removing the routes of runs that began before there was a gateway.
  - {apiGroups: [""], resources: [services], verbs: [delete]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [delete]}
  # For growing volumes and workspaces, and for registering the site's own. Without them, other volumes work.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [create, delete]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers], verbs: [get]}
  # For raising a session's memory limit while it is parked.
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  # For comparing a restored backup with the cluster.
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
  # The rest is for measuring use. Without it sessions run, but are not found idle.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}  # Also for signs of life after an outage.
  - {apiGroups: [""], resources: [pods/proxy, services, services/proxy], verbs: [get]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}  # Not needed with metrics-server.
  # For teams' own metrics: Kubernetes tokens, finding Prometheus's replicas, and bound namespaces.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces, services], verbs: [list]}
