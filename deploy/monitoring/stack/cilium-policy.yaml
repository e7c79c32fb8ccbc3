# `make deploy-monitoring` adds this where Cilium runs, since there an ipBlock matches no node. Through a tunnel the
# API server is not known as `kube-apiserver`, only as another node.
apiVersion: cilium.io/v2
kind: CiliumNetworkPolicy
metadata:
  name: prometheus-from-api-server
  namespace: monitoring
  labels: {app.kubernetes.io/part-of: gshare-monitoring}
spec:
  endpointSelector:
    matchLabels: {app.kubernetes.io/name: prometheus, app.kubernetes.io/part-of: gshare-monitoring}
  ingress:
    - fromEntities: [kube-apiserver, remote-node]
      toPorts:
        - ports: [{protocol: TCP, port: "9090"}]
