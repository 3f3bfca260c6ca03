# PostgreSQL and the service. Choose the three passwords; there are no defaults.
#
#   export POSTGRES_PASSWORD=... APP_PASSWORD=... SERVICE_PASSWORD=...
#   docker compose -f docker/compose.yaml up --build --detach
#   PGPASSWORD=$APP_PASSWORD psql -h 127.0.0.1 -U app app
name: pgsteel

x-pgsteel: &pgsteel
  build:
    context: ..
    dockerfile: docker/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the superuser postgres}
      APP_PASSWORD: ${APP_PASSWORD:?choose a password for the role app}
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes:
      - data:/var/lib/postgresql/data
      - ./init.sql:/docker-entrypoint-initdb.d/init.sql:ro
    healthcheck:
      # Over TCP, since the server that runs init.sql listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # Only this step gets the superuser's password.
  install:
    <<: *pgsteel
    command: [install, --service-role, pgsteel]
    environment:
      PGSTEEL_DSN: postgres://postgres@postgres/app
      PGPASSWORD: ${POSTGRES_PASSWORD}
      PGSTEEL_SERVICE_PASSWORD: ${SERVICE_PASSWORD:?choose a password for the role pgsteel}
    depends_on:
      postgres: { condition: service_healthy }

  pgsteel:
    <<: *pgsteel
    environment:
      PGSTEEL_DSN: postgres://pgsteel@postgres/app
      PGPASSWORD: ${SERVICE_PASSWORD}
    depends_on:
      install: { condition: service_completed_successfully }
    restart: unless-stopped

volumes:
  data:
