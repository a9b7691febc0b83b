"""What a registry says about an image: OCI and Docker documents, read into plain values."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec

OCI_INDEX = "application/vnd.oci.image.index.v1+json"
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
OCI_CONFIG = "application/vnd.oci.image.config.v1+json"
OCI_LAYER = "application/vnd.oci.image.layer.v1.tar"
# Unless all four are accepted, a registry answers 404 or silently serves amd64.
MANIFEST_TYPES = (
    OCI_INDEX,
    OCI_MANIFEST,
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
# The platform of an image that holds no program.
ANY_PLATFORM = "linux/any"

DIGEST_PATTERN = r"^sha256:[0-9a-f]{64}\Z"
Digest = Annotated[str, msgspec.Meta(pattern=DIGEST_PATTERN)]


@dataclass(frozen=True)
class Blob:
    """A layer as the registry holds it. `digest` hashes the blob, `diff_id` the uncompressed archive."""

    digest: str
    size: int
    media_type: str
    diff_id: str


@dataclass(frozen=True)
class ImageConfig:
    """How an image asks to be run. What it leaves unsaid is empty."""

    entrypoint: tuple[str, ...] = ()
    cmd: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    user: str = ""
    workdir: str = ""


@dataclass(frozen=True)
class Manifest:
    """An image for one platform, such as `linux/arm64`. Its layers come base first."""

    digest: str
    platform: str
    layers: tuple[Blob, ...]
    config: ImageConfig


class Platform(msgspec.Struct):
    os: str = "unknown"
    architecture: str = "unknown"
    variant: str | None = None

    @property
    def name(self) -> str:
        return platform_name("/".join(filter(None, (self.os, self.architecture, self.variant))))


class Descriptor(msgspec.Struct, rename="camel"):
    digest: Digest
    size: Annotated[int, msgspec.Meta(ge=0)]
    media_type: str = ""
    platform: Platform | None = None
    annotations: dict[str, str] | None = None


class ManifestDocument(msgspec.Struct, rename="camel"):
    """An index, which has `manifests`, or an image manifest, which has `config` and `layers`."""

    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None
    media_type: str = ""
    annotations: dict[str, str] | None = None


class _Process(msgspec.Struct, rename="pascal"):
    entrypoint: tuple[str, ...] | None = None
    cmd: tuple[str, ...] | None = None
    env: tuple[str, ...] | None = None
    user: str | None = None
    working_dir: str | None = None


class _RootFilesystem(msgspec.Struct):
    diff_ids: list[Digest] | None = None


class ConfigDocument(Platform, kw_only=True):
    rootfs: _RootFilesystem
    config: _Process | None = None


def platform_name(text: str) -> str:
    """One spelling per platform: `aarch64`, `arm64` and `linux/arm64/v8` all give `linux/arm64`."""
    system, architecture, *variant = text.split("/") if "/" in text else ("linux", text)
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(architecture, architecture)
    if (architecture, *variant) in (("arm64", "v8"), ("amd64", "v1")):
        variant = []
    return "/".join((system, architecture, *variant))


def image_manifest(config_digest: str, config_size: int, layers: Sequence[Blob]) -> bytes:
    """The OCI manifest of these parts. Its digest depends on nothing else."""
    manifest = {
        "schemaVersion": 2,
        "mediaType": OCI_MANIFEST,
        "config": {"mediaType": OCI_CONFIG, "digest": config_digest, "size": config_size},
        "layers": [
            {"mediaType": layer.media_type, "digest": layer.digest, "size": layer.size} for layer in layers
        ],
    }
    return json.dumps(manifest).encode()


def assemble(digest: str, document: ManifestDocument, config: ConfigDocument) -> Manifest:
    """Join an image manifest with its configuration. Raises ValueError if they disagree."""
    layers, diff_ids = document.layers or [], config.rootfs.diff_ids or []
    if len(layers) != len(diff_ids):
        raise ValueError(f"it lists {len(layers)} layers but {len(diff_ids)} diff ids")
    process = config.config or _Process()
    return Manifest(
        digest,
        config.name,
        tuple(
            Blob(layer.digest, layer.size, layer.media_type, diff_id)
            for layer, diff_id in zip(layers, diff_ids, strict=True)
        ),
        ImageConfig(
            process.entrypoint or (),
            process.cmd or (),
            process.env or (),
            process.user or "",
            process.working_dir or "",
        ),
    )
