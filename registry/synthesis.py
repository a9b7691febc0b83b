"""Real layers of exact sizes, made from nothing but their names, and the images built from them."""

import hashlib
import json
import re
import struct
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from registry.client import Blob, NotFoundError, RegistryClient, digest_of
from registry.manifests import ANY_PLATFORM, OCI_LAYER, image_manifest
from workloads.errors import InputError, closest

SYNTHETIC_REPOSITORY = "testbed/synthetic"
# Part of every seed and tag. Raise it whenever the bytes of a layer change.
FORMAT = 1

_BLOCK = tarfile.BLOCKSIZE
_END_OF_ARCHIVE = bytes(2 * _BLOCK)
# The same as a final deflate block, spelled out so that digests do not depend on the zlib at hand.
_END_DEFLATED = bytes.fromhex("63601805a360148c540000")
# An empty archive between gzip's 10-byte header and 8-byte trailer. Smaller layers are padded up to this.
MIN_LAYER_BYTES = 10 + len(_END_DEFLATED) + 8
MAX_LAYER_BYTES = 32 * 10**9
# From here on a layer is a plain archive, which costs a node one hash instead of two and no inflating.
_PLAIN_FROM_BYTES = 1 << 16
_NOISE_BYTES = 1 << 18
# Keeps a receipt well under a registry's limit for manifests.
_LAYERS_PER_RECEIPT = 5000
# The registry syncs each upload to disk several times; parallel uploads share those waits.
_UPLOADS = 8


def publish(
    client: RegistryClient,
    layers: Mapping[str, int],
    images: Mapping[str, Sequence[str]] = {},
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, Blob]:
    """Make sure that the registry holds a layer of the given size for each name, and the given images.

    `images` lists each one's layer names, base first. `progress` is called with bytes done and bytes in all.
    """
    _check(layers, images)
    sizes = {name: max(size, MIN_LAYER_BYTES) for name, size in sorted(layers.items())}
    total = sum(sizes.values())
    report = progress or (lambda done, total: None)
    # A receipt is an image of all these layers, pushed last: finding it saves making them to learn digests.
    names, request = list(sizes), _fingerprint(sizes, {name: list(stack) for name, stack in images.items()})
    receipts = {
        f"receipt-{request}-{first}": names[first : first + _LAYERS_PER_RECEIPT]
        for first in range(0, len(names), _LAYERS_PER_RECEIPT)
    }
    blobs: dict[str, Blob] = {}
    try:
        for tag, part in receipts.items():
            blobs.update(
                zip(part, client.resolve(SYNTHETIC_REPOSITORY, tag, ANY_PLATFORM).layers, strict=True)
            )
    except NotFoundError:
        pass
    else:
        report(total, total)
        return blobs

    def push_image(name: str) -> None:
        stack = [blobs[layer] for layer in images[name]]
        _push_image(client, image_tag(name, stack), stack)

    pool, done = ThreadPoolExecutor(_UPLOADS), 0
    try:
        pushed = pool.map(lambda name: _push_layer(client, name, sizes[name]), names)
        for name, blob in zip(names, pushed, strict=True):
            blobs[name] = blob
            done += blob.size
            report(done, total)
        list(pool.map(push_image, images))
    finally:
        pool.shutdown(cancel_futures=True)
    for tag, part in receipts.items():
        _push_image(client, tag, [blobs[name] for name in part])
    return blobs


