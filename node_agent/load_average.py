"""A node's one-minute load average. The kernel's own figure is the whole host's, even in a container."""

import math

SAMPLE_SECONDS = 5.0
_KEPT = math.exp(-SAMPLE_SECONDS / 60)


class LoadAverage:
    """As Linux computes it, from the cores that are asked for at each multiple of 5 s."""

    def __init__(self, now: float = 0.0, value: float = 0.0) -> None:
        self.value, self.runnable = value, 0.0
        self._samples = _samples_until(now)

    @property
    def next_sample(self) -> float:
        return (self._samples + 1) * SAMPLE_SECONDS

    def at(self, now: float) -> float:
        if (new := _samples_until(now) - self._samples) > 0:
            self.value = self.runnable + (self.value - self.runnable) * _KEPT**new
            self._samples += new
        return self.value

    def change(self, now: float, cores: float) -> None:
        """From now on, this many more cores are asked for."""
        self.at(now)
        self.runnable = round(self.runnable + cores, 9)


def _samples_until(now: float) -> int:
    return max(0, math.floor(now / SAMPLE_SECONDS + 1e-9))
