"""Reads a layer's blob as a stream of archive entries, in constant memory."""

import hashlib
import io
import tarfile
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any, cast

import zstandard
from isal import igzip, isal_zlib

_CHUNK_BYTES = 1 << 18
# tarfile reads an extended header whole, so its size is bounded.
MAX_HEADER_BYTES = 1 << 20
_MALFORMED: tuple[type[Exception], ...] = (
    tarfile.TarError,
    igzip.BadGzipFile,
    cast(type[Exception], isal_zlib.error),  # Its stub declares an instance.
    zstandard.ZstdError,
    EOFError,
    ValueError,
    IndexError,
    RecursionError,
)


class ArchiveError(Exception):
    """The blob is no valid layer."""


class LimitError(Exception):
    """The layer unpacks to more than is allowed."""


class _Chunks(io.RawIOBase):
    """An iterator of bytes as a file that can only go forward."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def peek(self) -> memoryview:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        return self._rest

    def take(self, limit: int) -> memoryview:
        """At most `limit` bytes, without copying. Empty only at the end."""
        piece = self.peek()[:limit]
        self._rest = self._rest[limit:]
        self._position += len(piece)
        return piece

    def pieces(self, length: int) -> Iterator[memoryview]:
        while length > 0 and (piece := self.take(length)):
            length -= len(piece)
            yield piece

    def readinto(self, buffer: Any) -> int:
        piece = self.take(len(buffer))
        buffer[: len(piece)] = piece
        return len(piece)


class _TarSource(_Chunks):
    """What tarfile reads headers from. Contents bypass it."""

    last_read = b""
    header_bytes = 0

    def read(self, size: int = -1) -> bytes:
        self.header_bytes += size
        if size < 0 or self.header_bytes > MAX_HEADER_BYTES:
            raise ArchiveError(f"an entry's header is over {MAX_HEADER_BYTES} bytes")
        self.last_read = b"".join(self.pieces(size))
        return self.last_read

    def seek(self, offset: int, whence: int = 0) -> int:
        if offset < self.tell():
            raise ArchiveError("an entry has a negative size")
        for _ in self.pieces(offset - self.tell()):
            pass
        return self.tell()


class Archive:
    """The entries of a gzip, zstd or plain tar blob. Like Docker, it goes by content, not media type."""

    def __init__(self, chunks: Iterator[bytes], max_bytes: int, check: Callable[[], None]) -> None:
        head = b""
        while len(head) < 4 and (chunk := next(chunks, b"")):
            head += chunk
        blob, magic = _Chunks(chain([head], chunks)), head[:4]
        stream: Any = blob
        if magic.startswith(b"\x1f\x8b"):
            stream = igzip.IGzipFile(fileobj=blob, mode="rb")
        elif magic == zstandard.FRAME_HEADER or magic[1:] == b"\x2a\x4d\x18":  # or a skippable frame
            stream = zstandard.ZstdDecompressor().stream_reader(
                cast(IO[bytes], blob), read_across_frames=True
            )
        self._hash = None if stream is blob else hashlib.sha256()
        self._max_bytes, self._check = max_bytes, check
        self._source = _TarSource(self._uncompressed(stream))

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        """Each entry in turn; then reads the blob to its end."""
        source = self._source
        try:
            if not source.peek():
                return
            reader = tarfile.TarFile(fileobj=source, encoding="utf-8")
            while True:
                if reader.firstmember is None and not self._more(reader.offset):  # type: ignore[attr-defined]
                    return
                if (entry := reader.next()) is None:
                    break
                reader.members.clear()  # type: ignore[attr-defined]
                source.header_bytes = 0
                yield entry
        except _MALFORMED as error:
            raise ArchiveError(f"it is not a valid archive ({error})") from error
        # tarfile takes a damaged header for the end.
        if any(source.last_read):
            raise ArchiveError("it is not a valid archive (an entry's header is damaged)")
        while source.take(_CHUNK_BYTES):
            pass

    def content(self, entry: tarfile.TarInfo) -> Iterator[tuple[int, memoryview]]:
        """The pieces of the current entry's file, each with its offset. Sparse files have gaps."""
        extents = cast("list[tuple[int, int]] | None", entry.sparse)
        self._source.seek(entry.offset_data)
        for offset, length in [(0, entry.size)] if extents is None else extents:
            end = offset + length
            if length and not 0 <= offset < end <= entry.size:
                raise ArchiveError(f"{entry.name!r} has content outside its size")
            for piece in self._source.pieces(length):
                yield offset, piece
                offset += len(piece)
            if offset < end:
                raise ArchiveError(f"it ends in the middle of {entry.name!r}")

    def diff_id(self) -> str | None:
        """The digest of the uncompressed archive, once read. None if that is the blob's own digest."""
        return f"sha256:{self._hash.hexdigest()}" if self._hash else None

    def _more(self, offset: int) -> bool:
        """Some tools, umoci among them, write neither the last entry's padding nor an end marker."""
        return offset < self._source.tell() or (
            self._source.seek(offset) == offset and bool(self._source.peek())
        )

    def _uncompressed(self, stream: Any) -> Iterator[bytes]:
        total, read = 0, stream.take if self._hash is None else stream.read1
        try:
            while chunk := read(_CHUNK_BYTES):
                self._check()
                total += len(chunk)
                if total > self._max_bytes:
                    raise LimitError(f"it unpacks to more than the limit of {self._max_bytes} bytes")
                if self._hash:
                    self._hash.update(chunk)
                yield chunk
        except _MALFORMED as error:
            raise ArchiveError(f"it cannot be decompressed ({error})") from error
