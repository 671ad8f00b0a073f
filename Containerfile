# The worker's image. harness builds each stage by itself, on top of the one before, and tags it
# with the hash of what went into it. It leaves out the stages that a run has no use for. Under the
# worker it may add a layer with the project's dependencies, made by worker-image/install-dependencies.

# The default environment. `--image` replaces this stage.
FROM debian:bookworm-slim AS tools
COPY packages.txt /tmp/packages.txt
RUN export DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin:/sbin:/bin \
 && apt-get update \
 && grep -v '^#' /tmp/packages.txt | xargs apt-get install --yes --no-install-recommends \
 && rm -rf /var/lib/apt/lists/* /tmp/packages.txt
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8

# Where the running program is not for the engine's system, the worker is compiled from its sources.
FROM rust:1.100-slim-bookworm AS compiler
COPY source/ /source/
RUN cd /source \
 && RUSTFLAGS='-C target-feature=+crt-static' CARGO_PROFILE_RELEASE_LTO=false \
    cargo install --locked --no-default-features --jobs 2 --path . --root /compiled \
    --target "$(rustc --print host-tuple)" \
 && rm -rf /source

FROM tools AS compiled-worker
COPY --from=compiler /compiled/bin/ /harness/bin/
COPY python/ /harness/python/

# On Linux it is the running program with its loader and libraries, which suits any base image.
FROM tools AS worker
COPY bin/ /harness/bin/
COPY python/ /harness/python/
