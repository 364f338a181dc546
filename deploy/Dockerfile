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

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
# A large MySQL transaction, and the rows that a repair compares, are spooled to /tmp.
COPY --from=build --chown=65532:65532 /skeleton/baton /tmp
COPY --from=build --chown=65532:65532 /skeleton/ /var/lib/
ENV PATH=/usr/local/bin
USER 65532:65532
WORKDIR /var/lib/baton
CMD ["baton", "--help"]
