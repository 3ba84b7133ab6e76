# The coordinator, and workers for CPUs. From the repository's root:
#   docker build -f deploy/Dockerfile -t handoff:cpu .
FROM golang:1.26-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -ldflags='-s -w' -o /out/handoff ./cmd/handoff

FROM debian:trixie-slim
# curl is for health checks.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /cache
COPY --from=build /out/ /usr/local/bin/
COPY LICENSE /usr/share/doc/handoff/
USER 10001:10001
ENV XDG_CACHE_HOME=/cache
ENTRYPOINT ["handoff"]
CMD ["--help"]
