"""A user's study on disk, and sweeps of it in namespaces that have no route out.

Run as a module, this is the inside of such a namespace: a two-node Ray cluster around one command.
"""

import csv
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from testbed.ray_start import OBJECT_STORE_BYTES, SETTINGS

ROOT = Path(__file__).parents[3]
HEAD = "10.99.0.1:6379"
# The second node gets a namespace of its own, at the far end of a cable. Neither end has a default route.
WIRING = """
mount -t tmpfs none /run
ip netns add second
ip link add near type veth peer name far netns second
ip address add 10.99.0.1/30 dev near
ip link set near up
ip -n second address add 10.99.0.2/30 dev far
ip -n second link set far up
ip -n second link set lo up
"""
# `ray`, told its own address, which it would otherwise learn by connecting a socket to a public one.
RAY = """
import sys
from ray._private import services
from ray.scripts.scripts import main
services.node_ip_address_from_perspective = lambda *_: sys.argv[-1].partition("=")[2]
main()
"""
# Its own process ids too, so that killing `unshare` kills all that it started.
ISOLATED = [
    *["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"],
    *(["--map-root-user"] if os.geteuid() else []),
    *["sh", "-c", 'ip link set lo up && exec "$@"', "sh"],
]

SCENARIO = """
nodes: [{name: n, count: 3, cpu: 2, memory: 1 GB, cache: 100 MB, bandwidth: 10 MB/s}]
images: {file: ../tables/layers.csv}
workload:
  - {file: ../tables/tasks.csv}
  - {generator: poisson, count: 30, load: 0.5}
"""
POLICY = """
import os, sys, time
from pathlib import Path
from testbed import Policy
from scores import missing

class Mine(Policy):
    weights = None
    pause = 0.0

    def setup(self, cluster):
        self.factor = float(Path(self.weights).read_text())
        if trail := os.environ.get("TRAIL"):
            with open(trail, "a") as file:
                print(os.environ.get("NODE", "local"), os.getpid(), file=file)
            # Slow until two processes have had a run, however long Ray takes to start.
            if len(set(Path(trail).read_text().splitlines())) < 2:
                time.sleep(self.pause)

    def place(self, task, cluster):
        from parts.queue import length
        return min(cluster.capable(task), key=lambda node: missing(node, task) + self.factor * length(node))
"""
FILES = {
    "plans/study.yaml": SCENARIO,
    "tables/layers.csv": "image,position,digest,size_mb\na,0,base,40\na,1,a,30\nb,0,base,40\nb,1,b,50\n",
    "tables/tasks.csv": "task,image,arrival,duration,cpu,memory\nfirst,a,0,5,1,1 MB\n",
    "mine.py": POLICY,
    "scores.py": "def missing(node, task):\n    return node.missing_bytes(task.image)\n",
    "parts/queue.py": "def length(node):\n    return node.backlog\n",
    "weights.txt": "2e7",
}


def write_study(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def command(study, out, *more, pause=0):
    """`testbed compare` of the study's own policy and a built-in one."""
    policies = ["--policy", f"{study}/mine.py:Mine,pause={pause}", "--policy", "random"]
    arguments = [study / "plans/study.yaml", *policies, "--weights", study / "weights.txt", "--out", out]
    return [sys.executable, "-m", "testbed.cli", "compare", *map(str, [*arguments, *more])]


def rows(out):
    """runs.csv, less the one column that is a time on this machine."""
    with (out / "runs.csv").open() as file:
        return [row | {"plan_seconds": None} for row in csv.DictReader(file)]


def lines_stored(out):
    return (out / "sweep.jsonl").read_bytes().count(b"\n") if (out / "sweep.jsonl").exists() else 0


def kill_after(arguments, out, lines, **options):
    """Sends SIGKILL once this many runs are stored."""
    with subprocess.Popen([*ISOLATED, *arguments], **options) as process:
        while lines_stored(out) < lines and process.poll() is None:
            time.sleep(0.02)
        process.kill()


def on_two_nodes(arguments, hidden, **options):
    """Runs a `testbed compare` command on a cluster whose nodes cannot see the folder `hidden`."""
    # Not under TMPDIR, which may be too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp") as home:
        inside = [sys.executable, "-m", "tests.testbed.sweep.rig", home, hidden]
        return subprocess.run([*ISOLATED, *inside, *arguments, "--ray-address", HEAD], cwd=ROOT, **options)


def _cluster(home, hidden, *arguments):
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    Path(home, "token").write_text(secrets.token_hex(32))
    os.environ.update(SETTINGS, HOME=home, TMPDIR=home, RAY_AUTH_TOKEN_PATH=f"{home}/token")
    subprocess.run(["sh", "-ec", WIRING], check=True)
    blind = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden]
    start = [*blind, sys.executable, "-c", RAY, "start", "--disable-usage-stats"]
    start += ["--num-cpus=1", f"--object-store-memory={OBJECT_STORE_BYTES}"]
    head = ["--head", "--include-dashboard=false", f"--temp-dir={home}", "--node-ip-address=10.99.0.1"]
    second = [
        "nsenter",
        "--net=/run/netns/second",
        *start,
        f"--address={HEAD}",
        "--node-ip-address=10.99.0.2",
    ]
    for node, line in (("head", [*start, *head]), ("second", second)):
        # A cluster's nodes cannot keep to loopback. The command under test still has the usual settings.
        environment = os.environ | {"NODE": node, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
        subprocess.run(line, env=environment, check=True, stdout=subprocess.DEVNULL)
    sys.exit(subprocess.run(arguments).returncode)


if __name__ == "__main__":
    _cluster(*sys.argv[1:])
