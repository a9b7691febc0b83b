"""A client for the OCI distribution API: resolve images, stream blobs, push both."""

import hashlib
import os
import re
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack
from typing import TypeVar

import msgspec
from urllib3 import BaseHTTPResponse

from registry.manifests import (
    ANY_PLATFORM,
    DIGEST_PATTERN,
    MANIFEST_TYPES,
    OCI_MANIFEST,
    Blob,
    ConfigDocument,
    ImageConfig,
    Manifest,
    ManifestDocument,
    assemble,
    platform_name,
)
from registry.pacing import PARALLEL_PULLS
from registry.transport import (
    PATIENCE_SECONDS,
    SILENCE_SECONDS,
    TRANSIENT,
    Body,
    Cancellation,
    NotFoundError,
    RegistryError,
    Retries,
    Transport,
)
from workloads.errors import InputError

__all__ = [
    "PARALLEL_PULLS",
    "Blob",
    "CorruptBlobError",
    "ImageConfig",
    "Manifest",
    "NotFoundError",
    "RegistryClient",
    "RegistryError",
    "digest_of",
]

CHUNK_BYTES = 1 << 18
# The most that the CNCF registry accepts as a manifest.
MAX_DOCUMENT_BYTES = 4 << 20
MAX_INDEX_DEPTH = 4
REPOSITORY = re.compile(r"[a-z0-9]+(?:(?:[._/]|__|-+)[a-z0-9]+)*")
TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)

T = TypeVar("T")


class CorruptBlobError(RegistryError):
    """The bytes that arrived are not those that the digest names."""


class _Tags(msgspec.Struct):
    tags: list[str] | None = None


def digest_of(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


class RegistryClient:
    """One registry, over connections that are kept alive. Safe to share between threads.

    A request fails with RegistryError once it has been retried for `patience` seconds without
    progress. A connection counts as broken after `silence` seconds without a byte.
    """

    def __init__(
        self,
        url: str,
        username: str | None = None,
        password: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        *,
        patience: float = PATIENCE_SECONDS,
        silence: float = SILENCE_SECONDS,
    ) -> None:
        self.url = url
        self._patience = patience
        self._transport = Transport(url, username, password, os.fspath(ca_file) if ca_file else None, silence)

    def close(self) -> None:
        self._transport.close()

    def local_address(self) -> str:
        """This side's IP address. Also opens and logs in the connections that a pull will use."""

        def connect(cancellation: Cancellation) -> str:
            with ExitStack() as held:
                responses = [
                    held.enter_context(self._transport.request("GET", "/v2/", "", cancellation))
                    for _ in range(PARALLEL_PULLS)
                ]
                for response in responses:
                    response.drain_conn()
            return self._transport.local_address

        return self._retrying(connect)

    def resolve(self, repository: str, reference: str, platform: str) -> Manifest:
        """The image that a tag or digest names for a platform such as `linux/arm64`."""
        wanted = platform_name(platform)
        digest, document = self._manifest(repository, reference)
        offered = self._offered(repository, digest, document)
        chosen = offered.get(wanted) or offered.get(ANY_PLATFORM)
        if chosen is None:
            raise NotFoundError(
                f'image "{repository}:{reference}" has no {wanted} build (it has: '
                f"{', '.join(offered) or 'none'}); mirror that platform too, or use other nodes"
            )
        if chosen != digest:
            digest, document = self._manifest(repository, chosen)
        try:
            return assemble(digest, document, self._config(repository, document))
        except ValueError as error:
            raise RegistryError(f'image "{repository}:{reference}" is malformed: {error}') from error

    def platforms(self, repository: str, reference: str) -> list[str]:
        """The platforms that an image can run on, leaving out attestations."""
        return list(self._offered(repository, *self._manifest(repository, reference)))

    def read_blob(
        self,
        repository: str,
        digest: str,
        size: int,
        cancellation: Cancellation | None = None,
        source_port: int | None = None,
    ) -> Generator[bytes, None, None]:
        """Stream a blob, resuming where a connection broke. Ends in CorruptBlobError if it is not intact.

        With `source_port`, the bytes come over a connection of their own, from that local port.
        """
        path = _path(repository, "blobs", digest)
        cancellation = cancellation or Cancellation()
        retries = Retries(self.url, self._patience, cancellation)
        hashed, received, broke = hashlib.sha256(), 0, False
        while received < size:
            headers = {"Range": f"bytes={received}-"} if received else {}
            try:
                with self._transport.request(
                    "GET", path, repository, cancellation, headers, source_port=source_port
                ) as response:
                    position = _first_byte(response)
                    if position > received:
                        raise CorruptBlobError(f"blob {digest} was resumed at the wrong place")
                    # Whole chunks cost less CPU, but a failure loses the part of one that had arrived.
                    read = response.read1 if broke else response.read
                    while chunk := read(CHUNK_BYTES):
                        # A server that ignores Range starts over: drop what was handed on before.
                        fresh = chunk[max(received - position, 0) :]
                        position += len(chunk)
                        if position > size:
                            raise CorruptBlobError(f"blob {digest} is longer than its {size} bytes")
                        if fresh:
                            hashed.update(fresh)
                            received = position
                            retries.progressed()
                            yield fresh
                        cancellation.check()
                break
            except TRANSIENT as error:
                broke = True
                retries.failed(error)
        cancellation.check()
        if received < size:
            raise CorruptBlobError(f"blob {digest} is truncated: {received} of {size} bytes")
        if f"sha256:{hashed.hexdigest()}" != digest:
            raise CorruptBlobError(f"blob {digest} is corrupt: its content has another digest")

    def has_blob(self, repository: str, digest: str) -> bool:
        try:
            self._call("HEAD", _path(repository, "blobs", digest), repository)
        except NotFoundError:
            return False
        return True

    def push_blob(self, repository: str, digest: str, size: int, content: Body) -> None:
        """Upload a blob, unless it is there. `content` is called anew for each attempt."""
        if self.has_blob(repository, digest):
            return
        scope = f"{repository} push"
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}

        def upload(cancellation: Cancellation) -> None:
            # An upload that broke cannot be used again, so each attempt opens its own.
            start = f"{_path(repository, 'blobs')}uploads/"
            with self._transport.request("POST", start, scope, cancellation) as response:
                response.drain_conn()
            place = response.headers.get("Location", "")
            place += f"{'&' if '?' in place else '?'}digest={digest}"
            with self._transport.request("PUT", place, scope, cancellation, headers, content) as response:
                response.drain_conn()

        self._retrying(upload)

    def push_manifest(
        self, repository: str, reference: str, content: bytes, media_type: str = OCI_MANIFEST
    ) -> str:
        """Upload a manifest or an index whose parts are there already. Returns its digest."""
        path = _path(repository, "manifests", reference)
        self._call("PUT", path, f"{repository} push", {"Content-Type": media_type}, lambda: content)
        return digest_of(content)

    def tags(self, repository: str) -> list[str]:
        try:
            content = self._call("GET", f"{_path(repository, 'tags')}list", repository)
        except NotFoundError:
            return []
        return decode(content, _Tags, f'the list of tags of "{repository}"').tags or []

    def read_manifest(self, repository: str, reference: str) -> bytes:
        """A manifest or an index, byte for byte."""
        path, image = _path(repository, "manifests", reference), f'image "{repository}:{reference}"'
        try:
            content = self._call("GET", path, repository, {"Accept": ", ".join(MANIFEST_TYPES)})
        except NotFoundError as error:
            raise NotFoundError(f"{image} is not in {self.url}; check its name") from error
        if ":" in reference and digest_of(content) != reference:
            raise CorruptBlobError(f"{image} is corrupt: its manifest has another digest")
        return content

    def _manifest(self, repository: str, reference: str) -> tuple[str, ManifestDocument]:
        content = self.read_manifest(repository, reference)
        return digest_of(content), decode(content, ManifestDocument, f'image "{repository}:{reference}"')

    def _config(self, repository: str, document: ManifestDocument) -> ConfigDocument:
        if document.config is None or document.config.size > MAX_DOCUMENT_BYTES:
            raise RegistryError(
                f'"{repository}" is no OCI or Docker v2 image; rebuild it with a current tool'
            )
        content = b"".join(self.read_blob(repository, document.config.digest, document.config.size))
        return decode(content, ConfigDocument, f'the configuration of "{repository}"')

    def _offered(
        self, repository: str, digest: str, document: ManifestDocument, depth: int = 0
    ) -> dict[str, str]:
        """The digest of the first image for each platform."""
        if document.manifests is None:
            return {self._config(repository, document).name: digest}
        offered: dict[str, str] = {}
        for entry in document.manifests:
            if entry.platform:
                offered.setdefault(entry.platform.name, entry.digest)
            elif depth < MAX_INDEX_DEPTH:
                inner = self._offered(repository, *self._manifest(repository, entry.digest), depth + 1)
                offered |= {name: inner[name] for name in inner if name not in offered}
        offered.pop("unknown/unknown", None)
        return offered

    def _call(
        self, method: str, path: str, scope: str, headers: Mapping[str, str] = {}, body: Body | None = None
    ) -> bytes:
        def attempt(cancellation: Cancellation) -> bytes:
            content = b""
            with self._transport.request(method, path, scope, cancellation, headers, body) as response:
                while chunk := response.read(CHUNK_BYTES):
                    content += chunk
                    if len(content) > MAX_DOCUMENT_BYTES:
                        raise RegistryError(f"{method} {path}: the answer is over {MAX_DOCUMENT_BYTES} bytes")
            return content

        return self._retrying(attempt)

    def _retrying(self, attempt: Callable[[Cancellation], T]) -> T:
        cancellation = Cancellation()
        retries = Retries(self.url, self._patience, cancellation)
        while True:
            try:
                return attempt(cancellation)
            except TRANSIENT as error:
                retries.failed(error)


def _path(repository: str, kind: str, reference: str | None = None) -> str:
    if len(repository) > 255 or not REPOSITORY.fullmatch(repository):
        raise InputError(f'"{repository}" is not a repository name; use a-z and 0-9, joined by . _ - or /')
    if reference is not None and not (TAG.fullmatch(reference) or re.match(DIGEST_PATTERN, reference)):
        raise InputError(f'"{reference}" is not a tag or a sha256 digest; write it like 1.2.3 or sha256:…')
    return f"/v2/{repository}/{kind}/{reference or ''}"


def _first_byte(response: BaseHTTPResponse) -> int:
    found = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    return int(found[1]) if found and response.status == 206 else 0


def decode(content: bytes, kind: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise RegistryError(f"{what} is malformed: {error}") from error
