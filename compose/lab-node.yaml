# The agent on a lab's host that has Docker. `testbed lab deploy` puts this file in /etc/edge-testbed,
# beside the host's credentials and its .env.
name: edge-testbed-agent

services:
  agent:
    image: ${TESTBED_IMAGE}
    pull_policy: never
    restart: unless-stopped
    entrypoint: [tini, -g, -s, --]
    command: [/opt/venv/bin/python, -m, node_agent]
    working_dir: /opt/testbed
    env_file: .env
    # On a bridge it would be behind NAT, where the shaper cannot find it.
    network_mode: host
    cap_add: [SYS_ADMIN, NET_ADMIN]
    cgroup: private
    security_opt: [apparmor=unconfined, seccomp=unconfined]
    logging:
      driver: json-file
      options: {max-size: 10m}
    volumes:
      - .:/secrets:ro
      - store:/store

volumes:
  store:
