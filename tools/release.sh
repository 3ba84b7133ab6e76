#!/usr/bin/env bash
# Builds release archives of the handoff command, and their checksums.
#
#   tools/release.sh [--check] DIRECTORY [OS/ARCH ...]
#
# The default is linux and darwin on amd64 and arm64. With --check, this machine's archive is
# unpacked in an empty folder and runs the quick start.
set -euo pipefail

check=false
if [ "${1:-}" = --check ]; then
  check=true
  shift
fi
if [ $# -eq 0 ] || [[ $1 == -* ]]; then
  echo "usage: $0 [--check] DIRECTORY [OS/ARCH ...]" >&2
  exit 2
fi
mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

cd "$(dirname "$0")/.."
version=$(git describe --tags --always --dirty)
host=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
if $check && [[ " $* " != *" $host "* ]]; then
  echo "--check needs an archive for this machine, $host" >&2
  exit 2
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

name_for() { echo "handoff-$version-${1/\//-}"; }

archives=()
for platform in "$@"; do
  name=$(name_for "$platform")
  mkdir -p "$work/$name/configs"
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
    go build -trimpath -ldflags='-s -w' -o "$work/$name/handoff" ./cmd/handoff
  cp -R LICENSE README.md CONTRIBUTING.md docs python "$work/$name"
  cp -R configs/*.yaml configs/log "$work/$name/configs"
  tar -czf "$out/$name.tar.gz" -C "$work" "$name"
  archives+=("$name.tar.gz")
  echo "$out/$name.tar.gz"
done

checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256)
(cd "$out" && "${checksum[@]}" "${archives[@]}" >SHA256SUMS)

if $check; then
  mkdir "$work/check"
  cd "$work/check"
  tar -xzf "$out/$(name_for "$host").tar.gz" --strip-components 1
  env -u HANDOFF_STORE -u HANDOFF_REDIS ./handoff run quickstart --out results
  test -s results/summary.csv
fi
