# The whole stack, sending to the mock: outbox, relay, RabbitMQ, gateway, PostgreSQL and Prometheus.
#
#   cd deploy/compose
#   for name in STACK_PASSWORD SHOP_KEY ON_CALL_TOKEN SECOND_TOKEN; do
#       echo "$name=$(openssl rand -hex 32)"
#   done > .env
#   docker compose up --build
name: didsend

x-didsend: &didsend
  build: { context: ../.., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  volumes: ["./didsend.toml:/etc/didsend/didsend.toml:ro"]
  env_file: .env
  depends_on:
    postgres: { condition: service_healthy }

services:
  gateway:
    <<: *didsend
    ports: ["127.0.0.1:8080:8080"]
    # Longer than any vendor's `timeout`, or a stop leaves the calls in flight UNKNOWN.
    # This also covers SMTP's `reply_timeout`. A stop ends as soon as the calls have.
    stop_grace_period: 12m

  relay:
    <<: *didsend
    command: [relay]

  vendor:
    <<: *didsend
    command: [mock, --rough, --listen, "0.0.0.0:8090"]
    ports: ["127.0.0.1:8090:8090"]

  postgres:
    image: postgres:17
    ports: ["127.0.0.1:5433:5432"]
    restart: unless-stopped
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${STACK_PASSWORD:?write .env first, as the top of compose.yaml shows}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./outbox.sql:/docker-entrypoint-initdb.d/outbox.sql:ro
    healthcheck:
      # Over TCP, since the server that runs outbox.sql listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shop]
      interval: 2s
      retries: 30

  rabbitmq:
    image: rabbitmq:4
    ports: ["127.0.0.1:5673:5672"]
    # Its data is kept under the host's name.
    hostname: rabbitmq
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: shop
      RABBITMQ_DEFAULT_PASS: ${STACK_PASSWORD}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro

volumes:
  postgres:
  rabbitmq:
