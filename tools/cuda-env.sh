# shellcheck shell=bash
# Sourced by the GPU scripts, from the repository's root: installs CUDA's pieces from conda-forge, and
# points cgo at them. Downloads and builds are kept in HANDOFF_CUDA_TOOLS.

cuda_tools=${HANDOFF_CUDA_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/handoff/cuda-tools}
cuda_target=targets/$(uname -m | sed 's/aarch64/sbsa/')-linux

# conda_prefix NAME PACKAGE... prints the folder that holds exactly those packages, installing them once.
conda_prefix() {
  local prefix conda
  prefix=$cuda_tools/$1-$(echo "$@" | cksum | cut -d' ' -f1)
  shift
  if [ ! -e "$prefix/.complete" ]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
      echo "micromamba, mamba or conda is needed to fetch $*" >&2
      return 1
    }
    rm -rf "$prefix"
    mkdir -p "$cuda_tools"
    "$conda" create -q -y -p "$prefix" --no-deps --override-channels -c conda-forge "$@" >&2 || return 1
    touch "$prefix/.complete"
  fi
  echo "$prefix"
}

# use_cuda_headers sets cuda_headers, and the flags for building with the tag `gpu`. gorgonia.org/cu
# needs the headers of CUDA 12; what is built with them runs on the drivers of CUDA 12 and 13.
use_cuda_headers() {
  if [ -n "${HANDOFF_CUDA_HEADERS:-}" ]; then
    cuda_headers=$HANDOFF_CUDA_HEADERS
  else
    local platform
    platform=linux-$(uname -m | sed 's/x86_64/64/')
    cuda_headers=$(conda_prefix headers "cuda-driver-dev_$platform=12.9.79" "cuda-cudart-dev_$platform=12.9.79" \
      "cuda-crt-dev_$platform=12.9.86")/$cuda_target
  fi
  export CGO_ENABLED=1
  export CGO_CFLAGS="-O2 -I$cuda_headers/include -Wno-deprecated-declarations"
  export CGO_LDFLAGS="-L$cuda_headers/lib/stubs -L$cuda_headers/lib64/stubs"
}
