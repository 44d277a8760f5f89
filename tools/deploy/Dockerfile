# From the root of the repository: docker build --build-arg COMMIT="$(git rev-parse HEAD)" -f tools/deploy/Dockerfile -t weirmq .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG COMMIT
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X github.com/weirmq/weirmq/broker/internal/build.stamped=$COMMIT" -o /weirmq ./cmd/weirmq

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /weirmq /weirmq
USER 65532:65532
# Loopback is of no use in a container. Listening beyond it needs users, or --allow-anonymous.
ENV WEIRMQ_DEFAULT_HOST=0.0.0.0
# AMQP and MQTT open with WEIRMQ_AMQP=0.0.0.0:5672 and WEIRMQ_MQTT=0.0.0.0:1883, or with connectors in the file.
EXPOSE 61616 61613 5672 1883 8161 61617
ENTRYPOINT ["/weirmq"]
CMD ["serve"]
