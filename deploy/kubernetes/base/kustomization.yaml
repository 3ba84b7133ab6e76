# A coordinator, Redis and workers, on an S3 bucket of yours. docs/containers.md says how to create
# the namespace and the secret "handoff" that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: handoff
resources:
  - redis.yaml
  - coordinator.yaml
  - cpu-worker.yaml
  - gpu-worker.yaml

# Change these to where you have pushed the two images.
images:
  - {name: handoff-cpu, newName: registry.example.com/handoff, newTag: cpu}
  - {name: handoff-cuda, newName: registry.example.com/handoff, newTag: cuda}

configMapGenerator:
  - name: handoff
    literals:
      # Change these three to your bucket.
      - HANDOFF_STORE=s3://handoff
      - AWS_ENDPOINT_URL=https://s3.example.com
      - AWS_REGION=us-east-1
      - HANDOFF_REDIS=redis://redis:6379
