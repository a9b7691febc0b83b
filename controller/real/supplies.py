"""Makes sure that the registry holds what a run will pull, and says where each node finds it.

A scenario names a real image's layers after one platform's build. A node of another platform pulls, under
each name, the layer that its own build has at the same position.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from node_agent.messages import Source
from registry.client import RegistryClient
from registry.manifests import Blob, Manifest, platform_name
from registry.mirror import MIRROR_REPOSITORY, Mirror
from registry.synthesis import SYNTHETIC_REPOSITORY, publish
from workloads.errors import InputError
from workloads.model import Image, layer_sizes
from workloads.scenario import Scenario

_ONE_PLATFORM = (
    "use nodes of one platform, and name it in images.platform or `testbed images export --platform`"
)


@dataclass(frozen=True)
class Supplies:
    images: list[Image]
    synthetic: dict[str, Source]
    inputs: dict[int, Blob]
    """By the input's size in the scenario."""
    builds: dict[str, Mapping[str, Manifest]] = field(default_factory=dict)
    """Of each real image, by platform."""

    def sources(self, platform: str) -> dict[str, Source]:
        """Where a node of this platform finds each image. Raises InputError if it cannot run them all."""
        sources = dict(self.synthetic)
        # A node stores one layer under a name, so the name must mean the same in every image.
        meanings: dict[str, tuple[str, Image]] = {}
        for image in (image for image in self.images if image.name in self.builds):
            build = self._build(image, platform_name(platform))
            for layer, blob in zip(image.stack, build.layers, strict=True):
                content, first = meanings.setdefault(layer, (blob.diff_id, image))
                if content != blob.diff_id:
                    raise InputError(
                        f'images "{first.name}" and "{image.name}" share layer "{layer}" in the scenario, '
                        f"but not in their {platform} builds; {_ONE_PLATFORM}"
                    )
            blobs = dict(zip(image.stack, build.layers, strict=True))
            sources[image.name] = Source(MIRROR_REPOSITORY, blobs, build.config)
        return sources

    def layer_bytes(self) -> dict[str, dict[str, int]]:
        """By platform, the real size of each layer that is not the size that the scenario counts."""
        sizes: dict[str, dict[str, int]] = {}
        for image in self.images:
            for platform, build in self.builds.get(image.name, {}).items():
                if len(build.layers) == len(image.stack):
                    for layer, blob in zip(image.stack, build.layers, strict=True):
                        if blob.size != image.layers[layer]:
                            sizes.setdefault(platform, {})[layer] = blob.size
        return sizes

    def _build(self, image: Image, platform: str) -> Manifest:
        builds = self.builds[image.name]
        if platform not in builds:
            raise InputError(
                f'image "{image.name}" is mirrored for {", ".join(builds)}, but a node is {platform}; '
                "mirror that platform too, or use other nodes"
            )
        if (count := len(builds[platform].layers)) != len(image.stack):
            raise InputError(
                f'image "{image.name}" has {len(image.stack)} layers in the scenario, '
                f"but {count} in its {platform} build; {_ONE_PLATFORM}"
            )
        return builds[platform]


def supply(
    scenario: Scenario, preloaded: set[str], client: RegistryClient, progress: Callable[[int, int], None]
) -> Supplies:
    """Covers the images that tasks use or that hold a `preloaded` layer.

    Real ones must have been mirrored. The others are published at the scenario's scale.
    """
    used = {task.image for task in scenario.tasks}
    used.update(image for node in scenario.nodes for image in (*node.warm, *(s.image for s in node.services)))
    images = [i for i in scenario.images.values() if i in used or not preloaded.isdisjoint(i.layers)]
    synthetic = [image for image in images if not image.reference]
    real_size = scenario.scale.bytes
    sizes = {layer: real_size(size) for layer, size in layer_sizes(synthetic).items()}
    builds = {i.name: _builds(i, scenario.scale.size, sizes, Mirror(client)) for i in images if i.reference}
    blobs = publish(client, sizes, {image.name: image.stack for image in synthetic}, progress)
    sources = {
        i.name: Source(SYNTHETIC_REPOSITORY, {layer: blobs[layer] for layer in i.layers}) for i in synthetic
    }
    inputs = {task.input: scenario.real_input(task.input) for task in scenario.tasks if task.input}
    made = publish(client, {f"input {size}": size for size in inputs.values()}, {}, progress)
    return Supplies(images, sources, {size: made[f"input {real}"] for size, real in inputs.items()}, builds)


def _builds(
    image: Image, scale: float, synthetic: Mapping[str, int], mirror: Mirror
) -> Mapping[str, Manifest]:
    """A real image's builds, once it is clear that the scenario describes one of them."""
    assert image.reference
    if scale != 1:
        raise InputError(
            f'scale.size is {scale:g}, but "{image.name}" is a real image, whose layers cannot be resized; '
            "set it to 1, or run stand-ins of the same shape from `testbed images export --synthetic`"
        )
    if shared := next((layer for layer in image.layers if layer in synthetic), None):
        raise InputError(
            f'layer "{shared}" is in the real image "{image.name}" and in one without a reference; '
            "give both a reference, or rename the layer in one"
        )
    builds = mirror.find(image.reference).builds
    sizes = [image.layers[layer] for layer in image.stack]
    if not any([blob.size for blob in build.layers] == sizes for build in builds.values()):
        raise InputError(
            f'image "{image.name}": its layers in the scenario are not those of {image.reference} '
            f"on {' or '.join(builds)}; mirror the platform that they were exported for, or export them again"
        )
    return builds
