# The dashboard, the scheduled job and their history. See docs/deployment.md.
x-closed: &closed
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-history: &history
  HISTORY_DSN: postgresql://healthlib:${HISTORY_PASSWORD:?Put it in .env}@history/healthlib

x-healthlib: &healthlib
  <<: *closed
  build: .
  env_file: .env  # the secrets
  volumes: ["project:/project"]  # healthlib.toml
  init: true
  depends_on:
    history: { condition: service_healthy }

services:
  dashboard:
    <<: *healthlib
    environment: *history
    # Only this machine can connect, and it sees nothing until [dashboard] in the config says who may.
    ports: ["127.0.0.1:8501:8501"]

  job:
    <<: *healthlib
    command: ["sh", "/src/deploy/schedule.sh"]
    environment:
      <<: *history
      DIGEST: weekly  # or daily, or never
      DIGEST_HOUR: "8"
      TZ: UTC

  history:
    <<: *closed
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: healthlib
      POSTGRES_DB: healthlib
      POSTGRES_PASSWORD: ${HISTORY_PASSWORD:?Put it in .env}
    volumes: ["history:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "healthlib"]
      interval: 5s
      retries: 24

volumes:
  project:
  history:
