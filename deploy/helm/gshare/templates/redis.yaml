{{- if and .Values.controlPlane.enabled .Values.redis.enabled }}
{{- $this := list . "redis" }}
# It keeps nothing on disk: sweeps find in the database whatever a lost message was about.
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gshare.selector" $this | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "gshare.pod" (list . 999) | nindent 6 }}
      {{- include "gshare.placement" .Values.controlPlane | nindent 6 }}
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          # Through a file, to keep the password out of the list of processes.
          command:
            - sh
            - -ec
            - |
              printf 'requirepass "%s"\nsave ""\ndir /tmp\n' "$REDISCLI_AUTH" >/tmp/redis.conf
              exec redis-server /tmp/redis.conf
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: {{ include "gshare.secretName" . }}, key: redis-password}}
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 5
          livenessProbe:
            exec: {command: [sh, -c, 'test "$(redis-cli ping)" = PONG']}
            periodSeconds: 30
            timeoutSeconds: 10
          resources: {{ toJson .Values.redis.resources }}
          {{- include "gshare.confined" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: Service
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "gshare.selector" $this | nindent 4 }}
  ports: [{name: redis, port: 6379}]
{{- end }}
