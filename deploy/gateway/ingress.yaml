# Leads the session domain to the gateway. Use either this or http-route.yaml.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gshare-gateway
  namespace: gshare-gateway
  annotations:
    # By default ingress-nginx closes a websocket after a quiet minute, and refuses uploads over 1 MB.
    nginx.ingress.kubernetes.io/proxy-read-timeout: "86400"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "86400"
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    # Traefik prefers the longer rule, so the wildcard would take over every other site under the same domain.
    traefik.ingress.kubernetes.io/router.priority: "1"
spec:
  tls: [{hosts: ["SESSION_DOMAIN"], secretName: gshare-gateway-tls}]
  rules:
    - host: "SESSION_DOMAIN"
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: gshare-gateway, port: {name: http}}}