def image_tag(name: str, layers: Sequence[Blob]) -> str:
    """The tag under which `publish` left an image. Images of one name at different scales do not clash."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name)[:80]
    return f"{readable or '_'}-{_fingerprint(name, [layer.digest for layer in layers])}"


def layer_content(name: str, size: int) -> Iterator[bytes]:
    """The blob for a name, in pieces: exactly `size` bytes, which is at least MIN_LAYER_BYTES."""
    seed = _fingerprint(name, size)
    if size < _PLAIN_FROM_BYTES:
        yield _small_layer(seed, size)
        return
    length = (size - _BLOCK - len(_END_OF_ARCHIVE)) // _BLOCK * _BLOCK
    yield _file_header(seed, length)
    yield from _noise(seed, length)
    # Readers ignore whatever follows the end of an archive.
    yield bytes(size - _BLOCK - length)


def _check(layers: Mapping[str, int], images: Mapping[str, Sequence[str]]) -> None:
    for name, size in layers.items():
        if not 0 <= size <= MAX_LAYER_BYTES:
            raise InputError(
                f'layer "{name}": {size} bytes is outside 0 to {MAX_LAYER_BYTES // 10**9} GB; '
                "correct its size, or lower scale.size"
            )
    for image, stack in images.items():
        for name in stack:
            if name not in layers:
                raise InputError(f'image "{image}": layer "{name}" has no size{closest(name, layers)}')


def _fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps([FORMAT, *parts], sort_keys=True).encode()).hexdigest()[:32]


def _noise(seed: str, length: int) -> Iterator[bytes]:
    """Incompressible bytes. Renaming one block's byte values is several times cheaper than drawing more."""
    block = hashlib.shake_128(seed.encode()).digest(min(length, _NOISE_BYTES))
    yield block
    for start in range(_NOISE_BYTES, length, _NOISE_BYTES):
        ranks = hashlib.shake_128(f"{seed}/{start}".encode()).digest(256)
        yield block[: length - start].translate(bytes(sorted(range(256), key=ranks.__getitem__)))


def _file_header(seed: str, length: int) -> bytes:
    entry = tarfile.TarInfo(f"layer-{seed}")
    entry.size = length
    return entry.tobuf(tarfile.GNU_FORMAT)


def _small_layer(seed: str, size: int) -> bytes:
    """A gzip stream of one uncompressed file, if there is room for one, padded in the gzip header."""
    length = (size - MIN_LAYER_BYTES - 5 - _BLOCK) // _BLOCK * _BLOCK
    entry = stored = b""
    if length >= 0:
        entry = _file_header(seed, length) + b"".join(_noise(seed, length))
        stored = struct.pack("<BHH", 0, len(entry), len(entry) ^ 0xFFFF) + entry
    spare = size - MIN_LAYER_BYTES - len(stored)
    filler = hashlib.shake_128(f"{seed}/filler".encode()).digest(4 + spare)
    # The filler goes into the time stamp, which tells even the least layers apart, and into the comment.
    comment = filler[5:].replace(b"\0", b"\1") + b"\0" if spare else b""
    # Go's reader takes at most 512 bytes in a field, so a long comment spills into the name.
    flags = 0x10 if spare else 0
    if spare > 500:
        flags, comment = 0x18, comment[:250] + b"\0" + comment[251:]
    header = b"\x1f\x8b\x08" + bytes([flags]) + filler[:4] + b"\0\xff" + comment
    archive = entry + _END_OF_ARCHIVE
    return header + stored + _END_DEFLATED + struct.pack("<II", zlib.crc32(archive), len(archive))


def _push_layer(client: RegistryClient, name: str, size: int) -> Blob:
    hashed = hashlib.sha256()
    for piece in layer_content(name, size):
        hashed.update(piece)
    digest = f"sha256:{hashed.hexdigest()}"
    client.push_blob(SYNTHETIC_REPOSITORY, digest, size, lambda: layer_content(name, size))
    if size >= _PLAIN_FROM_BYTES:
        return Blob(digest, size, OCI_LAYER, digest)
    return Blob(digest, size, f"{OCI_LAYER}+gzip", digest_of(zlib.decompress(piece, wbits=31)))


def _push_image(client: RegistryClient, tag: str, layers: Sequence[Blob]) -> None:
    system, architecture = ANY_PLATFORM.split("/")
    rootfs = {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]}
    config = json.dumps({"os": system, "architecture": architecture, "rootfs": rootfs}).encode()
    client.push_blob(SYNTHETIC_REPOSITORY, digest_of(config), len(config), lambda: config)
    client.push_manifest(SYNTHETIC_REPOSITORY, tag, image_manifest(digest_of(config), len(config), layers))
