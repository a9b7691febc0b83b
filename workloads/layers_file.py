"""layers.csv: a row per layer of each image."""

from collections.abc import Iterable
from pathlib import Path

from workloads import units
from workloads.errors import InputError
from workloads.limits import MAX_LAYER_ROWS, MAX_LAYERS_PER_IMAGE
from workloads.model import Image
from workloads.tables import Column, Table, write_table

COLUMNS = {
    "image": Column(filled=True),
    "position": Column(units.number, filled=True),
    "digest": Column(filled=True),
    "size": Column(units.size, filled=True),
}


def read_images(path: Path) -> dict[str, Image]:
    table = Table(path, COLUMNS, max_rows=MAX_LAYER_ROWS)
    stacks: dict[str, dict[float, tuple[str, int]]] = {}
    first: dict[str, tuple[tuple[str, int], int]] = {}
    for row in table:
        name, position, digest = row["image"], row["position"], row["digest"]
        layer, line = first.setdefault(digest, ((digest, row["size"]), table.line))
        if layer[1] != row["size"]:
            raise table.error(
                f'layer "{digest}" has {row["size"]} bytes here but {layer[1]} on line {line}; '
                "equal digests are one layer"
            )
        stack = stacks.setdefault(name, {})
        if position in stack:
            raise table.error(f'image "{name}" has a second layer at position {position:g}')
        if len(stack) == MAX_LAYERS_PER_IMAGE:
            raise table.error(f'image "{name}" has more than {MAX_LAYERS_PER_IMAGE} layers, the limit')
        stack[position] = layer
    if not stacks:
        raise InputError(f"{path.name}: no layers under the header")
    return {name: Image.of(name, (stack[at] for at in sorted(stack))) for name, stack in stacks.items()}


def write_images(path: Path, images: Iterable[Image]) -> None:
    rows = (
        (image.name, position, layer, image.layers[layer])
        for image in images
        for position, layer in enumerate(image.stack)
    )
    write_table(path, ["image", "position", "digest", "size_bytes"], rows)
