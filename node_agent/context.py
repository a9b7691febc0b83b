"""A node's load, as psutil sees it. In a container, the host's figures are the whole machine's."""

from pathlib import Path

import psutil


class Sampler:
    def __init__(self, store: Path) -> None:
        self._store, self._process = store, psutil.Process()
        self._times = psutil.cpu_times()

    def sample(self) -> dict[str, float]:
        """`host_busy` and `host_iowait` are shares of all cores' time since the last sample."""
        before, self._times = self._times, psutil.cpu_times()
        spent = {name: getattr(self._times, name) - getattr(before, name) for name in before._fields}
        # Guests' time is already part of user time.
        total = sum(seconds for name, seconds in spent.items() if not name.startswith("guest"))
        memory = psutil.virtual_memory()
        return {
            "host_cores": psutil.cpu_count() or 1,
            "host_busy": round(1 - (spent["idle"] + spent["iowait"]) / total, 3) if total > 0 else 0,
            "host_iowait": round(spent["iowait"] / total, 3) if total > 0 else 0,
            "host_memory": memory.total,
            "host_memory_free": memory.available,
            "disk_free": psutil.disk_usage(str(self._store)).free,
            "agent_memory": self._process.memory_info().rss,
        }
