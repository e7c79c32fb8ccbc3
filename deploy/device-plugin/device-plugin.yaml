# gShare's device plugin for NICs. docs/operate/node-programs.md says how to install it.
apiVersion: v1
kind: Namespace
metadata:
  name: gshare-device-plugin
  labels:
    pod-security.kubernetes.io/enforce: privileged # No lower level allows a folder of the host.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gshare-device-plugin
  namespace: gshare-device-plugin
data:
  config.json: |
    {
      "resourceList": [
        {
          "resourceName": "nic",
          "resourcePrefix": "amd.com",
          "enableExporterHealthCheck": true,
          "selectors": {"vendors": ["1dd8"], "devices": ["1002"], "drivers": ["ionic"], "isRdma": true}
        },
        {
          "resourceName": "vnic",
          "resourcePrefix": "amd.com",
          "enableExporterHealthCheck": true,
          "selectors": {"vendors": ["1dd8"], "devices": ["1003"], "drivers": ["ionic"], "isRdma": true}
        }
      ]
    }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gshare-device-plugin
  namespace: gshare-device-plugin
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gshare-device-plugin
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gshare-device-plugin
    spec:
      automountServiceAccountToken: false # It never calls the API server.
      enableServiceLinks: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 5
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      securityContext:
        runAsUser: 0 # The kubelet's sockets are root's. It needs none of root's capabilities.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: device-plugin
          image: GSHARE_IMAGE
          args: [device-plugin]
          env:
            - name: GSHARE_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          envFrom:
            # GSHARE_URL, GSHARE_CLUSTER_ID and GSHARE_AGENT_TOKEN. Without them it serves only the kubelet.
            - secretRef: {name: gshare-device-plugin, optional: true}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          startupProbe:
            exec:
              command: [sh, -c, 'test -n "$(find /tmp/gshare-alive -mmin -2)"']
            periodSeconds: 3
            timeoutSeconds: 5
            failureThreshold: 100
          livenessProbe:
            exec:
              command: [sh, -c, 'test -n "$(find /tmp/gshare-alive -mmin -2)"']
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/pcidp, readOnly: true}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: exporter, mountPath: /var/lib/amd-metrics-exporter, readOnly: true}
            - {name: state, mountPath: /var/lib/gshare-device-plugin}
      # Folders and not sockets, because a server that restarts makes a new socket.
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          configMap: {name: gshare-device-plugin}
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        - name: pod-resources
          hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}
        - name: exporter
          hostPath: {path: /var/lib/amd-metrics-exporter, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/gshare-device-plugin, type: DirectoryOrCreate}
