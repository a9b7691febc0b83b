# What `testbed lab` runs on a host, as root: `sh host.sh ACTION [RUNTIME RELEASE [STAMP]]`.
# A shell script, since the host need have no Python. No text of the inventory's is ever an argument.
set -eu
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C
RELEASES=/opt/edge-testbed SETTINGS=/etc/edge-testbed STORE=/var/lib/edge-testbed
SERVICE=edge-testbed-agent IMAGE=edge-testbed-agent
UNIT=/etc/systemd/system/$SERVICE.service

compose() { docker compose --progress quiet --file $SETTINGS/compose.yaml "$@"; }
in_docker() { [ -e $SETTINGS/compose.yaml ]; }
images() { docker images --format '{{.Tag}}' $IMAGE 2>/dev/null || true; }
setting() { sed -n "s/^$1=//p" $SETTINGS/.env 2>/dev/null; }
have_module() { [ -e "/sys/module/$1" ] || modprobe -nq "$1" 2>/dev/null; }
nearest() { if [ -d "$1" ]; then echo "$1"; else dirname "$1"; fi; }

controllers() {
    cat /sys/fs/cgroup/cgroup.controllers 2>/dev/null ||
        for name in cpu cpuacct memory pids; do [ ! -e /sys/fs/cgroup/$name/tasks ] || echo $name; done
}

state() {
    if in_docker; then compose ps --all --format '{{.State}}'
    elif [ -e $UNIT ]; then systemctl is-active $SERVICE
    fi
}

log() {
    if in_docker; then compose logs --no-log-prefix --tail 3
    elif [ -e $UNIT ]; then journalctl --quiet --unit $SERVICE --lines 3 --output cat
    fi
}

# One line for each fact, its words joined by spaces.
facts() {
    set +e -f
    fact() { name=$1; shift; echo "fact $name $*"; }
    fact machine $(uname -m)
    fact kernel $(uname -r)
    fact system $(. /etc/os-release && echo "$PRETTY_NAME")
    fact systemd $([ -d /run/systemd/system ] && systemctl --version | head -n 1)
    fact compose $(docker version >/dev/null 2>&1 && docker compose version --short 2>/dev/null)
    fact python $(python3 --version 2>/dev/null)
    fact cgroups $(stat -f -c %T /sys/fs/cgroup)
    fact controllers $(controllers)
    fact modules $(grep -ow overlay /proc/filesystems; for name in overlay sch_htb cls_u32 sch_netem; do
        have_module $name && echo $name; done)
    fact filesystem $(stat -f -c %T "$(nearest $STORE)")
    fact free_kb $(df -k --output=avail "$(nearest $STORE)" "$(nearest $RELEASES)" | tail -n 2)
    fact clock $(date +%s)
    fact lab $(setting TESTBED_LAB_PROJECT)
    fact stamp $(cat $SETTINGS/stamp 2>/dev/null)
    fact systemd_releases $(ls $RELEASES 2>/dev/null)
    fact docker_releases $(images)
    fact state $(state 2>/dev/null)
    fact log $(log 2>/dev/null)
}

# Takes the bundle on standard input. One that is cut short never gets its name.
receive() {
    if [ "$1" = docker ]; then
        docker import - "$IMAGE:$2" >/dev/null
    else
        rm -rf $RELEASES/draft
        mkdir -p $RELEASES/draft
        tar -xzf - -C $RELEASES/draft --numeric-owner --warning=no-timestamp
        mv -T $RELEASES/draft "$RELEASES/$2"
    fi
}

stop() {
    ! in_docker || compose down --volumes
    [ ! -e $UNIT ] || { systemctl disable --quiet --now $SERVICE; rm $UNIT; systemctl daemon-reload; }
}

keep_only() {
    for old in $(ls $RELEASES 2>/dev/null); do
        [ "systemd $old" = "$1" ] || rm -rf "${RELEASES:?}/$old"
    done
    rmdir $RELEASES 2>/dev/null || true
    for old in $(images); do [ "docker $old" = "$1" ] || docker rmi "$IMAGE:$old" >/dev/null; done
}

# Takes the settings on standard input, as an archive.
start() {
    rm -rf $SETTINGS.draft
    mkdir -m 700 $SETTINGS.draft
    tar -xmf - -C $SETTINGS.draft
    stop
    rm -rf $SETTINGS
    mv -T $SETTINGS.draft $SETTINGS
    keep_only "$1 $2"
    if [ "$1" = docker ]; then
        compose up --detach
    else
        # Layers hold set-uid programs, which the host's users must not reach.
        install -d -m 700 $STORE
        sed "s/@RELEASE@/$2/" $SETTINGS/$SERVICE.service >$UNIT
        chmod 644 $UNIT
        systemctl enable --quiet --now $SERVICE
    fi
    echo "$3" >$SETTINGS/stamp
    # A Pi is often switched off at the plug.
    sync -f $SETTINGS
}

remove() {
    stop
    keep_only nothing
    # The store may be a disk of its own, whose mount point stays.
    [ ! -d $STORE ] || { find $STORE -mindepth 1 -xdev -delete; rmdir $STORE 2>/dev/null || true; }
    rm -rf $SETTINGS $SETTINGS.draft
    echo removed
}

"$@"
