apiVersion: apps/v1
kind: Deployment
metadata:
  name: cpu-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: cpu-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cpu-worker}
    spec:
      # Longer than a drain, in which running jobs save a checkpoint and are handed back.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: handoff-cpu
          args: [worker, --slots=2, --threads=4, "--listen=0.0.0.0:7421"]
          envFrom:
            - configMapRef: {name: handoff}
            - secretRef: {name: handoff}
          ports:
            - {name: http, containerPort: 7421}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /healthz: an outage of Redis or S3 is waited out, and a restart would not mend it.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "4", memory: 8Gi, ephemeral-storage: 24Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
