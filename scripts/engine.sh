# Sourced after install.sh: finds or starts a Docker engine, and gives it a base image.

OFFICIAL_BASE=debian:bookworm-slim
LOCAL_BASE=edge-testbed-base
engine_started=

engine_answers() { docker version >/dev/null 2>&1; }
have_image() { docker image inspect "$1" >/dev/null 2>&1; }

# A pid file outlives a killed engine, and its number may be another process's by now.
private_engine_pid() {
    local pid
    pid=$(cat $STATE/engine.pid 2>/dev/null) && grep -qsaF $STATE/docker.sock "/proc/$pid/cmdline" && echo "$pid"
}

start_private_engine() {
    need_packages iptables
    make_state
    say "Starting a Docker engine at $DOCKER_HOST (stop it with: make stop)"
    as_root rm -f $STATE/engine.pid $STATE/docker.sock $STATE/run/containerd/containerd.pid
    local options=(--host "$DOCKER_HOST" --group "$(id -gn)" --pidfile $STATE/engine.pid
        --data-root $STATE/data --exec-root $STATE/run)
    # A relative parent keeps containers inside this shell's own limits. Cgroup v2 allows no such nesting.
    [ -e /sys/fs/cgroup/cgroup.controllers ] || options+=(--cgroup-parent edge-testbed)
    as_root setsid -f sh -c "exec dockerd \"\$@\" </dev/null >$STATE/engine.log 2>&1" sh "${options[@]}"
    engine_started=yes
}

need_engine() {
    have docker || need_packages docker.io
    engine_answers && return
    local private=unix://$STATE/docker.sock
    [ "${DOCKER_HOST:-$private}" = $private ] || die "no engine answers at DOCKER_HOST=$DOCKER_HOST. Start it, or unset that."
    if ! private_engine_pid >/dev/null; then
        have dockerd || need_packages docker.io
        # Where systemd runs, installing the package has started the machine's own engine.
        engine_answers && return
        if as_root docker version >/dev/null 2>&1; then
            die "Docker runs, but $(id -un) may not use it. Run \"sudo usermod -aG docker $(id -un)\", log in anew and retry."
        fi
        DOCKER_HOST=$private start_private_engine
    fi
    export DOCKER_HOST=$private
    local attempt
    for attempt in $(seq 450); do
        engine_answers && return
        [ "$attempt" -lt 25 ] || private_engine_pid >/dev/null || break
        sleep 0.2
    done
    tail -n 15 $STATE/engine.log >&2
    die "the engine did not start. Its log is $STATE/engine.log."
}

stop_private_engine() {
    local pid
    pid=$(private_engine_pid) || return 0
    say "Stopping the Docker engine at unix://$STATE/docker.sock"
    as_root kill "$pid"
    for _ in $(seq 300); do
        private_engine_pid >/dev/null || return 0
        sleep 0.2
    done
    die "the engine (pid $pid) did not stop. Its log is $STATE/engine.log."
}

build_base_image() {
    need_packages mmdebstrap debian-archive-keyring ca-certificates
    say "Making the base image $LOCAL_BASE from Debian's packages"
    local work
    work=$(mktemp -d)
    # The image trusts what this machine trusts, so that builds work behind a proxy that re-signs TLS.
    as_root mmdebstrap --quiet --variant=apt \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        --customize-hook='mkdir -p "$1/usr/local/share/ca-certificates"' \
        --customize-hook='upload /etc/ssl/certs/ca-certificates.crt /usr/local/share/ca-certificates/host.crt' \
        bookworm "$work/root.tar"
    docker import "$work/root.tar" $LOCAL_BASE >/dev/null
    rm -rf "$work"
}

# TESTBED_BASE_IMAGE=edge-testbed-base asks for the image made from packages, and contacts no image registry.
need_base_image() {
    if [ -z "${TESTBED_BASE_IMAGE:-}" ]; then
        TESTBED_BASE_IMAGE=$OFFICIAL_BASE
        if ! have_image $OFFICIAL_BASE; then
            if have_image $LOCAL_BASE || ! docker pull -q $OFFICIAL_BASE >&2; then TESTBED_BASE_IMAGE=$LOCAL_BASE; fi
        fi
    fi
    export TESTBED_BASE_IMAGE
    [ "$TESTBED_BASE_IMAGE" != $LOCAL_BASE ] || have_image $LOCAL_BASE || build_base_image
}

need_docker() {
    need_engine
    need_compose
    need_base_image
}

print_settings() {
    local settings=${DOCKER_HOST:+ DOCKER_HOST=$DOCKER_HOST}
    [ "$TESTBED_BASE_IMAGE" = $OFFICIAL_BASE ] || settings+=" TESTBED_BASE_IMAGE=$TESTBED_BASE_IMAGE"
    [ -z "$settings" ] || say "To use the docker command yourself, first: export$settings"
}
