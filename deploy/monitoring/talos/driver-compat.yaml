# A reference, not a default: see README.md. The GPU Operator's validator wants nvidia-smi and NVML under one folder,
# laid out as on an ordinary Linux. Talos keeps them elsewhere, so this copies them, again after each boot.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nvidia-driver-compat
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nvidia-driver-compat}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nvidia-driver-compat}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {nvidia.com/gpu.present: "true"}  # The operator sets it before it validates.
      tolerations:
        - {operator: Exists}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: copy
          image: docker.io/library/busybox:1.37.0
          command: [sh, -euc]
          args:
            - |
              # By renaming, so that the validator never runs half a file.
              place() { mkdir -p "${2%/*}" && cp -L "$1" "$2.new" && chmod 755 "$2.new" && mv "$2.new" "$2"; }
              place "$FROM/glibc/usr/lib/libnvidia-ml.so.1" "$TO/usr/lib64/libnvidia-ml.so.1"
              place "$FROM/bin/nvidia-smi" "$TO/usr/bin/nvidia-smi"
          env:
            - {name: FROM, value: /usr/local}
            - {name: TO, value: /driver}
          resources: &little
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsUser: 0  # The folder is root's.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # At its own path, so that links within it still lead somewhere.
            - {name: extensions, mountPath: /usr/local, readOnly: true}
            - {name: driver, mountPath: /driver}
      containers:
        - name: pause
          image: registry.k8s.io/pause:3.10
          resources: *little
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        # No `type`: Talos's kubelet runs in a container, and would look for these there.
        - name: extensions
          hostPath: {path: /usr/local}
        - name: driver
          hostPath: {path: /var/lib/nvidia-driver-compat}
