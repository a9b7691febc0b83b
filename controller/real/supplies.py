"""Makes sure that the registry holds what a run will pull."""

from collections.abc import Callable
from dataclasses import dataclass

from node_agent.messages import Source
from registry.client import RegistryClient
from registry.manifests import Blob
from registry.synthesis import SYNTHETIC_REPOSITORY, publish
from workloads.model import Image, layer_sizes
from workloads.scenario import Scenario


@dataclass(frozen=True)
class Supplies:
    images: list[Image]
    synthetic: dict[str, Source]
    inputs: dict[int, Blob]
    """By the input's size in the scenario."""

    def sources(self, platform: str) -> dict[str, Source]:
        """Where a node of this platform finds each image."""
        return self.synthetic


def supply(
    scenario: Scenario, preloaded: set[str], client: RegistryClient, progress: Callable[[int, int], None]
) -> Supplies:
    """Publishes, at the scenario's scale, the images that tasks use or that hold a `preloaded` layer."""
    used = {task.image for task in scenario.tasks}
    used.update(image for node in scenario.nodes for image in (*node.warm, *(s.image for s in node.services)))
    images = [i for i in scenario.images.values() if i in used or not preloaded.isdisjoint(i.layers)]
    real_size = scenario.scale.bytes
    sizes = {layer: real_size(size) for layer, size in layer_sizes(images).items()}
    blobs = publish(client, sizes, {image.name: image.stack for image in images}, progress)
    sources = {
        i.name: Source(SYNTHETIC_REPOSITORY, {layer: blobs[layer] for layer in i.layers}) for i in images
    }
    inputs = {task.input: real_size(task.input) for task in scenario.tasks if task.input}
    made = publish(client, {f"input {size}": size for size in inputs.values()}, {}, progress)
    return Supplies(images, sources, {size: made[f"input {real}"] for size, real in inputs.items()})
