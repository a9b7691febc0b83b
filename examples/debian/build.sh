#!/bin/sh
# Builds the images in the local engine, as example/base, example/python, and so on.
# The base comes from Debian's packages: TESTBED_BASE_IMAGE=edge-testbed-base make engine
set -eu
for target in base python words numpy solver; do
    docker build --quiet --network host --build-arg "BASE_IMAGE=${TESTBED_BASE_IMAGE:-edge-testbed-base}" \
        --target $target --tag "${1:-example}/$target" "$(dirname "$0")"
done
