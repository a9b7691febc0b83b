# Sourced by the other scripts: installs what a fresh Debian or Ubuntu machine lacks, and says so.

# The private engine and fetched tools live outside the checkout, so that clones share built images.
# testbed/stack/engine.py looks for the engine's socket here too.
STATE=/var/tmp/edge-testbed
PATH=$PATH:/usr/sbin:/sbin

say() { echo "==> $*" >&2; }
die() { echo "error: $*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"
    elif have sudo; then sudo "$@"
    else die "\"$*\" needs root. Install sudo, or run this as root."
    fi
}

make_state() {
    [ -e $STATE ] || as_root mkdir -m 755 $STATE
    # Anyone may create names in /var/tmp, and root runs programs from this one.
    [ "$(stat -c %u:%F $STATE)" = 0:directory ] || die "$STATE is not a directory of root's. Remove it."
}

update_package_lists() {
    have apt-get || die "this set-up needs Debian or Ubuntu. Elsewhere, install Docker and run: docker compose up"
    [ -z "${lists_updated:-}" ] || return 0
    as_root apt-get update -qq >&2 || say "Some package lists could not be updated; going on with the rest"
    lists_updated=yes
}

# With --no-services, the servers that this installs are stopped again: tests start their own.
need_packages() {
    local package missing=() no_services=
    [ "$1" != --no-services ] || { no_services=yes; shift; }
    for package; do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    say "Installing with apt: ${missing[*]}"
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
    [ -n "$no_services" ] && [ -d /run/systemd/system ] || return 0
    for package in "${missing[@]}"; do
        dpkg -L "$package" | sed -nE 's,.*/systemd/system/([^/@]+\.(service|socket))$,\1,p'
    done | as_root xargs -r systemctl disable --quiet --now
}

# The root compose.yaml uses `include`, which came with Compose 2.20. conda-forge's build calls itself "dev".
new_enough_compose() { [ "$1" = dev ] || dpkg --compare-versions "${1#v}" ge 2.20 2>/dev/null; }
have_compose() { new_enough_compose "$(docker compose version --short 2>/dev/null)"; }

# One self-contained program, fetched with package lists of its own: the machine's sources stay as they are.
unpack_debian_compose() (
    need_packages debian-archive-keyring
    cd "$1"
    mkdir -p lists/partial
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian trixie main" >sources
    options=(-qq -o "Dir::Etc::sourcelist=$1/sources" -o Dir::Etc::sourceparts=- -o "Dir::State::lists=$1/lists"
        -o "Dir::Cache=$1" -o "APT::Sandbox::User=$(id -un)")
    apt-get "${options[@]}" update >&2 && apt-get "${options[@]}" download docker-compose >&2 ||
        die "no Compose 2.20 or later could be had. Install Docker's: https://docs.docker.com/compose/install/linux/"
    dpkg --extract docker-compose_*.deb files
)

need_compose() {
    have_compose && return
    update_package_lists
    local package
    for package in docker-compose-plugin docker-compose-v2 docker-compose; do
        if new_enough_compose "$(apt-cache show --no-all-versions $package 2>/dev/null | sed -n 's/^Version: //p')"; then
            need_packages $package
            have_compose && return
        fi
    done
    local plugin=/usr/local/lib/docker/cli-plugins/docker-compose download
    download=$(mktemp -d)
    if have micromamba; then
        say "Installing Docker Compose from conda-forge as $plugin"
        micromamba create -qy -p "$download/files" --override-channels -c conda-forge --no-deps docker-compose >&2
    else
        say "Installing Docker Compose from Debian 13's package as $plugin"
        unpack_debian_compose "$download"
    fi
    as_root install -D "$(find -L "$download/files" -type f -name docker-compose -size +1M -print -quit)" $plugin
    rm -rf "$download"
    have_compose || die "\"docker compose version\" still fails. Remove any older plugin from ~/.docker/cli-plugins."
}

need_uv() {
    PATH=$PATH:$PWD/.tools/uv/bin
    uv --version >/dev/null 2>&1 && return
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    say "Installing uv from PyPI into .tools/uv"
    python3 -m venv --clear .tools/uv
    .tools/uv/bin/pip install -q uv
    PATH=$PWD/.tools/uv/bin:$PATH
}
