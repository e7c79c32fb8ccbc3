{{- if include "gshare.hasGateway" . }}
{{- $this := list . "gateway" }}
{{- $name := printf "%s-gateway" .Release.Name }}
{{- $gateway := .Values.gateway }}
{{- $local := .Values.localCluster }}
{{- $domain := splitList ":" $local.sessionDomain }}
{{- $tlsSecret := include "gshare.gatewayTlsSecret" . }}
{{- $issuer := and $tlsSecret $local.tlsIssuer }}
{{- $annotations := include "gshare.gatewayAnnotations" . | fromJson }}
{{- $isBalanced := eq $gateway.entrance "load-balancer" }}
{{- $servesHttps := and $isBalanced (not (empty $tlsSecret)) }}
{{- $scheme := $servesHttps | ternary "HTTPS" "HTTP" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $gateway.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gshare.selector" $this | nindent 8 }}
        gshare.io/gateway: "true" # What sessions' network policies admit.
    spec:
      automountServiceAccountToken: false
      {{- include "gshare.pod" (list . 10001) | nindent 6 }}
      {{- include "gshare.placement" .Values.controlPlane | nindent 6 }}
      {{- include "gshare.spread" $this | nindent 6 }}
      containers:
        - name: gateway
          args:
            - gateway
            {{- if $servesHttps }}
            - --tls-certificate=/etc/gshare-tls/tls.crt
            - --tls-key=/etc/gshare-tls/tls.key
            {{- end }}
          env: {{- include "gshare.programEnv" $this | nindent 12 }}
          {{- include "gshare.container" (list . $gateway.resources) | nindent 10 }}
          ports: [{name: http, containerPort: 8080}]
          startupProbe:
            httpGet: {path: /.gshare/alive, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /.gshare/alive, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 10
            failureThreshold: 6
          # Ready once it has heard from gShare, and from then on, so that those who are in stay in during an outage.
          readinessProbe:
            httpGet: {path: /.gshare/ready, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # The ingress controller goes on sending requests until it hears that the pod is leaving.
            preStop: {exec: {command: [sleep, "8"]}}
      {{- if $servesHttps }}
          volumeMounts:
            - {name: tls, mountPath: /etc/gshare-tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ $tlsSecret }}}}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "gshare.metadata" $this | nindent 2 }}
  {{- if $isBalanced }}
  annotations: {{ toJson $annotations }}
  {{- end }}
spec:
  selector: {{- include "gshare.selector" $this | nindent 4 }}
  {{- if $isBalanced }}
  {{- $usualPort := eq (include "gshare.sessionScheme" .) "https" | ternary "443" "80" }}
  type: LoadBalancer
  ports: [{name: http, port: {{ rest $domain | first | default $usualPort }}, targetPort: http}]
  {{- else }}
  type: ClusterIP
  ports: [{name: http, port: 8080, targetPort: http}]
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      {{- if and $local.ingressNamespace (not $isBalanced) }}
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $local.ingressNamespace | quote }}}
        {{- range .Values.networkPolicy.consoleFrom }}
        - {{ toJson . }}
        {{- end }}
      {{- end }}
{{- end }}
{{- if eq $gateway.entrance "ingress" }}
{{- if $issuer }}{{ $_ := set $annotations "cert-manager.io/cluster-issuer" $issuer }}{{ end }}
---
{{ include "gshare.sessionsIngress" (dict
  "root" . "component" "gateway" "domain" $local.sessionDomain "service" $name
  "className" ($local.ingressClass | default .Values.ingress.className) "annotations" $annotations "tlsSecret" $tlsSecret
) }}
{{- else if contains "/" $gateway.entrance }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  parentRefs: [{namespace: {{ dir $gateway.entrance | quote }}, name: {{ base $gateway.entrance | quote }}}]
  {{- if not (regexMatch "^[0-9.]+$" (first $domain)) }}
  hostnames: [{{ first $domain | quote }}]
  {{- end }}
  rules:
    - matches: [{path: {type: PathPrefix, value: {{ hasPrefix "*." $local.sessionDomain | ternary "/" "/s" }}}}]
      backendRefs: [{name: {{ $name }}, port: 8080}]
      timeouts: {request: 0s} # None, for uploads and streams.
{{- else if and $isBalanced $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  secretName: {{ $tlsSecret }}
  dnsNames: [{{ first $domain | quote }}]
  issuerRef: {kind: ClusterIssuer, name: {{ $issuer | quote }}}
{{- end }}
{{- end }}
