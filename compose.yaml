# The dashboard and the scheduled job, on one volume. See docs/deployment.md.
x-healthlib: &healthlib
  build: .
  env_file: .env  # the secrets
  volumes: ["project:/project"]  # healthlib.toml and the history
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  dashboard:
    <<: *healthlib
    # Only this machine can connect, and it sees nothing until [dashboard] in the config says who may.
    ports: ["127.0.0.1:8501:8501"]

  job:
    <<: *healthlib
    command: ["sh", "/src/deploy/schedule.sh"]
    environment:
      DIGEST: weekly  # or daily, or never
      DIGEST_HOUR: "8"
      TZ: UTC

volumes:
  project:
