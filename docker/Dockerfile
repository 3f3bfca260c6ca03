# From the root of the checkout:
#
#   docker build -f docker/Dockerfile -t pgsteel .                    the binary alone
#   docker build -f docker/Dockerfile -t pgsteel --target plugins .   with Deno, for isolated plugins
ARG DENO_VERSION=2.8.0

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION="$VERSION" BINARY=/out/usr/local/bin/pgsteel \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
    && install -D -m 644 LICENSE /out/usr/share/doc/pgsteel/LICENSE

FROM denoland/deno:bin-$DENO_VERSION AS deno

FROM debian:trixie-slim AS plugins
COPY --from=deno /deno /usr/local/bin/deno
COPY --from=build /out /
RUN useradd --uid 65532 --create-home pgsteel
USER 65532
ENTRYPOINT ["/usr/local/bin/pgsteel"]
CMD ["run"]

FROM scratch
COPY --from=build /out /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/pgsteel"]
CMD ["run"]
