# A three-instance cluster to try on one machine: docker compose up --build
# Every port is published on loopback only, because the passwords are public.
name: weirmq

x-instance: &instance
  build:
    context: .
    dockerfile: tools/deploy/Dockerfile
    args:
      COMMIT: ${COMMIT:-}
  environment:
    WEIRMQ_STORE: minio://store:9000/weirmq?insecure=true
    AWS_ACCESS_KEY_ID: weirmq
    AWS_SECRET_ACCESS_KEY: &store-secret ${STORE_SECRET:-weirmq-local-secret}
    WEIRMQ_USER: admin:${WEIRMQ_PASSWORD:-admin}:admins
    WEIRMQ_ADMIN_GROUP: admins
    WEIRMQ_AMQP: 0.0.0.0:5672
    WEIRMQ_MQTT: 0.0.0.0:1883
    WEIRMQ_HISTORY: 7d
    WEIRMQ_DRAIN_WAIT: 1s # HAProxy notices within half of that
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    OTEL_METRICS_EXPORTER: none # Jaeger takes only traces
  depends_on:
    store:
      condition: service_healthy
  mem_limit: 640m
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 30s
  restart: unless-stopped

services:
  store:
    image: pgsty/silo:RELEASE.2026-11-12T00-00-00Z # the maintained fork of MinIO
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: weirmq
      MINIO_ROOT_PASSWORD: *store-secret
      MINIO_IDLE_TIMEOUT: 3s # how long a writer that freezes mid-PUT locks the key
      MINIO_UPDATE: "off"
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/ready"]
      interval: 2s
      retries: 30
    volumes:
      - store:/data
    restart: unless-stopped

  weirmq-1: *instance
  weirmq-2: *instance
  weirmq-3: *instance

  haproxy:
    image: haproxy:3.4.6-alpine
    volumes:
      - ./tools/deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    ports:
      - 127.0.0.1:61616:61616 # OpenWire
      - 127.0.0.1:61613:61613 # STOMP
      - 127.0.0.1:5672:5672 # AMQP
      - 127.0.0.1:1883:1883 # MQTT
      - 127.0.0.1:8161:8161 # HTTP
    depends_on: [weirmq-1, weirmq-2, weirmq-3]
    restart: unless-stopped

  jaeger:
    image: jaegertracing/jaeger:2.22.0
    ports:
      - 127.0.0.1:16686:16686
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./tools/deploy/monitoring:/etc/prometheus:ro
    configs:
      - {source: weirmq-password, target: /run/weirmq-password}
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.0.2
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${WEIRMQ_PASSWORD:-admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/weirmq.json
    volumes:
      - ./tools/deploy/monitoring/dashboard.json:/etc/grafana/dashboards/weirmq.json:ro
      - ./tools/deploy/monitoring/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/weirmq.yml:ro
      - ./tools/deploy/monitoring/grafana-datasource.yml:/etc/grafana/provisioning/datasources/weirmq.yml:ro
    ports:
      - 127.0.0.1:3000:3000
    depends_on: [prometheus]
    restart: unless-stopped

configs:
  weirmq-password:
    content: ${WEIRMQ_PASSWORD:-admin}

volumes:
  store:
