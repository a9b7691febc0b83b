#!/usr/bin/env bash
# What `docker compose up` does, after any set-up, but ending with the demo and its exit status.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/install.sh
. scripts/engine.sh

need_docker
say "Building the images (a few minutes the first time)"
log=$(docker compose build 2>&1) || die "the build failed:"$'\n'"$(tail -n 30 <<<"$log")"
say "Starting the stack"
docker compose --progress quiet up --detach --no-build --scale controller=0
say "Live page: http://$(docker compose port page 8470)/"
status=0
docker compose --progress quiet run --rm --no-deps controller || status=$?
say "The stack stays up for further runs. To remove it: docker compose down --volumes"
print_settings
exit $status
