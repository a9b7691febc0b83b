"""The mirrored images, as a scenario sees them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from registry.client import RegistryClient, RegistryError
from registry.manifests import platform_name
from registry.mirror import NODE_PLATFORMS, Mirror, Mirrored
from registry.references import Reference
from testbed import stack
from testbed.progress import Meter
from workloads.errors import InputError, PlatformError
from workloads.layers_file import write_images
from workloads.model import Image


@contextmanager
def stack_mirror() -> Iterator[Mirror]:
    """The mirror of the stack or the lab, which is brought up if need be."""
    endpoints = stack.ensure(1, progress=Meter().say)
    client = RegistryClient(endpoints.registry, endpoints.registry_username, endpoints.registry_password)
    with closing(client):
        try:
            yield Mirror(client)
        except RegistryError as error:
            raise PlatformError(str(error)) from error


def mirrored_images() -> list[Mirrored]:
    """What the stack's registry holds, by name."""
    with stack_mirror() as mirror:
        return mirror.images()


def look_up(references: Sequence[str], platform: str | None = None) -> dict[str, Image]:
    """Mirrored images under the names given, each pinned to its digest, with one platform's layers."""
    for text in references:
        Reference.parse(text)
    with stack_mirror() as mirror:
        return describe({text: mirror.find(text) for text in references}, platform)


def describe(found: Mapping[str, Mirrored], platform: str | None = None) -> dict[str, Image]:
    """With no platform named, it is the first of the nodes' platforms that all these images have."""
    if platform is None:
        common = (p for p in NODE_PLATFORMS if all(p in image.builds for image in found.values()))
        platform = next(common, NODE_PLATFORMS[0])
    images = {}
    for name, image in found.items():
        if (build := image.builds.get(platform_name(platform))) is None:
            raise InputError(
                f'image "{name}" is mirrored for {", ".join(image.builds)}, not for {platform}; '
                "mirror that platform too, or name another"
            )
        layers = ((blob.digest, blob.size) for blob in build.layers)
        images[name] = Image.of(name, layers, str(image.name.pinned(image.digest)))
    return images


def export_images(
    out: str | Path,
    references: Sequence[str] = (),
    *,
    platform: str | None = None,
    synthetic: bool = False,
    force: bool = False,
) -> dict[str, Image]:
    """Writes the layers.csv of these mirrored images, or of all. With `synthetic`, without references."""
    path = Path(out)
    if path.exists() and not force:
        raise InputError(f"{path} exists; give another file, or --force to replace it")
    if references:
        images = look_up(references, platform)
    else:
        images = describe({str(i.name).removesuffix(":latest"): i for i in mirrored_images()}, platform)
    if not images:
        raise InputError("no image is mirrored; run `testbed images mirror` first")
    if synthetic:
        images = {name: replace(image, reference=None) for name, image in images.items()}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_images(path, images.values())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return images
