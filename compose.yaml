name: ${TESTBED_PROJECT:-edge-testbed}
include:
  - compose/laptop.yaml
