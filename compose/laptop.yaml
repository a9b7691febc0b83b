# The whole testbed on one machine. No service has a health check, which would disturb timings,
# or a restart policy: a killed node stays dead, as an experiment expects.

x-build: &build
  context: ..
  dockerfile: compose/Dockerfile
  network: host
  args:
    BASE_IMAGE: ${TESTBED_BASE_IMAGE:-debian:bookworm-slim}

x-service: &service
  image: ${COMPOSE_PROJECT_NAME}-node
  pull_policy: never
  stop_grace_period: 5s
  logging:
    driver: json-file
    options: {max-size: 10m}
  depends_on:
    credentials: {condition: service_completed_successfully}

x-client: &client
  TESTBED_BROKER: mqtt://broker:1883
  TESTBED_CREDENTIALS: /secrets/credentials.json

services:
  credentials:
    <<: *service
    command: [python, compose/credentials.py, /secrets]
    depends_on: {}
    network_mode: none
    volumes:
      - node-secrets:/secrets/node
      - sender-secrets:/secrets/sender
      - controller-secrets:/secrets/controller
      - viewer-secrets:/secrets/viewer
      - server-secrets:/secrets/servers

  broker:
    <<: *service
    command: [mosquitto, -c, compose/mosquitto.conf]
    user: mosquitto
    networks: [control, edge]
    ports: ["127.0.0.1::1883"]
    volumes:
      - server-secrets:/secrets/servers:ro
      # For the host's CLI, which reads it through the engine. The broker's own user cannot.
      - controller-secrets:/secrets/controller:ro

  # What nodes pull from, and beside it the sender, which shapes this container's one interface.
  registry:
    <<: *service
    command:
      - bash
      - -c
      - >-
        setpriv --reuid docker-registry --regid docker-registry --clear-groups
        docker-registry serve compose/registry-read.yaml &
        python -m node_agent.sender & wait -n
    hostname: registry
    cap_add: [NET_ADMIN]
    sysctls:
      # A kept-alive connection must not start slowly again after a pause.
      net.ipv4.tcp_slow_start_after_idle: 0
    environment: *client
    networks: [edge]
    volumes:
      - sender-secrets:/secrets:ro
      - images:/var/lib/docker-registry:ro

  registry-push:
    <<: *service
    command: [docker-registry, serve, compose/registry-push.yaml]
    user: docker-registry
    networks: [control]
    ports: ["127.0.0.1::5000"]
    volumes:
      - server-secrets:/secrets/servers:ro
      - images:/var/lib/docker-registry

  node:
    <<: *service
    build: {<<: *build, target: node}
    pull_policy: build
    scale: ${TESTBED_NODES:-4}
    cap_add: [SYS_ADMIN, NET_ADMIN]
    cgroup: private
    # The default profiles block remounting the cgroup tree, and crun's keyring.
    security_opt: [apparmor=unconfined, seccomp=unconfined]
    environment:
      <<: *client
      TESTBED_REGISTRY: http://registry:5000
      TESTBED_STORE: /store
    networks: [edge]
    volumes:
      - node-secrets:/secrets:ro
      # Anonymous, so each replica has its own. A volume, since overlayfs cannot sit on overlayfs.
      - /store

  controller:
    image: ${COMPOSE_PROJECT_NAME}-controller
    build: {<<: *build, target: controller}
    pull_policy: build
    depends_on: [broker, registry, registry-push, node]
    # Ray's object store does not fit Docker's default of 64 MB.
    shm_size: 512m
    environment:
      <<: *client
      TESTBED_PUSH_REGISTRY: http://registry-push:5000
      TESTBED_OWNER_OF: /checkout/compose.yaml
    networks: [control]
    volumes:
      - controller-secrets:/secrets:ro
      - ../results:/results
      # Docker makes a missing results/ as root, so the checkout's owner is read from one of its files.
      - ../compose.yaml:/checkout/compose.yaml:ro

  page:
    <<: *service
    image: ${COMPOSE_PROJECT_NAME}-controller
    command: [python, -m, testbed.live, --results=/results, --bind=0.0.0.0, "--published=${TESTBED_PAGE_PORT:-8470}"]
    read_only: true
    cap_drop: [ALL]
    # To read results whatever their owner's umask.
    cap_add: [DAC_OVERRIDE]
    environment: *client
    networks: [control]
    ports: ["127.0.0.1:${TESTBED_PAGE_PORT:-8470}:8470"]
    volumes:
      - viewer-secrets:/secrets:ro
      - ../results:/results:ro

networks:
  control:
  # Nodes reach the broker and the read-only registry, and nothing beyond.
  edge: {internal: true}

volumes:
  node-secrets:
  sender-secrets:
  controller-secrets:
  viewer-secrets:
  server-secrets:
  images:
