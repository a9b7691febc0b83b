"""The one place that starts Ray, so that it stays on loopback and ends with its driver.

Left to itself, Ray asks cloud metadata addresses where it runs (even with usage statistics off), connects a
socket to a public DNS server to learn its own address, and uploads the working directory under `uv run`.
Some remedies reach into Ray's private modules: its release is pinned, and a test traces every connection.
"""

import atexit
import logging
import os
import secrets
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from unittest.mock import patch

from workloads.errors import InputError, PlatformError

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this binds Ray to loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Or a SIGTERM prints a native stack trace.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
OBJECT_STORE_BYTES = 150_000_000

_starting = threading.Lock()


def start_ray(address: str | None = None, cpus: int | None = None) -> None:
    """Start Ray here with `cpus` slots (by default one per core), or join the cluster at `address`.

    Does nothing if Ray is running. Any thread may call it, to overlap the start with other work. Signal
    handlers stay as they are, and Ray's processes ignore Ctrl-C, so the driver can still clean up with them.
    """
    if cpus is not None and cpus < 1:
        raise InputError(f"Ray needs at least 1 CPU, not {cpus}.")
    with _starting:
        os.environ.update(SETTINGS)
        import ray

        if ray.is_initialized():
            return
        started: Future[None] = Future()
        threading.Thread(target=_be_parent, args=(address, cpus, started), name="ray", daemon=True).start()
        try:
            started.result()
        except Exception as error:
            if address is None:
                raise PlatformError(f"Ray did not start: {error}") from error
            raise PlatformError(
                f"Could not join the Ray cluster at {address}: {error}\n"
                "Run this on one of the cluster's machines, with the same Ray and Python versions."
            ) from error


def _be_parent(address: str | None, cpus: int | None, started: Future[None]) -> None:
    """Linux kills Ray's processes when the *thread* that started them ends, so this one never does."""
    try:
        _init(address, cpus)
    except BaseException as error:
        started.set_exception(error)
    else:
        started.set_result(None)
        threading.Event().wait()


def _init(address: str | None, cpus: int | None) -> None:
    import ray
    from ray._private import node, ray_constants, services
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    # Ray read these at its import, which may have come before SETTINGS.
    ray_constants.ENABLE_RAY_CLUSTER = False
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = True
    if address is not None:
        host, _, port = address.rpartition(":")
        if port.isdigit() and "://" not in host:
            # Ray would go on trying a closed port for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, logging_level=logging.ERROR)
        return

    home = _private_home()
    group = _start_sweeper(home)
    get_node: Any = services.get_node

    def start_process(command: list[str], env: dict[str, str], **options: Any) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, env={**env, "HOME": str(home)}, process_group=group, **options)

    def get_node_promptly(gcs_address: str, node_id: str) -> Any:
        """Ray's own wait for its node looks only once a second."""
        gcs = GcsClient(address=gcs_address)
        for _ in range(250):
            if gcs.get_all_node_info():
                break
            time.sleep(0.02)
        return get_node(gcs_address, node_id)

    with (
        patch.object(services, "get_node", get_node_promptly),
        patch.object(services, "ConsolePopen", start_process),
        # With no dashboard, the API server only gathers usage statistics; the monitor only autoscales.
        patch.object(node.Node, "start_api_server"),
        patch.object(node.Node, "start_monitor"),
    ):
        ray.init(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            logging_level=logging.ERROR,
            _temp_dir=str(home),
        )


def _private_home() -> Path:
    """A folder for Ray's sockets and logs. Not under TMPDIR, which may be too long for a socket's path."""
    home = Path(tempfile.mkdtemp(prefix="testbed-ray-", dir="/tmp"))
    # Finding this file, Ray believes that it knows its cloud and asks no metadata address.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # Ray's processes must share the driver's token, which would otherwise go to the user's own ~/.ray.
    (home / "token").write_text(secrets.token_hex(32))
    os.environ["RAY_AUTH_TOKEN_PATH"] = str(home / "token")
    return home


def _start_sweeper(home: Path) -> int:
    """A process group that is killed, and `home` removed, when this process ends in any way.

    After a SIGKILL, Ray's two agents would linger for a minute, trying to report it.
    """
    import ray

    sweeper = subprocess.Popen(
        ["sh", "-c", 'read -r _; rm -rf "$1"; kill -KILL 0', "sh", home],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
    # Exit handlers run last first.
    atexit.register(sweeper.communicate)
    atexit.register(ray.shutdown)
    return sweeper.pid
