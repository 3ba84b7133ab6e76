#!/usr/bin/env bash
# Builds handoff and its GPU runner, handoff-cuda, into a folder (default bin). It needs Go, a C
# compiler and no GPU. CUDA 12's headers come from conda-forge (2 MB), unless HANDOFF_CUDA_HEADERS
# names a CUDA 12 toolkit, such as /usr/local/cuda-12.
#
# It also packs them, with the script that checks a GPU host, as gpu-host.tar.gz.
set -euo pipefail
out=$(realpath -m "${1:-bin}")
cd "$(dirname "$0")/.."
. tools/cuda-env.sh

CGO_ENABLED=0 go build -ldflags='-s -w' -o "$out/handoff" ./cmd/handoff
use_cuda_headers
go build -tags gpu -ldflags='-s -w' -o "$out/handoff-cuda" ./cmd/handoff-cuda
tar -czf "$out/gpu-host.tar.gz" --transform 's,^,gpu-host/,' -C "$PWD/tools/pytorch" gpu_host.py models.py -C "$out" handoff handoff-cuda
echo "built handoff, handoff-cuda and gpu-host.tar.gz in $out"
