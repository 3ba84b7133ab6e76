#!/usr/bin/env bash
# Writes fresh credentials for docker-compose.yml to a file (default: .env beside it), with the
# variables that point handoff on this machine at that cluster.
set -euo pipefail
file=${1:-$(dirname "$0")/../.env}
if [ -e "$file" ]; then
  echo "$file exists; delete it first to replace the credentials" >&2
  exit 1
fi

random() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

umask 077
cat >"$file" <<END
HANDOFF_REDIS_PASSWORD=$(random)
HANDOFF_S3_SECRET=$(random)
HANDOFF_TOKEN=$(random)

# For commands on this machine: set -a; . ./.env; set +a
HANDOFF_STORE=s3://handoff
HANDOFF_REDIS=redis://127.0.0.1:6379
AWS_ENDPOINT_URL=http://127.0.0.1:8333
AWS_REGION=us-east-1
AWS_ACCESS_KEY_ID=handoff
AWS_SECRET_ACCESS_KEY=\${HANDOFF_S3_SECRET}
AWS_SESSION_TOKEN=
END
echo "wrote $file"
