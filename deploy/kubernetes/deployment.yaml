apiVersion: apps/v1
kind: Deployment
metadata:
  name: oml
  labels: {app.kubernetes.io/name: oml}
spec:
  # One learns and one stands by. With a model per key, they share the partitions.
  replicas: 2
  strategy: {type: RollingUpdate}
  selector:
    matchLabels: {app.kubernetes.io/name: oml}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oml}
    spec:
      # Time for the last snapshot. A kill loses nothing: the next start reads those events again.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oml}
      containers:
        - name: oml
          image: oml:local
          args: [run]
          envFrom:
            - configMapRef: {name: oml}
            - secretRef: {name: oml, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          # Five minutes, in case the image's compiled code does not suit this CPU.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          # /livez follows the loop and never the broker: a restart cannot bring Kafka back.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: learning, queries and refits each have a process, and a limit stalls all three.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
