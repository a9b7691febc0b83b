"""One cgroup's quotas and counters, the same on v1 and v2."""

import errno
import os
import signal
import time
from contextlib import suppress
from typing import Self

from node_agent.runtime.hierarchy import Hierarchy
from node_agent.runtime.limits import LEAST_CPU

_REMOVAL_SECONDS = 10


class Cgroup:
    def __init__(self, hierarchy: Hierarchy, name: str) -> None:
        self.unified = hierarchy.unified
        self._hierarchy = hierarchy
        self._name = name
        self._paths = {controller: f"{base}/{name}" for controller, base in hierarchy.directories.items()}
        # Controllers may share a directory. The cpu controller's is last, so a process joins it last.
        self._directories = list(dict.fromkeys(self._paths.values()))

    def child(self, name: str) -> Self:
        return type(self)(self._hierarchy, f"{self._name}/{name}")

    def create(self) -> None:
        for directory in self._directories:
            os.mkdir(directory)

    def allow_children(self) -> None:
        if self.unified:
            self._write("cpu", "cgroup.subtree_control", " ".join(f"+{name}" for name in self._paths))

    def entrances(self) -> list[str]:
        """The files to which a single-threaded process writes 0 to join.

        On v1 `tasks` spares the RCU grace period, 10 ms or more, that `cgroup.procs` waits for.
        """
        return [
            f"{directory}/{'cgroup.procs' if self.unified else 'tasks'}" for directory in self._directories
        ]

    def limit_cpu(self, cores: float, period: float) -> None:
        period_us = round(period * 1e6)
        quota_us = max(1000, round(max(cores, LEAST_CPU) * period_us))
        if not cores:
            self.lift_cpu()
        elif self.unified:
            self._write("cpu", "cpu.max", f"{quota_us} {period_us}")
        else:
            # v1 refuses, even between two writes, a share above an ancestor's; which then binds anyway.
            self.lift_cpu()
            self._write("cpu", "cpu.cfs_period_us", period_us)
            self._write("cpu", "cpu.cfs_quota_us", quota_us, tolerate=errno.EINVAL)

    def lift_cpu(self) -> None:
        name, value = ("cpu.max", "max") if self.unified else ("cpu.cfs_quota_us", "-1")
        self._write("cpu", name, value, tolerate=errno.ENOENT)

    def limit_memory(self, size: int) -> None:
        """Swap is no way round the limit. Its files exist only where the kernel accounts for it."""
        if "memory" not in self._paths:
            return
        if self.unified:
            self._write("memory", "memory.swap.max", 0, tolerate=errno.ENOENT)
            self._write("memory", "memory.max", size or "max")
            return
        # The limit with swap may never be below the one without. EBUSY: more than `size` is in use.
        self._write("memory", "memory.memsw.limit_in_bytes", -1, tolerate=errno.ENOENT)
        self._write("memory", "memory.swappiness", 0)
        self._write("memory", "memory.limit_in_bytes", size or -1, tolerate=errno.EBUSY)

    def limit_processes(self, count: int) -> None:
        self._write("pids", "pids.max", count)

    def die_together(self) -> None:
        """Have the out-of-memory killer take every process at once. Only v2 can."""
        if self.unified and "memory" in self._paths:
            self._write("memory", "memory.oom.group", 1)

    def cpu_counter(self) -> tuple[str, float]:
        """A file whose first line ends with the CPU time used, and its counts per second."""
        if self.unified:
            return f"{self._paths['cpu']}/cpu.stat", 1e6
        return f"{self._paths['cpuacct']}/cpuacct.usage", 1e9

    def cpu_seconds(self) -> float:
        path, per_second = self.cpu_counter()
        return _read_number(path, "usage_usec" if self.unified else "") / per_second

    def memory(self) -> int:
        return self._memory_number("memory.current", "memory.usage_in_bytes")

    def memory_peak(self) -> int:
        """0 on v2 before Linux 5.19."""
        return self._memory_number("memory.peak", "memory.max_usage_in_bytes")

    def oom_kills(self) -> int:
        return self._memory_number("memory.events", "memory.oom_control", "oom_kill")

    def kill(self) -> None:
        """Kill the processes directly in this cgroup, unthrottled so that they go at once."""
        pids: set[int] = set()
        for directory in self._directories:
            with suppress(OSError), open(f"{directory}/cgroup.procs") as members:
                pids.update(map(int, members))
        # A process outside our pid namespace is listed as 0, which to kill() means our own group.
        for pid in pids - {0}:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with suppress(OSError):
            self.lift_cpu()

    def remove(self) -> None:
        """Remove this cgroup, killing whatever is still in it."""
        deadline = time.monotonic() + _REMOVAL_SECONDS
        for directory in self._directories:
            while os.path.isdir(directory):
                try:
                    os.rmdir(directory)
                except OSError as error:
                    if error.errno != errno.EBUSY or time.monotonic() > deadline:
                        raise
                    self.kill()
                    time.sleep(0.002)

    def remove_with_children(self) -> None:
        names = {name for top in self._directories for _, below, _ in os.walk(top) for name in below}
        for name in names:
            self.child(name).remove()
        self.remove()

    def _memory_number(self, on_v2: str, on_v1: str, key: str = "") -> int:
        if "memory" not in self._paths:
            return 0
        return _read_number(f"{self._paths['memory']}/{on_v2 if self.unified else on_v1}", key)

    def _write(self, controller: str, name: str, value: object, tolerate: int = 0) -> None:
        path = f"{self._paths[controller]}/{name}"
        try:
            descriptor = os.open(path, os.O_WRONLY)
            try:
                os.write(descriptor, str(value).encode())
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno != tolerate:
                raise OSError(error.errno, f"writing {value} to {path}: {error.strerror}") from None


def _read_number(path: str, key: str) -> int:
    """The file's only number, or the one after `key`; 0 if there is no such file."""
    try:
        with open(path, "rb", buffering=0) as file:
            words = file.read(4096).decode().split()
    except FileNotFoundError:
        return 0
    return int(words[words.index(key) + 1 if key else 0])
