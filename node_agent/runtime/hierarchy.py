"""Finds this process's own cgroups, on v1 or v2, and readies them to hold the node's tasks."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from node_agent.runtime import kernel

_V1_CONTROLLERS = ("cpuacct", "memory", "pids", "cpu")
_V2_CONTROLLERS = ("memory", "pids", "cpu")
_AGENT_LEAF = "testbed-agent"

_MISSING = {
    "cpu": "CPU quotas cannot be enforced: the cpu cgroup controller is off. Use a kernel built with "
    "CONFIG_CFS_BANDWIDTH, and give a systemd service Delegate=yes",
    "cpuacct": "CPU time cannot be measured: the cpuacct cgroup controller is off. Mount it, or boot "
    "with systemd.unified_cgroup_hierarchy=1",
    "memory": "memory limits cannot be enforced: the memory cgroup controller is off. Add "
    "cgroup_enable=memory to the kernel's command line (/boot/firmware/cmdline.txt on a Raspberry Pi) "
    "and reboot",
    "pids": "process limits cannot be enforced: the pids cgroup controller is off. Use a kernel built "
    "with CONFIG_CGROUP_PIDS, and give a systemd service Delegate=yes",
}


@dataclass(frozen=True)
class Hierarchy:
    unified: bool
    """Whether this is cgroup v2."""
    directories: dict[str, Path]
    """This process's cgroup under each controller that is on. On v2 they are all the same."""

    def missing(self) -> dict[str, str]:
        """Each controller that is off, with the remedy."""
        wanted = _V2_CONTROLLERS if self.unified else _V1_CONTROLLERS
        return {name: _MISSING[name] for name in wanted if name not in self.directories}


def claim_hierarchy() -> Hierarchy:
    """Make this process's cgroups writable and able to have limited children."""
    own = _own_cgroups()
    directories = {name: own[name] for name in _V1_CONTROLLERS if name in own}
    if directories or "" not in own:
        for directory in directories.values():
            _make_writable(directory)
        return Hierarchy(False, directories)
    base = own[""].parent if own[""].name == _AGENT_LEAF else own[""]
    _make_writable(base)
    _vacate(base)
    available = (base / "cgroup.controllers").read_text().split()
    controllers = [name for name in _V2_CONTROLLERS if name in available]
    (base / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
    return Hierarchy(True, dict.fromkeys(controllers, base))


def _own_cgroups() -> dict[str, Path]:
    """Controller to directory; the v2 hierarchy is under the empty name."""
    paths = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        paths.update(dict.fromkeys(names.split(","), Path(path)))
    found = {}
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        _, _, _, root, point, *_, kind, _, options = line.split(" ")
        for name in {"cgroup": options.split(","), "cgroup2": [""]}.get(kind, []):
            if name in paths and paths[name].is_relative_to(root):
                found[name] = point / paths[name].relative_to(root)
    return found


def _make_writable(directory: Path) -> None:
    """An engine mounts a container's cgroups read-only."""
    if os.statvfs(directory).f_flag & os.ST_RDONLY:
        point = next(path for path in (directory, *directory.parents) if path.is_mount())
        flags = kernel.MS_REMOUNT | kernel.MS_BIND | kernel.MS_NOSUID | kernel.MS_NODEV | kernel.MS_NOEXEC
        kernel.mount("", point, flags)


def _supervisor() -> list[str]:
    """The parent, if this process is a plain fork of it."""
    parent = str(os.getppid())
    with suppress(OSError):
        if Path("/proc", parent, "cmdline").read_bytes() == Path("/proc/self/cmdline").read_bytes():
            return [parent]
    return []


def _vacate(base: Path) -> None:
    """On v2, only the host's root cgroup may hold both processes and limited children.

    A container's cgroup is all ours. Anywhere else the other processes are not, and stay put.
    """
    if not (base / "cgroup.type").exists():
        return
    members = base / "cgroup.procs"
    if not base.is_mount() and set(members.read_text().split()) - {str(os.getpid()), *_supervisor()}:
        raise OSError(f"the agent shares the cgroup {base} with other processes")
    (base / _AGENT_LEAF).mkdir(exist_ok=True)
    while pids := members.read_text().split():
        if "0" in pids:
            raise OSError(f"the cgroup {base} holds processes of another namespace")
        for pid in pids:
            with suppress(ProcessLookupError):
                (base / _AGENT_LEAF / "cgroup.procs").write_text(pid)
