"""How a pull's requests overlap, for the client that makes them and the simulator that times them."""

import math
from collections.abc import Collection

# Layers in flight at once, as in Docker: while one waits for its answer, the others fill the link.
PARALLEL_PULLS = 3


def latency_cost(latency: float, blobs: Collection[int], rate: float) -> float:
    """Seconds that a link's latency adds to a pull.

    Each wave of requests waits a round trip. The largest blob goes first, and hides the later waves for as
    long as it keeps the link busy.
    """
    waves = math.ceil(len(blobs) / PARALLEL_PULLS)
    return max(latency, waves * latency - max(blobs) / rate) if blobs else 0.0
