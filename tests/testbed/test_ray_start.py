"""Every Ray here runs in a network namespace that has only loopback."""

import ipaddress
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from testbed.ray_start import start_ray
from workloads.errors import InputError

ISOLATED = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
if os.geteuid():
    ISOLATED.insert(1, "--map-root-user")

DRIVER = """
import os, signal, sys, threading, time
{first}
from testbed.ray_start import start_ray

starter = threading.Thread(target=start_ray, kwargs=dict(cpus=1))
starter.start()
starter.join()
start_ray()
import ray

@ray.remote
class Actor:
    def home(self):
        return os.environ["HOME"]

actor = Actor.remote()
home = ray.get(actor.home.remote())
"""


def driver(folder, rest, first=""):
    script = folder / "driver.py"
    script.write_text(DRIVER.format(first=first) + rest)
    return str(script)


@pytest.fixture
def environment(tmp_path, need_tools):
    """As a new user's shell: an empty home, and none of the settings that an earlier start left here."""
    need_tools("unshare", "ip")
    (tmp_path / "home").mkdir()
    clean = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return {**clean, "HOME": str(tmp_path / "home")}


@pytest.mark.parametrize("first", ["", "import ray"])
def test_ray_touches_loopback_only_and_leaves_nothing(tmp_path, environment, need_tools, first):
    need_tools("strace")
    trace = tmp_path / "trace"
    script = driver(
        tmp_path,
        "assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL\n"
        "assert ray.cluster_resources()['CPU'] == 1\n"
        "print(home, os.environ['HOME'])",
        first,
    )
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        trace,
        "-e",
        "trace=connect,bind,sendto,sendmsg,sendmmsg",
    ]
    run = subprocess.run(
        [*ISOLATED, *strace, sys.executable, script], env=environment, capture_output=True, text=True
    )

    assert (run.returncode, run.stderr) == (0, "")
    rays_home, users_home = run.stdout.split()
    assert users_home == environment["HOME"] != rays_home
    assert not os.listdir(users_home)
    assert not os.path.exists(rays_home)

    def addresses(calls):
        lines = "\n".join(line for line in trace.read_text().splitlines() if re.match(rf"\d+ +{calls}", line))
        found = re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', lines)
        return {ipaddress.ip_address(address) for address in found}

    assert addresses("connect")
    assert [address for address in addresses("(connect|send)") if not address.is_loopback] == []


@contextmanager
def waiting_driver(tmp_path, environment, rest):
    command = [*ISOLATED, sys.executable, driver(tmp_path, rest)]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            home = process.stdout.readline().strip()
            family = psutil.Process(process.pid).children(recursive=True)
            assert {"gcs_server", "raylet"} <= {member.name() for member in family}
            yield process, family, home
        finally:
            process.kill()


def survivors(family):
    def lives(member):
        try:
            return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    # Half of the minute for which Ray's agents would linger by themselves.
    for _ in range(300):
        if not (family := [member for member in family if lives(member)]):
            break
        time.sleep(0.1)
    return family


def test_ctrl_c_leaves_the_driver_its_actor_to_clean_up_with(tmp_path, environment):
    rest = (
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try:\n"
        "    print(home, flush=True)\n"
        "    while True: time.sleep(0.05)\n"
        "except KeyboardInterrupt:\n"
        "    time.sleep(0.5)\n"
        "    print(ray.get(actor.home.remote()))\n"
    )
    with waiting_driver(tmp_path, environment, rest) as (process, family, home):
        listening = {
            fields[1].rpartition(":")[0]
            for table in ("tcp", "tcp6")
            for line in Path(f"/proc/{process.pid}/net/{table}").read_text().splitlines()
            if (fields := line.split())[3] == "0A"
        }
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.read().strip() == home
        assert process.wait() == 0
    assert survivors(family) == []
    # 127.0.0.1, plain and mapped into IPv6, as the kernel prints them.
    assert listening and listening <= {"0100007F", "0000000000000000FFFF00000100007F"}


def test_no_process_survives_a_killed_driver(tmp_path, environment):
    rest = "print(home, flush=True)\ntime.sleep(600)"
    with waiting_driver(tmp_path, environment, rest) as (process, family, home):
        process.kill()
    assert survivors(family) == []
    assert not os.path.exists(home)


def test_uv_run_from_a_subdirectory_uploads_nothing(tmp_path, environment, need_tools):
    need_tools("uv")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "study"\nversion = "1"\n')
    folder = tmp_path / "experiments"
    folder.mkdir()
    script = driver(folder, "print(dict(ray.get_runtime_context().runtime_env))", "import ray")
    run = subprocess.run(
        [*ISOLATED, "uv", "run", "--quiet", "--offline", "--no-sync", "--active", script],
        env={**environment, "VIRTUAL_ENV": sys.prefix, "UV_PYTHON": sys.executable},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, "{}\n", "")


def test_no_cpus_is_refused():
    with pytest.raises(InputError, match="at least 1 CPU"):
        start_ray(cpus=0)


def test_a_cluster_that_is_not_there_is_refused(environment):
    program = "from testbed.ray_start import start_ray; start_ray('127.0.0.1:6379')"
    run = subprocess.run(
        [*ISOLATED, sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert "PlatformError: Could not join the Ray cluster at 127.0.0.1:6379" in run.stderr
    assert "Connection refused" in run.stderr
