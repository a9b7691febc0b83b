"""Whether a host can run an agent: its facts, and what they mean."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from node_agent.runtime.hierarchy import Hierarchy
from testbed.lab import ssh
from testbed.lab.inventory import Host
from testbed.stack.compose import INSTALL_COMPOSE
from testbed.stack.diagnosis import Finding

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
LEAST_KERNEL = (5, 10)
LEAST_FREE_BYTES = 10**9
"""Two releases side by side during an upgrade, and a small cache."""
_NO_UPPER_LAYER = ("overlayfs", "nfs", "smb2", "cifs", "msdos", "fuseblk", "ecryptfs")

Facts = Mapping[str, str]


def gather(host: Host, accept_new_keys: bool = False) -> Facts:
    """Changes nothing on the host. A fact that it does not give is empty."""
    output = ssh.act(host, "facts", accept_new_keys=accept_new_keys)
    facts = defaultdict(str, re.findall(r"^fact (\w+) (.*)$", output, re.MULTILINE))
    facts["ahead"] = str(_numbers(facts["clock"])[0] - round(time.time()))
    return facts


def judge_host(host: Host, facts: Facts, project: str) -> Iterator[Finding]:
    def finding(subject: str, met: object, detail: str, remedy: str) -> Finding:
        return Finding(subject, "ok", detail) if met else Finding(subject, "failed", f"{detail}. {remedy}")

    machine, modules = facts["machine"], facts["modules"].split()
    yield finding(
        "architecture",
        machine in ARCHITECTURES,
        ARCHITECTURES.get(machine, machine),
        "Install a 64-bit system for amd64 or arm64, such as Raspberry Pi OS (64-bit).",
    )
    yield finding(
        "system",
        tuple(_numbers(facts["kernel"])[:2]) >= LEAST_KERNEL,
        f"{facts['system']}, Linux {facts['kernel']}",
        f"Upgrade to Linux {'.'.join(map(str, LEAST_KERNEL))} or later.",
    )
    if host.runtime == "docker":
        detail = f"Compose {facts['compose']}" if facts["compose"] else "no engine with Compose answers"
        yield finding(
            "docker", facts["compose"], detail, f"Use `runtime: systemd`, or start one. {INSTALL_COMPOSE}"
        )
    else:
        remedy = "Boot the host with systemd, or give it `runtime: docker`."
        yield finding("systemd", facts["systemd"], facts["systemd"] or "not running", remedy)
    yield Finding("python", "ok", f"{facts['python'] or 'none'}; the agent brings its own")
    unified = facts["cgroups"] == "cgroup2fs"
    if missing := Hierarchy(unified, dict.fromkeys(facts["controllers"].split(), Path())).missing():
        yield Finding("cgroups", "failed", "; ".join(missing.values()))
    else:
        yield Finding("cgroups", "ok", f"v{1 + unified}, with CPU, memory and process limits")
    yield finding(
        "overlayfs",
        "overlay" in modules and facts["filesystem"] not in _NO_UPPER_LAYER,
        f"{'present' if 'overlay' in modules else 'absent'}, with the store on {facts['filesystem']}",
        "Install the kernel's modules, and put /var/lib/edge-testbed on a local ext4 or XFS disk.",
    )
    found = ", ".join(name for name in modules if name != "overlay") or "no modules"
    yield Finding("qdiscs", "ok", f"{found} found; none is needed, since links are shaped at the registry")
    free = min(_numbers(facts["free_kb"])) * 1024
    remedy = f"Free {LEAST_FREE_BYTES / 1e9:.0f} GB under /opt and /var/lib, and more for a larger cache."
    yield finding("disk", free >= LEAST_FREE_BYTES, f"{free / 1e9:.1f} GB free", remedy)
    if abs(ahead := int(facts["ahead"])) > 60:
        yield Finding("clock", "ok", f"{ahead:+,} s from this machine's, which no result depends on")
    if facts["lab"] not in ("", project):
        remedy = f"To take it over, first run `testbed lab remove INVENTORY --host {host.name}`."
        yield finding("lab", False, f"its agent belongs to {facts['lab']}", remedy)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,18}", text)] or [0]
