# The MetricAccess resource, and who may use it. A cluster's admin applies this once. See docs/operate/monitoring.md.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: metricaccesses.gshare.io
spec:
  group: gshare.io
  scope: Namespaced
  names: {kind: MetricAccess, singular: metricaccess, plural: metricaccesses}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Series, type: integer, jsonPath: .status.remoteWrite.seriesDelivered}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Error, type: string, jsonPath: .status.remoteWrite.lastError}
      schema:
        openAPIV3Schema:
          description: Has gShare copy some of this namespace's metrics to a Prometheus of the team's own.
          type: object
          required: [spec]
          properties:
            spec:
              description: The schema checks shapes. gShare checks the rest, and gives its reasons in the status.
              type: object
              properties:
                source: {type: string, description: A note for people. It grants nothing.}
                metrics:
                  description: Exact names, regular expressions and selectors. Left out, the default GPU set.
                  type: array
                  maxItems: 200
                  items: {type: string, maxLength: 1000}
                labelSelectors:
                  description: Labels that every collected series must have.
                  type: object
                  additionalProperties: {type: string}
                metricIsolation:
                  description: False asks for every tenant's series, which only a super_admin of gShare can grant.
                  type: boolean
                remoteWrite:
                  type: object
                  properties:
                    enabled: {type: boolean, description: True if left out.}
                    interval: {type: string, description: From 5s to 1h. 30s if left out.}
                    prometheus: &prometheus
                      description: Every pod behind a Service in this namespace.
                      type: object
                      properties:
                        serviceName: {type: string}
                        servicePort: {type: integer, description: 9090 if left out.}
                        statefulSetName: {type: string, description: Only the pods of this StatefulSet.}
                        replicas: {type: integer, description: How many to expect. A missing one is an error.}
                        targetNamespace: {type: string, description: Must be this namespace.}
                    remoteWrite: &remoteWrite
                      description: One address, on a host that an admin allows or at a Service in this namespace.
                      type: object
                      properties:
                        url: {type: string}
                        headers: {type: object, additionalProperties: {type: string}}
                        basicAuth:
                          type: object
                          properties:
                            username: {type: string}
                            passwordSecret:
                              description: A Secret in this namespace, with the label gshare.io/metric-access=true.
                              type: object
                              properties:
                                name: {type: string}
                                key: {type: string}
                    pushgateway: &pushgateway
                      description: Always refused, since a Pushgateway takes no timestamps.
                      type: object
                      properties:
                        serviceName: {type: string}
                        servicePort: {type: integer}
                        jobName: {type: string}
                    target:
                      description: Optional. The target's block may stand in here instead of beside it.
                      type: object
                      properties:
                        type: {type: string, enum: [prometheus, remote_write, pushgateway]}
                        prometheus: *prometheus
                        remoteWrite: *remoteWrite
                        pushgateway: *pushgateway
                    extraLabels: {type: object, additionalProperties: {type: string}}
                    honorLabels: {type: boolean, description: Let a series' own label win over an extra one.}
                    metricRelabelings:
                      description: As in Prometheus. They run after the extra labels are added.
                      type: array
                      maxItems: 50
                      items:
                        type: object
                        properties:
                          action: {type: string}
                          sourceLabels: {type: array, items: {type: string}}
                          separator: {type: string}
                          regex: {type: string}
                          targetLabel: {type: string}
                          replacement: {type: string}
                          modulus: {type: integer}
            status:
              type: object
              properties:
                lastUpdated: {type: string, format: date-time}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
                validatedMetrics: {type: array, items: {type: string}, description: The patterns that match.}
                unmatchedMetrics:
                  type: array
                  items:
                    type: object
                    properties:
                      pattern: {type: string}
                      nearest: {type: array, items: {type: string}}
                remoteWrite:
                  type: object
                  properties:
                    active: {type: boolean}
                    lastCollection: {type: string, format: date-time}
                    metricsCollected: {type: integer, description: Series in the newest batch.}
                    seriesDelivered: {type: integer, description: The most that any replica took of its last batch.}
                    lastError: {type: string}
                    lastGap: {type: string, description: The latest samples that were given up.}
                    replicas:
                      type: array
                      items:
                        type: object
                        properties:
                          name: {type: string}
                          deliveredUntil: {type: string, format: date-time}
                          series: {type: integer}
                          error: {type: string}
---
# Whoever may edit a namespace may manage its deliveries. The status is gShare's alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gshare-metric-access-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [gshare.io], resources: [metricaccesses], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gshare-metric-access-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [gshare.io], resources: [metricaccesses], verbs: [get, list, watch]}
---
# All that gShare needs in order to deliver.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gshare-metric-delivery
rules:
  - {apiGroups: [gshare.io], resources: [metricaccesses], verbs: [list]}
  - {apiGroups: [gshare.io], resources: [metricaccesses/status], verbs: [update]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [metricaccesses.gshare.io]
    verbs: [get]
  - {apiGroups: [""], resources: [services], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/proxy], verbs: [create]}  # Not needed with prometheus_direct.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}  # Only for passwordSecret.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gshare-metric-delivery
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gshare-metric-delivery}
subjects:
  - {kind: ServiceAccount, name: gshare, namespace: gshare}  # The account in the registered kubeconfig.
