# A cluster that follows the demo job. `make .env` writes the two passwords that it needs.
#   docker compose up --scale worker=4

x-shardmill: &shardmill
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  # Whatever you add to .env, such as the ${NAME} variables of your job, reaches the containers.
  env_file: .env
  environment:
    SHARDMILL_REDIS_URL: redis://:${REDIS_PASSWORD:?run make .env first}@redis:6379/0
    SHARDMILL_LOGIN: ${SHARDMILL_LOGIN:?run make .env first}
  depends_on:
    redis: {condition: service_healthy}

x-check: &check
  interval: 15s
  timeout: 10s
  retries: 3
  start_period: 15s

services:
  redis:
    image: redis:7.2-alpine
    restart: unless-stopped
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?run make .env first}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env first}
    volumes: [redis:/data]
    healthcheck:
      <<: *check
      interval: 3s
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  producer:
    <<: *shardmill
    command: [produce, job.yaml, --follow]
    volumes: [job:/job]
    healthcheck:
      <<: *check
      test: [CMD, shardmill, health, job.yaml]

  worker:
    <<: *shardmill
    command: [worker, --concurrency, "1"]
    # The volume has to be there at the same path, for the job's target folders.
    volumes: [job:/job]
    healthcheck:
      <<: *check
      test: [CMD, shardmill, health]
    depends_on:
      producer: {condition: service_started}

  flower:
    <<: *shardmill
    command: [flower, --address, 0.0.0.0, --port, "5555"]
    ports: [127.0.0.1:5555:5555]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]

  dashboard:
    <<: *shardmill
    command: [dashboard, --address, 0.0.0.0, --port, "8080"]
    ports: [127.0.0.1:8080:8080]
    volumes: [job:/job]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/healthz')"]
    depends_on:
      producer: {condition: service_started}

volumes:
  redis:
  job:
