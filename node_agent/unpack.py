"""Unpacks a layer into a directory that overlayfs can stack, and never writes outside it.

The directory starts empty and only this code writes to it, so it knows every real directory there.
An entry's parent is resolved against that knowledge, not by the kernel, and the entry itself is
created by calls that follow no link.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tarfile import TarInfo
from typing import NamedTuple, TypeVar

from node_agent.archive import Archive, ArchiveError, LimitError
from node_agent.stacking import BORROWED, HAS_WHITEOUTS, MAX_SYMLINKS, OPAQUE, record_implied

MAX_DEPTH = 256
_WHITEOUT = ".wh."
_OPAQUE_MARKER = ".wh..wh..opq"
_XATTR = "SCHILY.xattr."
# These would steer overlayfs or the host's security policy.
_FOREIGN_XATTRS = ("trusted.", "user.overlay.", "security.selinux")
_DISK_BLOCK = 4096
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC

T = TypeVar("T")


@dataclass(frozen=True)
class Limits:
    """The most that one layer may unpack to."""

    bytes: int = 32 * 10**9
    entries: int = 1_000_000


class Unpacked(NamedTuple):
    diff_id: str | None
    """None for a plain archive, whose diff id is its digest."""
    disk_bytes: int


class _Attributes(NamedTuple):
    owner: tuple[int, int] = (0, 0)
    mode: int = 0o755
    mtime: float = 0
    xattrs: tuple[tuple[str, bytes], ...] = ()


def unpack(
    chunks: Iterator[bytes], directory: Path, limits: Limits, check: Callable[[], None] = lambda: None
) -> Unpacked:
    """Create `directory` from a layer's blob. After an error, the caller removes what is there.

    `check` is called between chunks of the uncompressed archive, and may raise to stop the work.
    """
    archive = Archive(chunks, limits.bytes, check)
    layer = _Layer(directory, archive, limits)
    try:
        for entry in archive:
            layer.add(entry)
        layer.finish()
    except (ValueError, OverflowError) as error:
        raise ArchiveError(f"an entry has an invalid name, owner or time ({error})") from error
    return Unpacked(archive.diff_id(), layer.disk_bytes)


class _Layer:
    def __init__(self, directory: Path, archive: Archive, limits: Limits) -> None:
        self._root, self._archive, self._limits = str(directory), archive, limits
        self._own = os.geteuid(), os.getegid()
        self._entries = self._file_bytes = 0
        self.disk_bytes = _DISK_BLOCK
        # By path, which here is "" or starts with a slash. None: only implied by what is inside.
        self._directories: dict[str, _Attributes | None] = {"": _Attributes()}
        os.mkdir(self._root, 0o755)

    def add(self, entry: TarInfo) -> None:
        parents, name = _split(entry.name)
        if not name or any(part.startswith(_WHITEOUT) for part in parents):
            return  # The root belongs to the runtime, and the rest is AUFS's bookkeeping.
        self._count()
        parent = self._resolve(parents)
        path = f"{parent}/{name}"
        if name == _OPAQUE_MARKER:
            os.setxattr(self._root + parent, OPAQUE, b"y")
        elif name.startswith(_WHITEOUT):
            self._white_out(parent, name.removeprefix(_WHITEOUT))
        elif entry.isdir():
            if path not in self._directories:
                self._make_directory(path)
            self._directories[path] = _attributes(entry)
        elif entry.isreg():
            self._write_file(path, entry)
        elif entry.islnk():
            self._link(path, entry)
        elif entry.issym():
            self._create(path, lambda place: os.symlink(entry.linkname, place))
            self._apply(self._root + path, _attributes(entry), symlink=True)
        elif entry.isfifo():
            self._create(path, os.mkfifo)
            self._apply(self._root + path, _attributes(entry))
        elif entry.isdev():
            # Tasks get no device files from layers. The entry still hides what it would replace.
            self._remove(path)
            self._white_out(parent, name)
        else:
            raise ArchiveError(f"entry {entry.name!r} has the unknown type {entry.type!r}")

    def finish(self) -> None:
        """Directories come last: entries would change their times and inherit their groups and ACLs."""
        del self._directories[""]
        for path, attributes in self._directories.items():
            self._apply(self._root + path, attributes or _Attributes())
        record_implied(Path(self._root), [path[1:] for path, known in self._directories.items() if not known])

    def _count(self) -> None:
        self._entries += 1
        if self._entries > self._limits.entries:
            raise LimitError(f"it has more than the limit of {self._limits.entries} entries")

    def _resolve(self, parts: list[str]) -> str:
        """The real directory that a path leads to if the layer is the root. Creates what is missing."""
        direct = "/".join(["", *parts])
        if direct in self._directories:
            return direct
        path, ahead, followed = "", parts[::-1], 0
        while ahead:
            part = ahead.pop()
            if part in ("", "."):
                continue
            step = path.rpartition("/")[0] if part == ".." else f"{path}/{part}"
            if step not in self._directories:
                if os.path.islink(self._root + step):
                    followed += 1
                    if followed > MAX_SYMLINKS:
                        raise ArchiveError(f"{direct!r} leads through a loop of symbolic links")
                    target = os.readlink(self._root + step)
                    ahead += target.split("/")[::-1]
                    path = "" if target.startswith("/") else path
                    continue
                if os.path.lexists(self._root + step) and not self._is_whiteout(step):
                    raise ArchiveError(f"{step!r} is used as a directory, but is a file")
                self._count()
                self._make_directory(step)
            path = step
        return path

    def _make_directory(self, path: str) -> None:
        if path.count("/") > MAX_DEPTH:
            raise LimitError(f"its directories nest deeper than the limit of {MAX_DEPTH}")
        self._directories[path] = None
        self.disk_bytes += _DISK_BLOCK
        try:
            os.mkdir(self._root + path, 0o700)
        except FileExistsError:
            os.unlink(self._root + path)
            os.mkdir(self._root + path, 0o700)
            self._start_afresh(path)

    def _start_afresh(self, path: str) -> None:
        """The directory takes the place of the lower layers' one, instead of merging with it."""
        os.setxattr(self._root + path, OPAQUE, b"y")
        self._directories[path] = self._directories[path] or _Attributes()

    def _white_out(self, parent: str, name: str) -> None:
        """Hide a name of the lower layers. This layer's own entry of that name stays."""
        if name in ("", ".", ".."):
            raise ArchiveError(f"a whiteout in {parent or '/'!r} names no file")
        path = f"{parent}/{name}"
        if path in self._directories:
            self._start_afresh(path)
            return
        with suppress(FileExistsError):
            os.mknod(self._root + path, stat.S_IFCHR, os.makedev(0, 0))
        os.setxattr(self._root + parent, HAS_WHITEOUTS, b"")

    def _is_whiteout(self, path: str) -> bool:
        return stat.S_ISCHR(os.lstat(self._root + path).st_mode)

    def _write_file(self, path: str, entry: TarInfo) -> None:
        self._file_bytes += max(entry.size, 0)
        if self._file_bytes > self._limits.bytes:
            raise LimitError(f"it unpacks to more than the limit of {self._limits.bytes} bytes")
        file = self._create(path, lambda place: os.open(place, _NEW_FILE, 0o600))
        try:
            for offset, piece in self._archive.content(entry):
                written = 0
                while written < len(piece):
                    written += os.pwrite(file, piece[written:], offset + written)
            if entry.sparse is not None:
                os.ftruncate(file, entry.size)
            self._apply(file, _attributes(entry))
        finally:
            os.close(file)
        self.disk_bytes += -(-entry.size // _DISK_BLOCK) * _DISK_BLOCK

    def _link(self, path: str, entry: TarInfo) -> None:
        parents, name = _split(entry.linkname)
        source = f"{self._resolve(parents)}/{name}"
        if source != path:
            # First, since the source may lie inside what the link replaces.
            self._remove(path)
        if source.rpartition("/")[0] not in self._directories or source.rstrip("/") in self._directories:
            raise ArchiveError(f"{entry.name!r} is a hard link to {entry.linkname!r}, which is no file")
        if not os.path.lexists(self._root + source):
            # The file is a lower layer's. An empty one stands in for it until the layers are stacked.
            os.close(os.open(self._root + path, _NEW_FILE, 0))
            os.setxattr(self._root + path, BORROWED, os.fsencode(source[1:]))
            os.setxattr(self._root, BORROWED, b"")
        elif source != path:
            os.link(self._root + source, self._root + path, follow_symlinks=False)

    def _create(self, path: str, make: Callable[[str], T]) -> T:
        """Of two entries with one name, the later wins."""
        try:
            return make(self._root + path)
        except FileExistsError:
            self._remove(path)
            return make(self._root + path)

    def _remove(self, path: str) -> None:
        if path in self._directories:
            for inner, _, _ in os.walk(self._root + path):
                del self._directories[inner.removeprefix(self._root)]
            shutil.rmtree(self._root + path)
        else:
            with suppress(FileNotFoundError):
                os.unlink(self._root + path)

    def _apply(self, target: int | str, attributes: _Attributes, symlink: bool = False) -> None:
        """In this order, since a change of owner clears file capabilities and the set-id bits."""
        if attributes.owner != self._own:
            os.chown(target, *attributes.owner, follow_symlinks=not symlink)
        for name, value in attributes.xattrs:
            try:
                os.setxattr(target, name, value, follow_symlinks=not symlink)
            except OSError as error:
                # Like Docker, pass over those that the filesystem or this kind of file cannot hold.
                if error.errno not in (errno.ENOTSUP, errno.EPERM):
                    raise
        if not symlink:
            os.chmod(target, attributes.mode)
        os.utime(target, (attributes.mtime, attributes.mtime), follow_symlinks=not symlink)


def _split(name: str) -> tuple[list[str], str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ArchiveError(f'entry {name!r} has ".." in its path')
    return parts[:-1], parts[-1] if parts else ""


def _attributes(entry: TarInfo) -> _Attributes:
    xattrs = tuple(
        (name, value.encode("utf-8", "surrogateescape"))
        for key, value in entry.pax_headers.items()
        if key.startswith(_XATTR) and not (name := key.removeprefix(_XATTR)).startswith(_FOREIGN_XATTRS)
    )
    return _Attributes((entry.uid, entry.gid), entry.mode & 0o7777, entry.mtime, xattrs)
