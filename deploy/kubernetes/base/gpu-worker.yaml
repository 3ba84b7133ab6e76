apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-worker
spec:
  replicas: 0 # one for each GPU that you want to use
  selector:
    matchLabels: {app.kubernetes.io/name: gpu-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpu-worker}
    spec:
      # Longer than a drain, in which running jobs save a checkpoint and are handed back.
      terminationGracePeriodSeconds: 45
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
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
          image: handoff-cuda
          args: [worker, --gpus=0, --gpu-slots=2, --slots=0, --threads=4, "--listen=0.0.0.0:7421"]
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
            requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 24Gi, nvidia.com/gpu: 1}
            limits: {memory: 32Gi, nvidia.com/gpu: 1}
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
