# gShare on one host. `./make-env https://gshare.example.org` writes its .env. See docs/operate/install.md.
name: gshare

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: {driver: local}  # Unlike the default, it rotates.

x-gshare: &gshare
  <<: *confined
  image: ${GSHARE_IMAGE:-gshare:local}
  pull_policy: ${GSHARE_PULL_POLICY:-never}  # Or a stranger's image of this name could stand in for a missing build.
  init: true
  stop_grace_period: 30s
  tmpfs: ["/tmp:mode=1777,size=1g"]
  networks: [stores, default]
  env_file: [.env]
  environment:
    DATABASE_URL: postgresql://gshare:${POSTGRES_PASSWORD:?run ./make-env}@postgres:5432/gshare
    REDIS_URL: redis://:${REDIS_PASSWORD:?run ./make-env}@redis:6379/0
    GSHARE_SECRET_KEY: ${GSHARE_SECRET_KEY:?run ./make-env}
    GSHARE_PUBLIC_URL: ${GSHARE_PUBLIC_URL:?run ./make-env}
    GSHARE_SESSION_DOMAIN: ${GSHARE_SESSION_DOMAIN:-}
    GSHARE_DATA_DIR: /tmp/gshare
    GSHARE_LOG_FORMAT: ${GSHARE_LOG_FORMAT:-json}
    GSHARE_SESSION_EGRESS: ${GSHARE_SESSION_EGRESS:-internet}
  depends_on:
    bootstrap: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-showing-life: &showing-life
  test: [CMD-SHELL, 'test -n "$$(find "$${TMPDIR:-/tmp}/gshare-alive" -mmin -1)"']
  interval: 15s
  start_period: 60s

services:
  postgres:
    <<: *confined
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: gshare
      POSTGRES_DB: gshare
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    shm_size: 256m
    networks: [stores]
    healthcheck:
      # Over TCP, because the server that makes a new database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gshare]
      interval: 5s
      start_period: 60s

  redis:
    <<: *confined
    image: redis:7
    user: redis
    # It holds nothing that has to be kept.
    command: [redis-server, --save, "", --appendonly, "no", --requirepass, "${REDIS_PASSWORD:?run ./make-env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run ./make-env}
    networks: [stores]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  bootstrap:
    <<: *gshare
    build:
      context: ../..
      dockerfile: deploy/images/gshare/Dockerfile
    command: [bootstrap]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  web:
    <<: *gshare
    command: [web, --host, 0.0.0.0, --port, "8000"]
    # Plain HTTP, so by default only a proxy on this host reaches it.
    ports: ["${GSHARE_PUBLISH:-127.0.0.1:8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - |
          import http.client, sys
          web = http.client.HTTPConnection("127.0.0.1", 8000)
          web.request("GET", "/readyz")
          sys.exit(web.getresponse().status != 200)
      interval: 15s
      timeout: 5s
      start_period: 60s

  worker:
    <<: *gshare
    command: [worker]
    healthcheck: *showing-life

  beat:
    <<: *gshare
    command: [beat]
    healthcheck: *showing-life

networks:
  stores: {internal: true}

volumes:
  postgres:
