"""Where an image is copied from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from registry.client import RegistryClient
from registry.references import Reference


class Contents(Protocol):
    """Manifests and blobs by digest. What does not match its digest ends in CorruptBlobError."""

    def manifest(self, digest: str) -> bytes: ...

    def blob(self, digest: str, size: int) -> Iterator[bytes]: ...

    def holds(self, digest: str) -> bool:
        """Whether this entry of an index is here in full. An archive may list platforms that it lacks."""


@dataclass(frozen=True)
class Origin:
    """An image that can be copied. `top` is its index, or else its one manifest."""

    name: Reference
    top: bytes
    contents: Contents


@dataclass(frozen=True)
class _Repository:
    client: RegistryClient
    name: str

    def manifest(self, digest: str) -> bytes:
        return self.client.read_manifest(self.name, digest)

    def blob(self, digest: str, size: int) -> Iterator[bytes]:
        return self.client.read_blob(self.name, digest, size)

    def holds(self, digest: str) -> bool:
        return True


def in_registry(client: RegistryClient, name: Reference) -> Origin:
    top = client.read_manifest(name.repository, name.digest or name.tag or "latest")
    return Origin(name, top, _Repository(client, name.repository))
