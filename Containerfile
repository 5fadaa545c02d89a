# The bases name no registry. Point these at yours if your engine does not resolve short names.
ARG BUILDER=rust:1.95-bookworm
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock LICENSE NOTICE README.md ./
COPY crates crates
# Shown in logs and metrics.
ARG TENON_COMMIT=unknown
RUN cargo install --locked --path crates/tenon --root /out

FROM ${BASE}
# The clouds' APIs are checked against these.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/bin/tenon /usr/local/bin/tenon
COPY LICENSE NOTICE /usr/share/doc/tenon/
# A number, since the kubelet cannot tell whether a name is root's.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tenon"]
