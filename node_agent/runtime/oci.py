"""The OCI runtime configuration, which says how a container is confined."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from node_agent.runtime.seccomp import compiled_filter

# Docker's defaults without MKNOD, NET_RAW, SETFCAP and AUDIT_WRITE. With no MKNOD, and the root mounted
# nodev, the harmless devices that crun puts in /dev are the only ones in reach.
_CAPABILITIES = [
    *("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_NET_BIND_SERVICE"),
    *("CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT"),
]
_MASKED = [
    *("/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats"),
    *("/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats"),
    *("/sys/devices/virtual/powercap", "/sys/firmware"),
]
_READ_ONLY = ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"]
_INERT = ["nosuid", "nodev", "noexec"]
_FILESYSTEMS = [
    ("proc", "/proc", _INERT),
    ("tmpfs", "/dev", ["nosuid", "mode=755", "size=65536k"]),
    ("devpts", "/dev/pts", ["nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"]),
    ("tmpfs", "/dev/shm", [*_INERT, "mode=1777", "size=65536k"]),
    ("sysfs", "/sys", [*_INERT, "ro"]),
]


@dataclass(frozen=True)
class User:
    uid: int = 0
    gid: int = 0
    groups: Sequence[int] = ()
    home: str = "/"


@dataclass(frozen=True)
class Process:
    args: Sequence[str]
    env: Sequence[str] = ("HOME=/",)
    user: User = User()
    workdir: str = "/"


def configuration(process: Process, root: str, binds: dict[str, Path], network: bool) -> bytes:
    """`config.json` for a process on `root`, with each of the node's `binds` read-only at its key."""
    user = process.user
    held = _CAPABILITIES if user.uid == 0 else []
    mounts = [
        {"type": kind, "source": kind, "destination": place, "options": options}
        for kind, place, options in _FILESYSTEMS
    ] + [
        {"type": "bind", "source": str(path), "destination": place, "options": ["bind", "ro", "nosuid"]}
        for place, path in binds.items()
    ]
    namespaces = ["pid", "mount", "ipc", "uts", "cgroup", *([] if network else ["network"])]
    return msgspec.json.encode(
        {
            "ociVersion": "1.0.0",
            "root": {"path": root},
            "hostname": "task",
            "mounts": mounts,
            "process": {
                "args": process.args,
                "env": process.env,
                "cwd": process.workdir,
                "user": {"uid": user.uid, "gid": user.gid, "additionalGids": user.groups},
                "capabilities": {"bounding": _CAPABILITIES, "effective": held, "permitted": held},
                "noNewPrivileges": True,
            },
            "annotations": {"run.oci.seccomp_bpf_data": base64.b64encode(compiled_filter()).decode()},
            "linux": {
                "namespaces": [{"type": name} for name in namespaces],
                "maskedPaths": _MASKED,
                "readonlyPaths": _READ_ONLY,
                # The annotation replaces this filter. A crun that ignored it would run nothing at all.
                "seccomp": {"defaultAction": "SCMP_ACT_KILL"},
            },
        }
    )
