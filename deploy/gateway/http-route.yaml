# Leads the session domain to the gateway, from a Gateway API listener that has its certificate.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: gshare-gateway
  namespace: gshare-gateway
spec:
  parentRefs: [{namespace: PARENT_NAMESPACE, name: PARENT_NAME}]
  hostnames: ["SESSION_DOMAIN"]
  rules:
    - matches: [{path: {type: PathPrefix, value: /}}]
      backendRefs: [{name: gshare-gateway, port: 8080}]
      timeouts: {request: 0s} # None, for uploads and streams.
