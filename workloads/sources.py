"""What a generator or a reader is: settings from the scenario file, and one method that makes its part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from pydantic import BaseModel, ConfigDict

from workloads.model import Image, Node, Service, Task


class Settings(BaseModel):
    """A section of a scenario file. Unknown keys are refused."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


@dataclass(frozen=True)
class Context:
    """The rest of the scenario, as a workload's source sees it."""

    images: Mapping[str, Image]
    nodes: Sequence[Node]
    rng: Random
    services: Mapping[str, Service] = field(default_factory=dict)
    folder: Path = Path()
    """Where the scenario's relative paths start."""
    catalogue: str = "the scenario's images"
    """What to call the images' source in a message."""
    notes: list[str] = field(default_factory=list)
    """Append what the user should know, such as the count of skipped rows."""


class NodeSource(Settings):
    def nodes(self, rng: Random) -> list[Node]:
        raise NotImplementedError


class ImageSource(Settings):
    def images(self, rng: Random) -> dict[str, Image]:
        raise NotImplementedError


class TaskSource(Settings):
    def tasks(self, context: Context) -> list[Task]:
        raise NotImplementedError
