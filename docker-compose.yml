# Temporal on Postgres, its web UI, an S3 server for files and one worker, for a single machine. Only S3 authenticates its callers, so
# every published port is on loopback. See docs/servers.md.
name: longloop

x-postgres-password: &postgres-password ${POSTGRES_PASSWORD:-temporal}

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: longloop
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-longloop}

x-job: &job
  image: temporalio/admin-tools:1.31.4
  entrypoint: [/bin/sh]
  volumes:
    - ./docker:/scripts:ro

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 60s

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *postgres-password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      # Over TCP, because the temporary server that sets up a new volume answers on the Unix socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]

  # Makes or upgrades Temporal's two databases, then exits.
  schema:
    <<: *job
    command: [/scripts/set-up-schema.sh]
    environment:
      SQL_PASSWORD: *postgres-password
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.4
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *postgres-password
      # The image's default is 4. The number is fixed when the database is made, and a later change is ignored.
      NUM_HISTORY_SHARDS: ${NUM_HISTORY_SHARDS:-64}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/longloop.yaml
    volumes:
      - ./docker/dynamic-config.yaml:/etc/temporal/config/dynamicconfig/longloop.yaml:ro
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, '7233']
    depends_on:
      schema: { condition: service_completed_successfully }

  # Makes the `default` namespace, with a retention of ten years and the search attributes, then exits.
  namespace:
    <<: *job
    command: [/scripts/set-up-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: { condition: service_healthy }

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:8080/']
    depends_on:
      temporal: { condition: service_healthy }

  # The file store.
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -ip=s3, -ip.bind=0.0.0.0, -s3, -master.telemetry=false]
    environment: *s3-keys
    volumes:
      - files:/data
    ports:
      - 127.0.0.1:8333:8333
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:8333/healthz']

  # Makes the bucket, then exits.
  bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [/bin/sh, -c]
    command: ["echo 's3.bucket.create -name longloop' | weed shell -master=s3:9333"]
    depends_on:
      s3: { condition: service_healthy }

  # Its command and health check are in the Dockerfile. It runs as the user `node`, and is healthy while /metrics answers.
  worker:
    build: .
    restart: unless-stopped
    init: true
    environment:
      <<: *s3-keys
      TEMPORAL_ADDRESS: temporal:7233
      LONGLOOP_FILES: s3://longloop
      AWS_ENDPOINT_URL_S3: http://s3:8333
      AWS_REGION: us-east-1
    # On SIGTERM a worker lets its running tools finish, and a tool's default timeout is ten minutes.
    stop_grace_period: 11m
    depends_on:
      temporal: { condition: service_healthy }
      namespace: { condition: service_completed_successfully }
      bucket: { condition: service_completed_successfully }

volumes:
  postgres:
  files:
