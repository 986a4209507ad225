# A whole stack on one machine, with every port on loopback: docker compose up --build
# To change the password, set STARFEED_PASSWORD (letters and digits) before the first start.
# For a model of your own, set STARFEED_MODEL to its absolute path.
# For a database that has no roles from roles.sql, set STARFEED_DATABASE_USER.
name: starfeed

x-settings: &settings
  STARFEED_DATABASE_URL: postgresql://${STARFEED_DATABASE_USER:-starfeed_worker}:${STARFEED_PASSWORD:-starfeed}@postgres/warehouse
  STARFEED_AMQP_URL: amqp://starfeed:${STARFEED_PASSWORD:-starfeed}@rabbitmq/
  STARFEED_MODEL: /etc/starfeed/model.toml

x-starfeed: &starfeed
  build: ..
  environment: *settings
  init: true
  read_only: true
  volumes:
    - ${STARFEED_MODEL:-../service/starfeed/model/builtin.toml}:/etc/starfeed/model.toml:ro
    - /tmp # Large messages wait there, so it is on disk and not in memory.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:18.1
    restart: unless-stopped
    environment:
      POSTGRES_USER: starfeed
      POSTGRES_PASSWORD: ${STARFEED_PASSWORD:-starfeed}
      POSTGRES_DB: warehouse
    shm_size: 256m
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - postgres:/var/lib/postgresql
      # These two run once, in a new database.
      - ./roles.sql:/docker-entrypoint-initdb.d/1-roles.sql:ro
      - ./passwords.sql:/docker-entrypoint-initdb.d/2-passwords.sql:ro
    healthcheck:
      # Over TCP: the server that sets up a new database listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=starfeed, --dbname=warehouse]
      interval: 5s
      retries: 24

  rabbitmq:
    image: rabbitmq:4.2.1-management
    restart: unless-stopped
    # The data is kept under the host's name.
    hostname: rabbitmq
    # As root, the health check could create the Erlang cookie first, and lock the broker out.
    user: rabbitmq
    environment:
      # Not guest, whom RabbitMQ admits only from its own host.
      RABBITMQ_DEFAULT_USER: starfeed
      RABBITMQ_DEFAULT_PASS: ${STARFEED_PASSWORD:-starfeed}
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, --quiet, check_port_listener, "5672"]
      interval: 10s
      timeout: 10s
      retries: 12

  migrate:
    <<: *starfeed
    command: [migrate]
    environment:
      <<: *settings
      STARFEED_DATABASE_URL: postgresql://${STARFEED_DATABASE_USER:-starfeed_owner}:${STARFEED_PASSWORD:-starfeed}@postgres/warehouse
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}
      rabbitmq: {condition: service_healthy}

  worker:
    <<: *starfeed
    restart: unless-stopped
    # A worker takes up to 20 s to finish its batch.
    stop_grace_period: 30s
    depends_on:
      migrate: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${STARFEED_PASSWORD:-starfeed}
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/starfeed.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/starfeed.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/starfeed.yml:ro
      - ./grafana/starfeed.json:/etc/grafana/dashboards/starfeed.json:ro
    depends_on: [prometheus]

volumes:
  postgres:
  rabbitmq:
  prometheus:
