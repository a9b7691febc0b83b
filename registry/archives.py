"""Images in files: an OCI layout, as a folder or an archive, or what `docker save` writes.

Members are read where they lie and never extracted, so their names mean nothing to the file system.
"""

import hashlib
import io
import lzma
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, NamedTuple, cast

import msgspec

from registry.client import (
    CHUNK_BYTES,
    MAX_DOCUMENT_BYTES,
    CorruptBlobError,
    NotFoundError,
    decode,
    digest_of,
)
from registry.manifests import OCI_LAYER, Blob, ConfigDocument, Descriptor, ManifestDocument, image_manifest
from registry.origins import Origin
from registry.references import Reference
from workloads.errors import InputError

MAX_MEMBERS = 100_000
_MAX_LINKS = 8
_COMPRESSIONS = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}


class _Member(NamedTuple):
    file: Path
    offset: int
    size: int

    @classmethod
    def whole(cls, file: Path) -> "_Member":
        return cls(file, 0, file.stat().st_size)

    def chunks(self) -> Iterator[bytes]:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            left = self.size
            while chunk := file.read(min(left, CHUNK_BYTES)):
                left -= len(chunk)
                yield chunk

    def compression(self) -> str:
        return _COMPRESSIONS.get(next(self.chunks(), b"")[:2], "")


class _Saved(msgspec.Struct, rename="pascal"):
    """An entry of `docker save`'s manifest.json."""

    config: str
    layers: list[str]
    repo_tags: list[str] | None = None


class _Layout:
    def __init__(self, members: dict[str, _Member]) -> None:
        self.members = members

    def member(self, name: str) -> _Member:
        if (member := self.members.get(posixpath.normpath(name))) is None:
            raise NotFoundError(f"{name} is missing; save the image again")
        return member

    def document(self, name: str) -> bytes:
        if (member := self.member(name)).size > MAX_DOCUMENT_BYTES:
            raise InputError(f"{name} is over the limit of {MAX_DOCUMENT_BYTES} bytes")
        return b"".join(member.chunks())

    def manifest(self, digest: str) -> bytes:
        content = self.document(_blob_name(digest))
        _verify(digest, digest_of(content))
        return content

    def blob(self, digest: str, size: int) -> Iterator[bytes]:
        member, hashed = self.member(_blob_name(digest)), hashlib.sha256()
        if member.size != size:
            raise CorruptBlobError(f"blob {digest} has {member.size} of {size} bytes; save the image again")
        for chunk in member.chunks():
            hashed.update(chunk)
            yield chunk
        _verify(digest, f"sha256:{hashed.hexdigest()}")

    def holds(self, digest: str) -> bool:
        if _blob_name(digest) not in self.members:
            return False
        layers = decode(self.manifest(digest), ManifestDocument, f"manifest {digest}").layers
        return all(_blob_name(layer.digest) in self.members for layer in layers or ())


