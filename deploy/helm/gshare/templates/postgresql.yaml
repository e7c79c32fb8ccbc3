{{- if and .Values.controlPlane.enabled .Values.postgresql.enabled }}
{{- $this := list . "postgresql" }}
{{- $values := .Values.postgresql }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}-postgresql
  selector:
    matchLabels: {{- include "gshare.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gshare.selector" $this | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      {{- include "gshare.pod" (list . $values.uid) | nindent 6 }}
      {{- include "gshare.placement" .Values.controlPlane | nindent 6 }}
      containers:
        - name: postgresql
          image: {{ $values.image | quote }}
          command:
            - sh
            - -c
            - | {{- .Files.Get "files/start-postgresql.sh" | trim | nindent 14 }}
            - start-postgresql
          args: [-c, "max_connections={{ $values.maxConnections }}"]
          env:
            - {name: PGDATA, value: /data/postgresql}
            - {name: PGHOST, value: /tmp}
            - {name: PGUSER, value: postgres}
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: {{ include "gshare.secretName" . }}, key: postgresql-password}}
          ports: [{name: postgresql, containerPort: 5432}]
          # No liveness probe: killing a database that is recovering only makes it start again.
          readinessProbe:
            exec: {command: [pg_isready, --quiet]}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson $values.resources }}
          {{- include "gshare.confined" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
  # Neither Helm nor Kubernetes deletes the claim that this makes.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources: {requests: {storage: {{ $values.size }}}}
---
apiVersion: v1
kind: Service
metadata: {{- include "gshare.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "gshare.selector" $this | nindent 4 }}
  ports: [{name: postgresql, port: 5432}]
{{- end }}
