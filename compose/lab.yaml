# A lab's servers: what differs from laptop.yaml, on top of which `testbed lab` lays this file.
# Hosts get TLS and their own passwords on the lab's address. The controller's ports stay on loopback.

x-server: &server
  restart: unless-stopped
  # A change in either has Compose replace the servers.
  labels:
    edge-testbed.inventory: ${TESTBED_LAB_INVENTORY}
    edge-testbed.credentials: ${TESTBED_LAB_CREDENTIALS}
  depends_on:
    lab-credentials: {condition: service_completed_successfully}

services:
  lab-credentials:
    image: ${COMPOSE_PROJECT_NAME}-node
    pull_policy: never
    command: [python, compose/lab_credentials.py, /private/credentials.json, /lab]
    network_mode: none
    volumes:
      - {type: bind, source: "${TESTBED_LAB_PRIVATE}", target: /private, read_only: true}
      - lab-secrets:/lab

  broker:
    <<: *server
    command: [mosquitto, -c, /lab/mosquitto.conf]
    ports: ["${TESTBED_LAB_ADDRESS}:${TESTBED_LAB_BROKER_PORT}:8883"]
    volumes: ["lab-secrets:/lab:ro"]

  registry:
    <<: *server
    environment:
      REGISTRY_HTTP_TLS_CERTIFICATE: /lab/registry.crt
      REGISTRY_HTTP_TLS_KEY: /lab/registry.key
      REGISTRY_AUTH_HTPASSWD_REALM: edge-testbed
      REGISTRY_AUTH_HTPASSWD_PATH: /lab/registry.htpasswd
    # The kernel forwards a published port with the source address intact, which the shaper needs.
    ports: ["${TESTBED_LAB_ADDRESS}:${TESTBED_LAB_REGISTRY_PORT}:5000"]
    volumes: ["lab-secrets:/lab:ro"]

  registry-push: *server

  # Only ever built: the image holds what is carried to hosts of one architecture.
  bundle:
    image: ${COMPOSE_PROJECT_NAME}-bundle-${TESTBED_LAB_ARCHITECTURE:-none}
    build:
      context: ..
      dockerfile: compose/Dockerfile
      network: host
      target: bundle
      args:
        BASE_IMAGE: ${TESTBED_BASE_IMAGE}
        ARCHITECTURE: ${TESTBED_LAB_ARCHITECTURE:-}

networks:
  edge: {internal: false}

volumes:
  lab-secrets:
