"""layers.csv: a row per layer of each image."""

import re
import unicodedata
from collections.abc import Collection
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
    "reference": Column(),
}


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name).casefold())


def read_images(path: Path) -> dict[str, Image]:
    table = Table(path, COLUMNS, max_rows=MAX_LAYER_ROWS)
    stacks: dict[str, dict[float, tuple[str, int]]] = {}
    spellings: dict[str, dict[str, int]] = {}
    first: dict[str, tuple[tuple[str, int], int]] = {}
    references: dict[str, str] = {}
    for row in table:
        name, position, digest = row["image"], row["position"], row["digest"]
        layer, line = first.setdefault(digest, ((digest, row["size"]), table.line))
        if layer[1] != row["size"]:
            raise table.error(
                f'layer "{digest}" has {row["size"]} bytes here but {layer[1]} on line {line}; '
                "equal digests are one layer"
            )
        if name not in stacks:
            spellings.setdefault(_folded(name), {})[name] = table.line
        stack = stacks.setdefault(name, {})
        if position in stack:
            raise table.error(f'image "{name}" has a second layer at position {position:g}')
        if len(stack) == MAX_LAYERS_PER_IMAGE:
            raise table.error(f'image "{name}" has more than {MAX_LAYERS_PER_IMAGE} layers, the limit')
        stack[position] = layer
        if (reference := row.get("reference")) and references.setdefault(name, reference) != reference:
            raise table.error(
                f'image "{name}" has the reference "{references[name]}" on an earlier line; keep only one'
            )
    if not stacks:
        raise InputError(f"{path.name}: no layers under the header")
    # Two images would share a position. Two spellings of one image do not, and would each lack layers.
    for lines in spellings.values():
        one, *others = lines
        for other in others:
            if stacks[one].keys().isdisjoint(stacks[other]):
                table.line = lines[other]
                raise table.error(
                    f'"{other}" looks like the rest of image "{one}" on line {lines[one]}; spell them alike'
                )
    return {
        name: Image.of(name, (stack[at] for at in sorted(stack)), references.get(name))
        for name, stack in stacks.items()
    }


def write_images(path: Path, images: Collection[Image]) -> None:
    header = ["image", "position", "digest", "size_bytes"]
    header += ["reference"] * any(image.reference for image in images)
    rows = (
        (image.name, position, layer, image.layers[layer], image.reference)[: len(header)]
        for image in images
        for position, layer in enumerate(image.stack)
    )
    write_table(path, header, rows)
