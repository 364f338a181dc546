# From the top of a checkout: docker build -f deploy/Dockerfile -t baton .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/ \
        -ldflags "-s -w -X github.com/baton-cdc/baton/internal/version.release=$VERSION" ./cmd/... \
    && mkdir -p /skeleton/baton

FROM alpine:3.23
# A job with `schema: all` needs a pg_dump that is as new as its PostgreSQL servers.
RUN apk add --no-cache ca-certificates postgresql18-client
COPY --from=build /out/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /skeleton/ /var/lib/
USER 65532:65532
WORKDIR /var/lib/baton
CMD ["baton", "--help"]
