#!/usr/bin/env bash
# All the tests' set-up, then every check. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/install.sh
. scripts/engine.sh

# Every Debian package that a test runs.
TEST_PACKAGES=(
    busybox-static crun docker-registry iproute2 mosquitto skopeo umoci  # a node's parts, and references
    strace                                                               # where Ray connects to
    debian-archive-keyring e2fsprogs mmdebstrap qemu-system-x86          # other kernels
    iptables openssh-client openssl                                      # the lab
    chromium poppler-utils                                               # reports
)

# Only the tests' own stacks (see tests/conftest.py), and only on the engine that these scripts start:
# on the machine's own, they may belong to a test run in another checkout.
remove_stale_test_stacks() {
    local project
    for project in $(docker compose ls --all --quiet | grep -E '^(testbed|edge-testbed-lab)-test-' || true); do
        docker compose --progress quiet --project-name "$project" down --volumes --timeout 0
    done
}

trap '[ -z "$engine_started" ] || stop_private_engine' EXIT
need_packages --no-services "${TEST_PACKAGES[@]}" ${MORE_PACKAGES:-}
need_uv
uv sync --quiet --locked --all-extras --compile-bytecode
. .venv/bin/activate

ruff check
ruff format --check
mypy
lint-imports

need_docker
[ -z "$engine_started" ] || remove_stale_test_stacks
pytest "$@"
