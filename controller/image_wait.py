"""How long a task would wait for its image: a quick estimate, where a Forecast would cost too much."""

from controller.cluster import NodeView
from workloads.model import Image


def image_wait(node: NodeView, image: Image, now: float) -> float:
    """Seconds until the node has the image, if it pulls its backlog's images in order and evicts none."""
    cached = node.layers
    needed = {layer for layer in image.layers if layer not in cached}
    if not needed:
        return 0.0
    queued: dict[str, int] = {}
    for ahead in (*node.images, image):
        for layer, size in ahead.layers.items():
            if layer not in cached:
                queued[layer] = size
        if needed <= queued.keys():
            break
    pull = node.pull
    return max(0.0, sum(queued.values()) / node.bandwidth - (now - pull[0] if pull else 0.0))
