# Set the image and the store, and make the secret first:
#
#   kubectl create secret generic weirmq --from-literal=WEIRMQ_USER=app:PASSWORD \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#
# Leave the two keys out if the service account has a role with s3-policy.json.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weirmq
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weirmq
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: weirmq}
  template:
    metadata:
      labels: {app: weirmq}
    spec:
      serviceAccountName: weirmq
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add variables that start with WEIRMQ_
      terminationGracePeriodSeconds: 40 # the drain wait, and 30 s to hand over
      topologySpreadConstraints:
        # matchLabelKeys counts each revision by itself, so that a rolling update ends evenly spread.
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app: weirmq}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: weirmq}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weirmq
          image: registry.example.com/weirmq:latest
          env:
            - {name: WEIRMQ_STORE, value: "s3://example-bucket/weirmq"}
            - {name: AWS_REGION, value: us-east-1}
            - {name: WEIRMQ_AMQP, value: "0.0.0.0:5672"}
            - {name: WEIRMQ_MQTT, value: "0.0.0.0:1883"}
            - {name: WEIRMQ_MEMORY, value: 256MiB}
            - {name: WEIRMQ_DRAIN_WAIT, value: 10s}
            - {name: WEIRMQ_LOG_FORMAT, value: json}
            - name: WEIRMQ_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # "standby" confirms from a second pod's memory; see docs/guarantees.md.
            - {name: WEIRMQ_CONFIRM, value: store}
            # The owner prefers a standby in another zone. Kubernetes 1.35 copies the node's zone to
            # this label of the pod. Where nothing does, the value is empty, and any pod may be chosen.
            - name: WEIRMQ_ZONE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}
          envFrom:
            - secretRef: {name: weirmq}
          ports:
            - {name: openwire, containerPort: 61616}
            - {name: stomp, containerPort: 61613}
            - {name: amqp, containerPort: 5672}
            - {name: mqtt, containerPort: 1883}
            - {name: http, containerPort: 8161}
            - {name: peer, containerPort: 61617}
          # HTTP answers only once the store has been checked.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          # Never /readyz here: a store outage would then restart every pod.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # Three failures outlast a change of owner, so the Service keeps its endpoints.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 3
          resources:
            requests: {cpu: 500m, memory: 640Mi}
            limits: {memory: 640Mi} # at least twice WEIRMQ_MEMORY plus 64 MiB
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: weirmq
spec:
  selector: {app: weirmq}
  ports:
    - {name: openwire, port: 61616}
    - {name: stomp, port: 61613}
    - {name: amqp, port: 5672}
    - {name: mqtt, port: 1883}
    - {name: http, port: 8161}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weirmq
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: weirmq}
