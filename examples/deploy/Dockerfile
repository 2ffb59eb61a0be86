# UNTESTED: no container engine has built or run this file.
#
# From the repository's root:
#
#   docker build -f examples/deploy/Dockerfile --target coordinator -t buildwright .
#   docker run -p 127.0.0.1:8010:8010 -v "$PWD/config:/etc/buildwright:ro" -v buildwright:/var/lib/buildwright buildwright
#
#   docker build -f examples/deploy/Dockerfile --target worker -t buildwright-worker .
#   docker run --stop-timeout 43200 -e BUILDWRIGHT_URL -e BUILDWRIGHT_WORKER -e BUILDWRIGHT_WORKER_TOKEN \
#     -v worker:/var/lib/buildwright buildwright-worker

FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
# One at a time, so that the worker gets none of the coordinator's features.
RUN cargo build --release --locked --package buildwright \
 && cargo build --release --locked --package buildwright-worker

FROM debian:bookworm-slim AS base
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home --home-dir /var/lib/buildwright buildwright
WORKDIR /var/lib/buildwright
VOLUME /var/lib/buildwright

# Enough for a CMake project. Add what your builders need.
FROM base AS worker
RUN apt-get update \
 && apt-get install --yes --no-install-recommends build-essential cmake ninja-build python3 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/buildwright-worker /usr/local/bin/
USER 10001
# tini reaps the processes that steps leave behind.
ENTRYPOINT ["tini", "--", "buildwright-worker"]
CMD ["run", "--dir", "/var/lib/buildwright/worker"]

FROM base AS coordinator
COPY --from=build /src/target/release/buildwright /usr/local/bin/
USER 10001
EXPOSE 8010
ENTRYPOINT ["tini", "--", "buildwright"]
CMD ["serve", "--config", "/etc/buildwright/builders.yaml", "--data", "/var/lib/buildwright/data", "--listen", "0.0.0.0:8010"]
