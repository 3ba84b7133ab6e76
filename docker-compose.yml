# A cluster on one machine; docs/containers.md explains it.
#   deploy/make-env.sh
#   docker compose up -d --build --scale worker=2     # add --profile gpu after "compose" for a GPU
name: handoff

# The secret has a name of its own, so that the AWS credentials of a shell never end up here.
x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: handoff
  AWS_SECRET_ACCESS_KEY: ${HANDOFF_S3_SECRET:?run deploy/make-env.sh first}

x-image: &image
  build: {context: ., dockerfile: deploy/Dockerfile}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-handoff: &handoff
  <<: *image
  restart: unless-stopped
  environment:
    <<: *s3-credentials
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_REGION: us-east-1
    HANDOFF_STORE: s3://handoff
    HANDOFF_REDIS: redis://redis:6379
    HANDOFF_REDIS_PASSWORD: &redis-password ${HANDOFF_REDIS_PASSWORD:?run deploy/make-env.sh first}
    HANDOFF_TOKEN: ${HANDOFF_TOKEN:?run deploy/make-env.sh first}
  depends_on:
    redis: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}

x-health: &health
  interval: 10s
  timeout: 5s
  start_period: 60s

x-worker: &worker
  <<: *handoff
  # Longer than a drain, in which running jobs save a checkpoint and are handed back.
  stop_grace_period: 45s
  volumes: ["cache:/cache"]
  healthcheck:
    <<: *health
    test: [CMD, curl, -fsS, "http://127.0.0.1:7421/healthz"]

services:
  redis:
    image: redis:8
    restart: unless-stopped
    command:
      - redis-server
      - --bind
      - 0.0.0.0
      - --port
      - "6379"
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - *redis-password
    environment:
      REDISCLI_AUTH: *redis-password
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -dir=/data
      # The master, volume and filer ports check no credentials, so they stay inside the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *s3-credentials
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    stop_grace_period: 30s
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  # Creates the bucket unless it exists, and exits.
  bucket:
    <<: *image
    entrypoint: [sh, -ec]
    command:
      - |
        bucket() {
          printf 'user = "%s:%s"\n' "$$AWS_ACCESS_KEY_ID" "$$AWS_SECRET_ACCESS_KEY" |
            curl --config - -fsS -o /dev/null --retry 5 --aws-sigv4 aws:amz:us-east-1:s3 \
              -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$$@" http://s3:8333/handoff
        }
        bucket --head 2>/dev/null || bucket -X PUT
    environment: *s3-credentials
    depends_on:
      s3: {condition: service_healthy}

  coordinator:
    <<: *handoff
    command: [coordinator, "--listen=0.0.0.0:7420"]
    ports: ["127.0.0.1:7420:7420"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:7420/healthz"]

  worker:
    <<: *worker
    command: [worker, "--listen=0.0.0.0:7421"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: ., dockerfile: deploy/Dockerfile.cuda}
    command: [worker, "--gpus=${HANDOFF_GPUS:-0}", "--listen=0.0.0.0:7421"]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  redis:
  s3:
  cache:
