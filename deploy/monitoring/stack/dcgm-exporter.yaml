apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dcgm-exporter
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: dcgm-exporter}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dcgm-exporter
        hami.io/webhook: ignore  # It could hide the cards from a pod that asks for none.
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # HAMi's label or NVIDIA's, unless the GPU Operator runs an exporter there: two would compete for the
            # profiling counters.
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: gpu, operator: In, values: ["on"]}
                  - {key: nvidia.com/gpu.deploy.dcgm-exporter, operator: NotIn, values: ["true"]}
              - matchExpressions:
                  - {key: nvidia.com/gpu.present, operator: In, values: ["true"]}
                  - {key: nvidia.com/gpu.deploy.dcgm-exporter, operator: NotIn, values: ["true"]}
      tolerations:
        - {operator: Exists}
      containers:
        - name: dcgm-exporter
          image: nvcr.io/nvidia/k8s/dcgm-exporter:4.5.3-4.8.2-distroless
          env:
            - {name: DCGM_EXPORTER_COLLECTORS, value: /etc/gshare/dcgm-counters.csv}
            - {name: DCGM_EXPORTER_INTERVAL, value: "15000"}
            - {name: DCGM_EXPORTER_KUBERNETES, value: "true"}  # Name the pod that holds a card.
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: 9400}
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}  # For the profiling fields.
          volumeMounts:
            - {name: counters, mountPath: /etc/gshare, readOnly: true}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
      volumes:
        - name: counters
          configMap: {name: dcgm-counters}
        - name: pod-resources
          hostPath: {path: /var/lib/kubelet/pod-resources}
