# The base, with KEDA scaling both kinds of worker from zero.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: handoff
resources:
  - ../base
  - keda.yaml

# Otherwise each apply would undo KEDA's work.
patches:
  - target: {kind: Deployment, name: .*-worker}
    patch: |
      - {op: remove, path: /spec/replicas}
