"""Files of arrays: NumPy's .npz, with a JSON header and no pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from controller.learning.network import Array, Parameters
from workloads.errors import InputError

FORMAT = 1
MAX_BYTES = 2**32
"""Of a file's arrays once unpacked."""
SHIPPED = Path(__file__).parent / "trained"
"""Holds SCENARIO.POLICY.npz."""


def pack(kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array], compress: bool = False) -> bytes:
    buffer, text = io.BytesIO(), json.dumps({"format": FORMAT, "kind": kind, **header})
    save = np.savez_compressed if compress else np.savez
    save(buffer, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def unpack(kind: str, source: Path | bytes) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header and the arrays of a file of this kind."""
    refusal = f"{source if isinstance(source, Path) else 'this'} holds no {kind} from `testbed train`"
    try:
        with zipfile.ZipFile(source if isinstance(source, Path) else io.BytesIO(source)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError("too large")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        header = json.loads(arrays.pop("header").tobytes())
        version, found = int(header["format"]), header["kind"]
    except OSError as error:
        raise InputError(f"{refusal}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise InputError(refusal) from None
    if version > FORMAT:
        raise InputError(f"{refusal} of this release: its format is {version}; upgrade edge-testbed")
    if found != kind:
        raise InputError(f"{refusal}, but a {found} file")
    return header, arrays


def store(path: Path, content: bytes) -> None:
    """Replaces the file in one step, so that a crash never leaves half of it."""
    draft = path.with_name(f".{path.name}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@dataclass(frozen=True, eq=False)
class Weights:
    parameters: Parameters
    shift: Array
    scale: Array
    """The network sees (observation − shift) × scale."""
    about: Mapping[str, Any]
    """`policy` and `nodes`, and how the weights were trained."""

    def standardise(self, observation: Array) -> Array:
        return (observation - self.shift) * self.scale

    def to_bytes(self) -> bytes:
        """Parameters are kept in half precision, which halves the file."""
        halved = {name: np.asarray(value, np.float16) for name, value in self.parameters.items()}
        return pack(
            "weights", {"about": self.about}, {"shift": self.shift, "scale": self.scale} | halved, True
        )

    @classmethod
    def load(cls, source: Path | bytes) -> "Weights":
        header, arrays = unpack("weights", source)
        sound = all(array.dtype.kind == "f" and np.isfinite(array).all() for array in arrays.values())
        if not (sound and {"shift", "scale"} <= arrays.keys() and isinstance(header.get("about"), dict)):
            name = source if isinstance(source, Path) else "the result"
            raise InputError(f"{name} holds damaged weights; train again, perhaps with a lower rate")
        arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
        shift, scale = arrays.pop("shift"), arrays.pop("scale")
        return cls(arrays, shift, scale, header["about"])
