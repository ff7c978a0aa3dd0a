# From the top of the checkout: docker build --file docs/deploy/Dockerfile --tag wasmill .

FROM node:20-bookworm-slim AS node

# Besides Rust, this image has C and C++ compilers, make, pkg-config and the OpenSSL and zlib headers.
FROM rust:1.95-bookworm AS build
# The server's build script builds the web UI with npm.
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target make dist

FROM debian:bookworm-slim
# Unpinned, so that each build gets Debian's security fixes.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 wasmill \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /var/lib/wasmill wasmill \
    && install --directory --owner 10001 --group 10001 --mode 0700 /var/lib/wasmill /var/cache/wasmill
COPY --from=build /src/dist/wasmill /usr/local/bin/wasmill
USER 10001:10001
WORKDIR /var/lib/wasmill
ENV WASMILL_CACHE_DIR=/var/cache/wasmill
EXPOSE 4040 4050
ENTRYPOINT ["wasmill"]
CMD ["serve", "--listen", "0.0.0.0:4040", "--data", "/var/lib/wasmill/data"]
