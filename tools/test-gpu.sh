#!/usr/bin/env bash
# Tests the CUDA backend on a machine without a GPU (x86-64 Linux, with g++): against the test doubles
# in gpu/testdata/doubles, and against the real NVRTC and cuDNN, which it fetches from conda-forge.
#
#   tools/test-gpu.sh              every suite
#   tools/test-gpu.sh COMMAND...   a command in that environment, such as go test -tags gpu ./gpu
set -euo pipefail
cd "$(dirname "$0")/.."
. tools/cuda-env.sh
use_cuda_headers
nvidia=$(conda_prefix libraries cuda-nvrtc=13.0.88 cuda-nvrtc-dev=13.0.88 libcudnn=9.20.0.48 libcudnn-dev=9.20.0.48 libcublas=13.0.0.19)
oldest=$(conda_prefix oldest cuda-nvrtc=12.1.105 cuda-driver-dev_linux-64=12.1.105)
newest=$(conda_prefix newest cuda-driver-dev_linux-64=13.0.96)

doubles=$cuda_tools/doubles-$(cat gpu/testdata/doubles/* | cksum | cut -d' ' -f1)
if [ ! -e "$doubles/.complete" ]; then
  mkdir -p "$doubles"
  cp gpu/testdata/doubles/{device,launch}.h "$doubles"
  # As one unit, the standard library's headers are compiled once.
  printf '#include "%s"\n' gpu/testdata/doubles/*.cc |
    g++ -std=c++17 -O2 -fopenmp-simd -Wall -shared -fPIC -fno-semantic-interposition -fno-strict-aliasing -fcf-protection=none \
      -I. -isystem "$cuda_headers/include" -isystem "$nvidia/include" -isystem "$nvidia/$cuda_target/include" \
      -Wl,-soname,libcuda.so.1 -Wl,-Bsymbolic -o "$doubles/libcuda.so.1" -x c++ - -ldl
  for name in libnvrtc.so.12 libcudnn.so.9 libcublasLt.so.12; do
    ln -sf libcuda.so.1 "$doubles/$name"
  done
  touch "$doubles/.complete"
fi

export LD_LIBRARY_PATH=$doubles HANDOFF_TEST_DRIVER=1
export HANDOFF_CUDA_LIBS=$doubles HANDOFF_CUDA_CACHE=$doubles/cache
export HANDOFF_TEST_NVIDIA_LIBS=$nvidia/lib HANDOFF_TEST_OLDEST_LIBS=$oldest/lib
export HANDOFF_TEST_DRIVER_STUBS=$oldest/$cuda_target/lib/stubs/libcuda.so:$newest/$cuda_target/lib/stubs/libcuda.so
if [ $# -gt 0 ]; then
  exec "$@"
fi
go test -tags gpu -count=1 -timeout 30m ./gpu/... ./cmd/handoff-cuda
