"""Whether this machine can run the stack. The kernel is asked by trying, in a container made as a node is."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from testbed.stack import compose
from testbed.stack.engine import connect
from testbed.stack.life_cycle import Progress, project_name
from workloads.errors import PlatformError

# Room for the controller's image, and for the demo's layers on the registry and on every node.
LEAST_FREE_BYTES = 3 * 10**9


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "limited", "failed"]
    detail: str


def diagnose(project: str | None = None, progress: Progress = lambda _: None) -> Iterator[Finding]:
    """Findings as they come. They end at a failure that the remaining checks depend on."""
    project = project_name(project)
    subject = "engine"
    try:
        with connect() as engine:
            info = engine.client.info()
            if "name=rootless" in (info.get("SecurityOptions") or ()):
                raise PlatformError(
                    "It is rootless, so nodes cannot mount layers. Use an engine run by root."
                )
            yield Finding(subject, "ok", f"Docker {info['ServerVersion']} on Linux {info['KernelVersion']}")
            subject = "Compose"
            yield Finding(subject, "ok", f"version {compose.version(engine)}")
            subject = "node image"
            progress(compose.BUILDING)
            yield Finding(subject, "ok", compose.build(engine, project))
            subject = "node"
            output = compose.run_as_node(engine, project, ["python", "compose/probe.py"])
    except PlatformError as error:
        yield Finding(subject, "failed", str(error))
    else:
        probe = next(line for line in output.splitlines() if line.startswith("{"))
        yield from judge(json.loads(probe), info.get("CgroupVersion", "1"))


def judge(probe: dict[str, Any], cgroup_version: str) -> Iterator[Finding]:
    for subject, success in (
        ("cgroups", f"v{cgroup_version}, with CPU, memory and process limits"),
        ("containers", "a task ran on overlayfs under crun"),
        ("shaping", "htb and u32"),
    ):
        yield Finding(subject, "failed" if probe[subject] else "ok", probe[subject] or success)
    if probe["netem"]:
        yield Finding("netem", "ok", "links may have latency, jitter and loss")
    else:
        detail = "Links cannot have latency, jitter or loss. For those, run `modprobe sch_netem` on the host."
        yield Finding("netem", "limited", detail)
    free = f"{probe['free_bytes'] / 1e9:.1f} GB free"
    if probe["free_bytes"] >= LEAST_FREE_BYTES:
        yield Finding("disk", "ok", free)
    else:
        remedy = f"Free {LEAST_FREE_BYTES / 1e9:.0f} GB on Docker's disk; `docker system df` shows its use."
        yield Finding("disk", "failed", f"{free}. {remedy}")
