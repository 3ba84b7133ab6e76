# The coordinator's /demand counts the jobs that run as well as those that could, so busy workers
# stay. The lists in Redis would not do: they hold only a few tasks of each sweep, and none while
# no worker is connected. If you change the namespace, change it in the two URLs too.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: coordinator
spec:
  secretTargetRef:
    - {parameter: token, name: handoff, key: HANDOFF_TOKEN}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: cpu-worker
spec:
  scaleTargetRef: {name: cpu-worker}
  minReplicaCount: 0
  maxReplicaCount: 16
  pollingInterval: 10
  cooldownPeriod: 120
  triggers:
    - type: metrics-api
      authenticationRef: {name: coordinator}
      metadata:
        url: http://coordinator.handoff.svc:7420/demand
        authMode: bearer
        valueLocation: cpu
        targetValue: "2" # the jobs that one worker runs at once
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: gpu-worker
spec:
  scaleTargetRef: {name: gpu-worker}
  minReplicaCount: 0
  maxReplicaCount: 8
  pollingInterval: 10
  cooldownPeriod: 120
  triggers:
    - type: metrics-api
      authenticationRef: {name: coordinator}
      metadata:
        url: http://coordinator.handoff.svc:7420/demand
        authMode: bearer
        valueLocation: cuda
        targetValue: "2" # the jobs that one worker runs at once