class Archives:
    """Opens archives. What it decompresses and compresses stays in `scratch`, which the caller deletes."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._packed: dict[str, tuple[Blob, _Member]] = {}  # by diff id

    def images(self, path: Path) -> list[Origin]:
        """Each image in it, once for each of its names. One without a name is called after the file."""
        layout = _Layout(_folder_members(path) if path.is_dir() else self._archive_members(path))
        stem = "-".join(re.findall("[a-z0-9]+", path.resolve().name.lower().partition(".")[0])) or "image"
        saved = []
        if "manifest.json" in layout.members:
            saved = decode(layout.document("manifest.json"), list[_Saved], "manifest.json")
        # Newer engines write both forms. Their index is the image's own only if the layers are compressed.
        plain = any(not layout.member(name).compression() for image in saved for name in image.layers[:1])
        if "index.json" in layout.members and not plain:
            entries = decode(layout.document("index.json"), ManifestDocument, "index.json").manifests or []
            return _indexed(layout, entries, stem)
        if not saved:
            raise InputError(
                "it holds no image; give an OCI archive, or one from `docker save` (not `export`)"
            )
        tops = [self._convert(layout, image) for image in saved]
        return [
            Origin(Reference.parse(name), top, layout)
            for image, top in zip(saved, tops, strict=True)
            for name in image.repo_tags or [stem]
        ]

    def _new_file(self) -> Path:
        descriptor, name = tempfile.mkstemp(dir=self._scratch)
        os.close(descriptor)
        return Path(name)

    def _archive_members(self, path: Path) -> dict[str, _Member]:
        try:
            with tarfile.open(path) as archive:
                stream = cast(IO[bytes], archive.fileobj)
                if isinstance(stream, io.BufferedReader):
                    return _tar_members(archive, path)
                # A compressed archive cannot be read at random.
                stream.seek(0)
                with (plain := self._new_file()).open("wb") as file:
                    shutil.copyfileobj(stream, file)
            with tarfile.open(plain, "r:") as archive:
                return _tar_members(archive, plain)
        except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError("it is not a whole tar archive; save the image again") from error

    def _convert(self, layout: _Layout, image: _Saved) -> bytes:
        """`docker save` keeps no manifest. This makes one, and adds its blobs to the layout."""
        config = layout.document(image.config)
        diff_ids = decode(config, ConfigDocument, image.config).rootfs.diff_ids or []
        if len(diff_ids) != len(image.layers):
            raise InputError(
                f"{image.config} lists {len(diff_ids)} layers, but {len(image.layers)} are saved"
            )
        new = {
            diff_id: layout.member(name)
            for diff_id, name in zip(diff_ids, image.layers, strict=True)
            if diff_id not in self._packed
        }
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self._packed.update(zip(new, pool.map(self._pack, new, new.values()), strict=True))
        packed = [self._packed[diff_id] for diff_id in diff_ids]
        layout.members.update({_blob_name(blob.digest): member for blob, member in packed})
        layout.members[_blob_name(digest_of(config))] = layout.member(image.config)
        return image_manifest(digest_of(config), len(config), [blob for blob, _ in packed])

    def _pack(self, diff_id: str, member: _Member) -> tuple[Blob, _Member]:
        """The layer compressed as `docker push` would, since that is what a real pull would carry."""
        if not member.compression():
            # No name and no time in the header, so the same layer always gives the same blob.
            compressor, hashed = zlib.compressobj(6, wbits=31), hashlib.sha256()
            with (path := self._new_file()).open("wb") as file:
                for chunk in member.chunks():
                    hashed.update(chunk)
                    file.write(compressor.compress(chunk))
                file.write(compressor.flush())
            _verify(diff_id, f"sha256:{hashed.hexdigest()}")
            member = _Member.whole(path)
        hashed = hashlib.sha256()
        for chunk in member.chunks():
            hashed.update(chunk)
        digest = f"sha256:{hashed.hexdigest()}"
        return Blob(digest, member.size, OCI_LAYER + member.compression(), diff_id), member


def _indexed(layout: _Layout, entries: list[Descriptor], stem: str) -> list[Origin]:
    names = [_name(entry, stem) for entry in entries]
    if len(entries) > 1 and len(set(names)) == 1 and all(entry.platform for entry in entries):
        # The layout's own index is that of one image for several platforms.
        return [Origin(names[0], layout.document("index.json"), layout)]
    return [Origin(name, layout.manifest(e.digest), layout) for name, e in zip(names, entries, strict=True)]


def _name(entry: Descriptor, stem: str) -> Reference:
    notes = entry.annotations or {}
    name = notes.get("io.containerd.image.name") or notes.get("org.opencontainers.image.ref.name") or "latest"
    # Most tools note only a tag.
    return Reference.parse(name if re.search("[/:@]", name) else f"{stem}:{name}")


def _folder_members(folder: Path) -> dict[str, _Member]:
    files = [folder / "index.json", *folder.glob("blobs/sha256/*")]
    return {file.relative_to(folder).as_posix(): _Member.whole(file) for file in files if file.is_file()}


def _tar_members(archive: tarfile.TarFile, path: Path) -> dict[str, _Member]:
    members, links = {}, {}
    for count, entry in enumerate(archive):
        if count == MAX_MEMBERS:
            raise InputError(f"it has over {MAX_MEMBERS:,} members, the limit; save fewer images at once")
        name = posixpath.normpath(entry.name)
        if entry.isreg():
            members[name] = _Member(path, entry.offset_data, entry.size)
        elif entry.issym() or entry.islnk():
            # `docker save` writes a repeated layer as a link.
            start = posixpath.dirname(name) if entry.issym() else ""
            links[name] = posixpath.normpath(posixpath.join(start, entry.linkname))
    for _ in range(_MAX_LINKS):
        members |= {name: members[target] for name, target in links.items() if target in members}
    return members


def _blob_name(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _verify(wanted: str, found: str) -> None:
    if wanted != found:
        raise CorruptBlobError(f"{wanted} is corrupt: its content has another digest; save the image again")
