"""Separate hosts for a lab, on a network of their own that reaches this machine and nothing else."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from controller.real.pool import agents_of, survey
from testbed import stack
from testbed.lab.inventory import Host
from testbed.lab.ssh import ssh_command

# An engine mounts the cgroups read-only. A time namespace gives the host a monotonic clock of its own.
# Setting it takes the right to set the real clock too, which is given up at once.
BOOT = """
for point in $(findmnt -rno TARGET -t cgroup,cgroup2); do mount -o remount,bind,rw $point; done
mount --make-rshared /
exec unshare --time --monotonic "$1" --boottime "$1" setpriv --bounding-set -sys_time /lib/systemd/systemd
"""
FAKED_CLOCK = """
mkdir -p /etc/systemd/system/edge-testbed-agent.service.d
cat >/etc/systemd/system/edge-testbed-agent.service.d/clock.conf <<END
[Service]
BindReadOnlyPaths=$(echo /usr/lib/*/faketime):/tmp
Environment=LD_PRELOAD=/tmp/libfaketimeMT.so.1 FAKETIME={offset} FAKETIME_DONT_FAKE_MONOTONIC=1
END
"""


def run(*command, given=None):
    done = subprocess.run(list(map(str, command)), input=given, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def eventually(met, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := met()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.2)
    return found


def cli(*arguments, status=0):
    """What `testbed` prints, on either stream."""
    command = [sys.executable, "-m", "testbed.cli", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == status, done.stdout
    return done.stdout


def agents(enough=lambda found: len(found) == 3, seconds=120):
    """The announcements of the chosen lab's agents."""
    broker = stack.broker_of(stack.ensure(1))
    return agents_of(survey(broker, lambda members: enough(agents_of(members)), seconds))


class Shelf:
    """A switch, and the SSH keys of a user and of the hosts. `address` is this machine's on the switch."""

    def __init__(self, folder, number):
        self.folder, self.bridge = folder, f"testlab{number}"
        # Reserved for benchmarks, so no real network has it.
        self.prefix = f"198.18.{number}"
        self.address = f"{self.prefix}.1"
        self.hosts = {}
        for key in ("user", "host"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        (folder / "known_hosts").write_text(f"{self.prefix}.* {(folder / 'host.pub').read_text()}")

    def next_address(self):
        return f"{self.prefix}.{len(self.hosts) + 11}"

    def ssh(self, name, script):
        """Runs a script on a host as root."""
        return run(*self._ssh_command(name), "sh", "-e", given=script)

    def wait_for(self, name, seconds=120):
        command = [*self._ssh_command(name), "true"]
        eventually(
            lambda: not subprocess.run(command, capture_output=True).returncode, f"SSH on {name}", seconds
        )

    def _ssh_command(self, name):
        keys = {"key": self.folder / "user", "known_hosts": self.folder / "known_hosts"}
        return ssh_command(Host(name, self.hosts[name], user="root", **keys))

    def inventory(self, hosts, name="shelf"):
        """`hosts` has each one's further settings."""
        data = {
            "name": f"test-{self.bridge}",
            "address": self.address,
            **{"user": "root", "key": "user", "known_hosts": "known_hosts"},
            "hosts": [{"name": host, "address": self.hosts[host], **more} for host, more in hosts.items()],
        }
        (self.folder / f"{name}.yaml").write_text(json.dumps(data, indent=1))
        return self.folder / f"{name}.yaml"


@contextmanager
def shelf(folder):
    number = next(n for n in range(256) if not Path(f"/sys/class/net/testlab{n}").exists())
    made = Shelf(folder, number)
    run("ip", "link", "add", made.bridge, "address", f"02:00:00:00:{number:02x}:01", "type", "bridge")
    try:
        run("ip", "address", "add", f"{made.address}/24", "dev", made.bridge)
        run("ip", "link", "set", made.bridge, "up")
        yield made
    finally:
        run("ip", "link", "delete", made.bridge)


def host_image(packages=""):
    recipe = Path(__file__).with_name("host.Dockerfile").read_text()
    arguments = [f"--build-arg=BASE_IMAGE={os.environ['TESTBED_BASE_IMAGE']}", f"--build-arg=MORE={packages}"]
    return run("docker", "build", "--quiet", "--network=host", *arguments, "-", given=recipe).strip()


class ContainerHost:
    """A Debian system with its own systemd, SSH server, disk, network and monotonic clock."""

    def __init__(self, shelf, name, image, clock_ahead=0):
        self._shelf, self.name = shelf, name
        self.address = shelf.hosts[name] = shelf.next_address()
        self.id = run(
            *("docker", "create", f"--hostname={name}", "--network=none", "--cgroupns=private"),
            *("--cap-add=SYS_ADMIN", "--cap-add=NET_ADMIN", "--cap-add=SYS_TIME", "--stop-signal=SIGKILL"),
            *("--security-opt=apparmor=unconfined", "--security-opt=seccomp=unconfined", "--tmpfs=/run"),
            *("--volume=/var/lib/edge-testbed", "--volume=/var/lib/docker", image),
            *("sh", "-ec", BOOT, "sh", clock_ahead),
        ).strip()
        self.copy(shelf.folder / "host", "/etc/ssh/ssh_host_ed25519_key")
        self.copy(shelf.folder / "user.pub", "/etc/ssh/authorized_keys")

    def copy(self, source, target):
        run("docker", "cp", source, f"{self.id}:{target}")

    def switch_on(self):
        """Pulls the plug first, if it is on."""
        run("docker", "restart", self.id)
        self.pid = pid = run("docker", "inspect", "--format={{.State.Pid}}", self.id).strip()
        self.port = port = f"testlab-{pid}"
        mac = f"02:00:00:00:00:{int(self.address.rpartition('.')[2]):02x}"
        run("ip", "link", "add", port, "type", "veth", "peer", "name", "eth0", "address", mac, "netns", pid)
        run("ip", "link", "set", port, "master", self._shelf.bridge, "up")
        self.in_network(f"ip address add {self.address}/24 dev eth0", "ip link set eth0 up")

    def in_network(self, *commands):
        """Runs this machine's programs on the host's network."""
        for command in commands:
            run("nsenter", "--target", self.pid, "--net", *command.split())

    def discard(self):
        run("docker", "rm", "--force", "--volumes", self.id)


def set_wall_clock(shelf, name, offset):
    """Containers share the kernel's wall clock, so libfaketime moves it for the agent alone."""
    shelf.ssh(name, FAKED_CLOCK.format(offset=offset))


def small_scenario(nodes=3, tasks=12, **more):
    """Seconds of real time."""
    node = {"cpu": 2, "memory": "1 GB", "cache": "3 GB", "bandwidth": "20 MB/s"}
    return {
        "nodes": [{"name": "n", "count": nodes, **node}]
        if isinstance(nodes, int)
        else [node | n for n in nodes],
        "images": {"generator": "dockerhub", "count": 6, "seed": 1},
        "workload": {"generator": "batch", "count": tasks, "duration": 5, "cpu": 1, "memory": "64 MB"},
        "scale": {"size": 0.01, "time": 0.02},
        **more,
    }
