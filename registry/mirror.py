"""Real images in the testbed's registry: copying them in, and finding them again.

All lie in one repository, so a layer is fetched once however many images share it. Each has a record, pushed
last: an index of the one image, noting its name and the digest that it had at its origin. The record is
tagged for both, so an image stays within reach by its digest after its name has gone to a newer one.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from registry.client import (
    MAX_DOCUMENT_BYTES,
    MAX_INDEX_DEPTH,
    PARALLEL_PULLS,
    NotFoundError,
    RegistryClient,
    decode,
    digest_of,
)
from registry.manifests import (
    OCI_INDEX,
    OCI_MANIFEST,
    ConfigDocument,
    Descriptor,
    Manifest,
    ManifestDocument,
    Platform,
    assemble,
)
from registry.origins import Contents, Origin
from registry.references import Reference
from workloads.errors import InputError, closest
from workloads.limits import MAX_LAYERS_PER_IMAGE

MIRROR_REPOSITORY = "testbed/mirror"
NODE_PLATFORMS = ("linux/amd64", "linux/arm64")
FORMAT = "1"
_BY_NAME = "name-"
_ATTESTATION = "unknown/unknown"


@dataclass(frozen=True)
class Mirrored:
    name: Reference
    digest: str
    """As its origin knows it, even if only some of its platforms were copied."""
    builds: Mapping[str, Manifest]
    """By platform."""


@dataclass
class _Selection:
    """What is to be copied of one image."""

    contents: Contents
    platforms: Collection[str] | None
    blobs: dict[str, int] = field(default_factory=dict)
    manifests: list[tuple[bytes, str]] = field(default_factory=list)
    """With their media types, each after those that it lists."""
    taken: set[str] = field(default_factory=set)
    passed_over: set[str] = field(default_factory=set)

    def add(self, content: bytes, depth: int = 0) -> bytes | None:
        """Takes a manifest or an index, and returns it as it will be stored: None if none of it is wanted."""
        document = decode(content, ManifestDocument, "its manifest")
        if document.manifests is None:
            kept = content if self._add_image(document) else None
        elif depth < MAX_INDEX_DEPTH:
            kept = self._add_index(content, document.manifests, depth)
        else:
            raise InputError(f"its indexes nest deeper than the limit of {MAX_INDEX_DEPTH}")
        if kept:
            usual = OCI_MANIFEST if document.manifests is None else OCI_INDEX
            self.manifests.append((kept, document.media_type or usual))
        return kept

    def _wanted(self, platform: str) -> bool:
        if self.platforms is None or platform in (*self.platforms, _ATTESTATION):
            return True
        self.passed_over.add(platform)
        return False

    def _add_image(self, document: ManifestDocument) -> bool:
        if document.config is None or document.config.size > MAX_DOCUMENT_BYTES:
            raise InputError("it is no OCI or Docker v2 image; rebuild it with a current tool")
        text = b"".join(self.contents.blob(document.config.digest, document.config.size))
        if (platform := decode(text, Platform, "its configuration").name) != _ATTESTATION:
            if not self._wanted(platform):
                return False
            try:
                layers = assemble("", document, decode(text, ConfigDocument, "its configuration")).layers
            except ValueError as error:
                raise InputError(f"it is malformed: {error}; rebuild it") from None
            if not 1 <= len(layers) <= MAX_LAYERS_PER_IMAGE:
                raise InputError(f"it has {len(layers)} layers; rebuild it with 1 to {MAX_LAYERS_PER_IMAGE}")
            self.taken.add(platform)
        self.blobs.update({part.digest: part.size for part in (document.config, *(document.layers or ()))})
        return True

    def _add_index(self, content: bytes, entries: list[Descriptor], depth: int) -> bytes | None:
        """A registry takes an index only with all that it lists, so leaving an entry out makes a new one."""
        index, kept, dropped = json.loads(content), [], set()
        for entry, written in zip(entries, index["manifests"], strict=True):
            subject = (entry.annotations or {}).get("vnd.docker.reference.digest")
            if (
                subject not in dropped
                and (entry.platform is None or self._wanted(entry.platform.name))
                and self.contents.holds(entry.digest)
                and (inner := self.add(self.contents.manifest(entry.digest), depth + 1))
            ):
                kept.append(written | {"digest": digest_of(inner), "size": len(inner)})
            else:
                dropped.add(entry.digest)
        if not kept:
            return None
        return content if kept == index["manifests"] else json.dumps(index | {"manifests": kept}).encode()


class Mirror:
    def __init__(self, client: RegistryClient) -> None:
        self._client = client

    def copy(
        self,
        origin: Origin,
        platforms: Collection[str] | None = NODE_PLATFORMS,
        required: Collection[str] = (),
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> Mirrored:
        """Copies the builds for `platforms` (None for all), of which it must have one, and all `required`.

        After a failure the name means what it did before, and the blobs that arrived need not come again.
        """
        selection = _Selection(origin.contents, platforms)
        selection.add(origin.top)
        if (missing := set(required) - selection.taken) or not selection.taken:
            offered = ", ".join(sorted(selection.taken | selection.passed_over)) or "none"
            wanted = " or ".join(sorted(missing or platforms or ["complete"]))
            raise InputError(f"it has no {wanted} build (it has: {offered}); choose with --platform")

        def push(digest: str) -> int:
            size = selection.blobs[digest]
            self._client.push_blob(
                MIRROR_REPOSITORY, digest, size, lambda: origin.contents.blob(digest, size)
            )
            return size

        pool, done, total = ThreadPoolExecutor(PARALLEL_PULLS), 0, sum(selection.blobs.values())
        try:
            for size in pool.map(push, selection.blobs):
                done += size
                progress(done, total)
        finally:
            pool.shutdown(cancel_futures=True)
        for content, media_type in selection.manifests:
            self._client.push_manifest(MIRROR_REPOSITORY, digest_of(content), content, media_type)
        digest = digest_of(origin.top)
        record = _record(origin.name, digest, *selection.manifests[-1])
        for tag in (_tag(origin.name.pinned(digest)), _name_tag(origin.name)):
            self._client.push_manifest(MIRROR_REPOSITORY, tag, record, OCI_INDEX)
        return self._read(record)

    def find(self, text: str) -> Mirrored:
        """By its digest if the reference has one, and else by its name."""
        try:
            record = self._client.read_manifest(MIRROR_REPOSITORY, _tag(Reference.parse(text)))
        except NotFoundError:
            hint = "" if "@" in text else closest(text, (str(image.name) for image in self.images()))
            raise InputError(
                f'image "{text}" is not mirrored{hint}; run `testbed images mirror {text}`, '
                "or mirror it from the engine (--engine) or from its archive"
            ) from None
        return self._read(record)

    def images(self) -> list[Mirrored]:
        tags = [tag for tag in self._client.tags(MIRROR_REPOSITORY) if tag.startswith(_BY_NAME)]
        found = [self._read(self._client.read_manifest(MIRROR_REPOSITORY, tag)) for tag in tags]
        return sorted(found, key=lambda image: str(image.name))

    def _read(self, record: bytes) -> Mirrored:
        document = decode(record, ManifestDocument, "a mirrored image's record")
        notes = document.annotations or {}
        if notes.get("testbed.format") != FORMAT or not document.manifests:
            raise InputError("an image was mirrored by another release; run `testbed down` and mirror again")
        top = MIRROR_REPOSITORY, document.manifests[0].digest
        builds = {platform: self._client.resolve(*top, platform) for platform in self._client.platforms(*top)}
        return Mirrored(Reference.parse(notes["testbed.name"]), notes["testbed.digest"], builds)


def _record(name: Reference, digest: str, top: bytes, media_type: str) -> bytes:
    record = {
        "schemaVersion": 2,
        "mediaType": OCI_INDEX,
        "manifests": [{"mediaType": media_type, "digest": digest_of(top), "size": len(top)}],
        "annotations": {"testbed.format": FORMAT, "testbed.name": str(name), "testbed.digest": digest},
    }
    return json.dumps(record).encode()


def _tag(name: Reference) -> str:
    return name.digest.replace(":", "-") if name.digest else _name_tag(name)


def _name_tag(name: Reference) -> str:
    """Hashed, since a name is longer than a tag may be, and has other characters."""
    return _BY_NAME + hashlib.sha256(str(name).encode()).hexdigest()
