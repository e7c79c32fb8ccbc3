# gShare's node agent. docs/operate/node-programs.md says how to install it and make the Secret that it reads.
apiVersion: v1
kind: Namespace
metadata:
  name: gshare-agent
  labels:
    # No stricter level admits hostPID or a hostPath. In all else the pod meets `restricted`.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gshare-agent
  namespace: gshare-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gshare-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gshare-agent
        hami.io/webhook: ignore # It could hide the cards from a pod that asks for none.
    spec:
      # The driver names a card's users by the node's process ids, and /proc says which pod each is in.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      securityContext:
        runAsNonRoot: true
        # Neither the sessions' user nor the image's, whose processes it could otherwise signal and read.
        runAsUser: 10002
        runAsGroup: 10002
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: GSHARE_IMAGE
          args: [agent, --cgroup-root, /host/cgroup]
          envFrom:
            # GSHARE_URL, GSHARE_CLUSTER_ID and GSHARE_AGENT_TOKEN
            - secretRef: {name: gshare-agent}
          env:
            - name: GSHARE_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # NVIDIA's runtime then adds NVML for every card, but not CUDA, and the pod takes no card's slot.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          resources:
            requests: {cpu: 20m, memory: 80Mi}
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
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
