# `docker compose up` builds and starts everything. See docs/operations.md.
# Settings go in a file named .env beside this one: PUBLIC_HOST, and any BANDWATCH_* variable.
name: bandwatch

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # unlike the default, it rotates

x-ours: &ours
  <<: *confined
  image: bandwatch:0.1.0
  pull_policy: never  # `provision` builds it
  init: true
  read_only: true
  tmpfs: [/tmp]

x-service: &service
  <<: *ours
  restart: unless-stopped
  stop_grace_period: 15s
  env_file: [{path: .env, required: false}]
  environment: &settings
    BANDWATCH_HOST: 0.0.0.0
    BANDWATCH_METRICS_HOST: 0.0.0.0
    BANDWATCH_METRICS_PORT: 7401  # plain HTTP: never publish it
    BANDWATCH_SECRETS_DIR: /secrets/services
    BANDWATCH_KAFKA: kafka:9092
    BANDWATCH_KAFKA_WAIT_S: 600
    BANDWATCH_PARTITIONS: ${BANDWATCH_PARTITIONS:-4}
    BANDWATCH_KAFKA_BUDGET: ${BANDWATCH_KAFKA_BUDGET:-4GiB}
    BANDWATCH_MODEL_STORE: ${BANDWATCH_MODEL_STORE:-/models}
    BANDWATCH_INGEST_ADDRESS: ingest:7410
    BANDWATCH_PREPROCESS_ADDRESS: preprocess:7420
    BANDWATCH_CLASSIFY_ADDRESS: classify:7430
    BANDWATCH_HISTORY_ADDRESS: history:7440
    BANDWATCH_TRAIN_ADDRESS: train:7450
  volumes:
    - &secrets service-secrets:/secrets/services:ro
    - &models models:/models
  networks: [default, broker]
  depends_on:
    provision: &done {condition: service_completed_successfully}
    kafka: &healthy {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python3
      - -Sc
      - >-
        import http.client as h; c = h.HTTPConnection("127.0.0.1:7401"); c.request("GET", "/healthz");
        r = c.getresponse(); print(r.read().decode()); raise SystemExit(r.status != 200)
    interval: 10s
    timeout: 5s
    start_period: 2m

x-operator: &operator
  <<: *ours
  environment:
    BANDWATCH_CONFIG: /secrets/operator/inside.toml

services:
  provision:
    <<: *ours
    build: {context: ., target: server}
    pull_policy: build
    command: [provision, /secrets, --name, "${PUBLIC_HOST:-localhost}"]
    network_mode: none
    volumes:
      - operator-secrets:/secrets/operator
      - service-secrets:/secrets/services
      - grafana-secrets:/secrets/grafana

  kafka:
    <<: *confined
    image: apache/kafka:4.1.1
    restart: unless-stopped
    stop_grace_period: 1m
    # Kafka takes a write that fails while it recovers for a corrupt log, and empties that.
    command:
      - sh
      - -c
      - >-
        df -Pk /var/lib/kafka/data | awk 'NR == 2 && $$4 < 65536 {print "the disk is full"; exit 1}'
        && exec /etc/kafka/docker/run
    environment:
      CLUSTER_ID: YmFuZHdhdGNoLWthZmthMQ
      KAFKA_HEAP_OPTS: -Xmx512m
      KAFKA_LOG4J_ROOT_LOGLEVEL: WARN
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1  # nothing else has a copy: on disk, then acknowledged
      # Trimmed records count against the budget until the broker frees them.
      KAFKA_LOG_RETENTION_CHECK_INTERVAL_MS: 1000
      KAFKA_LOG_CLEANER_DEDUPE_BUFFER_SIZE: 16777216
    volumes: [kafka:/var/lib/kafka/data]
    networks: [broker]
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9092"]
      interval: 5s
      start_period: 2m

  ingest:
    <<: *service
    command: [serve, ingest]
    ports: ["7410:7410"]

  preprocess:
    <<: *service
    command: [serve, preprocess]
    ports: ["7420:7420"]

  classify:
    <<: *service
    command: [serve, classify]
    ports: ["7430:7430"]

  # Further workers, which need no port. Prometheus finds them by their alias.
  more-preprocess:
    <<: *service
    command: [serve, preprocess]
    scale: ${MORE_PREPROCESS:-0}
    networks: {default: {aliases: [preprocess]}, broker: {}}

  more-classify:
    <<: *service
    command: [serve, classify]
    scale: ${MORE_CLASSIFY:-0}
    networks: {default: {aliases: [classify]}, broker: {}}

  history:
    <<: *service
    command: [serve, history]
    ports: ["7440:7440"]
    volumes: [*secrets, history:/data]

  train:
    <<: *service
    command: [serve, train]
    ports: ["7450:7450"]
    environment:
      <<: *settings
      BANDWATCH_CACHE_DIR: /data
    volumes: [*secrets, *models, train-cache:/data]

  console:
    <<: *service
    command: [serve, console]
    ports: ["7460:7460"]
    environment:
      <<: *settings
      TMPDIR: /data  # dropped recordings, up to 2 GiB, which /tmp would hold in memory
    volumes: [*secrets, uploads:/data]
    networks: [default]
    depends_on: {provision: *done}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.13.0
    restart: unless-stopped
    read_only: true
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --storage.tsdb.retention.size=2GB
      - --web.cors.origin=^$$  # by default, any web page may read it
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 1m

  grafana:
    <<: *confined
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    user: "10001:0"  # the owner of its password
    env_file: [monitoring/grafana/settings.env]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./monitoring/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./monitoring/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./monitoring/grafana/dashboards:/etc/bandwatch/dashboards:ro
      - grafana-secrets:/secrets/grafana:ro
      - grafana:/var/lib/grafana
    depends_on: {provision: *done}
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 2m

  # `docker compose --profile demo up` adds a simulated dongle, with a sensor's token of its own.
  demo-enrol:
    <<: *operator
    profiles: [demo]
    command: [enrol, demo, --replace, --host, ingest, --out, /data/demo.toml]
    volumes: [&operator-secrets operator-secrets:/secrets/operator:ro, demo:/data]
    depends_on: {ingest: *healthy}

  demo:
    <<: *ours
    profiles: [demo]
    restart: unless-stopped
    command: [sensor, simulated, --center, 433.92M, --config, /data/demo.toml]
    volumes: [demo:/data]
    depends_on: {demo-enrol: *done}

  # `docker compose run --rm cli status` runs any command as the operator.
  cli:
    <<: *operator
    profiles: [tools]
    volumes: [*operator-secrets]

  # tar, over the volumes that a backup needs. It runs as root to keep their owners.
  archive:
    <<: *ours
    profiles: [tools]
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    logging: {driver: none}  # its output holds secrets
    tmpfs: [/volumes]
    entrypoint: [tar, --numeric-owner, -C, /volumes]
    volumes:
      - kafka:/volumes/kafka
      - models:/volumes/models
      - history:/volumes/history
      - operator-secrets:/volumes/operator-secrets

networks:
  broker: {internal: true}

volumes:
  operator-secrets:
  service-secrets:
  grafana-secrets:
  kafka:
  models:
  history:
  train-cache:
  uploads:
  prometheus:
  grafana:
  demo:
