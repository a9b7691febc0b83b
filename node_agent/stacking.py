"""Makes overlayfs show what applying the layers one after another would give.

Layers are unpacked apart and shared between images, so some things can only be settled per stack:
- an opaque marker at a layer's root, which overlayfs ignores;
- a directory that a layer implies (`tmp/x` without `tmp/`), which keeps the owner and mode that a lower layer
  gave it, or else follows a lower layer's symbolic link of that name;
- a hard link to a lower layer's file.
"""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

OPAQUE = "trusted.overlay.opaque"
# In a directory that merges with no other, overlayfs lists whiteouts unless it finds this mark.
HAS_WHITEOUTS = "trusted.overlay.origin"
# On a file, the path of the lower layer's file that it stands in for. On a layer, that it has such files.
BORROWED = "trusted.testbed.borrowed"
MAX_SYMLINKS = 40

_Implied = Mapping[Path, set[PurePath]]
"""Layers, top first, each with its implied directories."""


def implied_list(layer: Path) -> Path:
    """The file beside a layer that names its implied directories. Most layers have none."""
    return layer.with_name(f"{layer.name}.implied")


def record_implied(layer: Path, directories: Sequence[str]) -> None:
    if directories:
        implied_list(layer).write_bytes(os.fsencode("\0".join(directories)))


def prepare_stack(layers: Sequence[Path], upper: Path) -> list[Path]:
    """Mend the empty `upper` for these layers (base first), and return the lower directories, top first.

    A repeated layer appears once, where it is highest: overlayfs refuses repeats. A layer that depends on
    those below it is replaced by a tree of hard links beside `upper`. That takes one file system for both,
    and is left out for an `upper` in memory, which only programs that never read the image have.
    """
    stack: dict[Path, set[PurePath]] = {}
    for position, layer in enumerate(layers):
        implied, marks = _read_implied(layer), os.listxattr(layer)
        depends = BORROWED in marks or any(_shown_link(path, stack) for path in implied)
        if depends and layer.stat().st_dev == upper.stat().st_dev:
            relaid = _Relaid(upper.with_name(f"layer-{position}"), layer, implied, list(stack))
            layer, implied = relaid.root, relaid.implied
        stack.pop(layer, None)
        stack = {layer: implied} | ({} if OPAQUE in marks else stack)
    _mend(upper, stack)
    return list(stack)


class _Relaid:
    """A layer's entries, put where they would go if it were unpacked over the layers `below` (top first)."""

    def __init__(self, root: Path, layer: Path, implied: set[PurePath], below: list[Path]) -> None:
        self.root, self._below = root, below
        self.implied: set[PurePath] = set()
        root.mkdir()
        stated: dict[PurePath, Path] = {}
        pending = [(PurePath(), PurePath())]
        while pending:
            source, target = pending.pop()
            for mark in {OPAQUE, HAS_WHITEOUTS}.intersection(os.listxattr(layer / source)):
                os.setxattr(root / target, mark, os.getxattr(layer / source, mark))
            for name in sorted(os.listdir(layer / source)):
                path = layer / source / name
                if not stat.S_ISDIR(path.lstat().st_mode):
                    self._link(path, target / name)
                    continue
                place = _follow(target / name, [root, *below]) if source / name in implied else target / name
                self._make_directory(place)
                if source / name not in implied:
                    stated[place] = path
                pending.append((source / name, place))
        self.implied -= stated.keys()
        for place, path in stated.items():
            _copy_looks(path, root / place)

    def _make_directory(self, directory: PurePath) -> None:
        for path in (*reversed(directory.parents[:-1]), directory):
            with suppress(FileNotFoundError):
                if stat.S_ISDIR((self.root / path).lstat().st_mode):
                    continue
                (self.root / path).unlink()
            (self.root / path).mkdir()
            (self.root / path).chmod(0o755)
            self.implied.add(path)

    def _link(self, file: Path, place: PurePath) -> None:
        if BORROWED in os.listxattr(file, follow_symlinks=False):
            wanted = PurePath(os.fsdecode(os.getxattr(file, BORROWED)))
            found = _shown(_follow(wanted.parent, self._below) / wanted.name, self._below)
            if found is None or stat.S_IFMT(found.lstat().st_mode) in (stat.S_IFDIR, stat.S_IFCHR):
                raise OSError(
                    f"/{place} in the image is a hard link to /{wanted}, which is no file: rebuild it"
                )
            file = found
        # If the layer has two entries for one place, such as lib/x and usr/lib/x, the first met stays.
        with suppress(FileExistsError):
            os.link(file, self.root / place, follow_symlinks=False)


def _mend(upper: Path, implied: _Implied) -> None:
    mended: dict[PurePath, Path] = {}
    for directory in sorted(set().union(*implied.values())):
        shown, stated = _find(directory, implied)
        if shown and stated and _looks(shown) != _looks(stated):
            # Its ancestors in `upper` hide those below too, so they need their own attributes.
            for path in (*reversed(directory.parents[:-1]), directory):
                if path not in mended:
                    top, source = _find(path, implied)
                    mended[path] = source or top or stated
                    (upper / path).mkdir(exist_ok=True)
    for path, source in mended.items():
        _copy_looks(source, upper / path)


def _read_implied(layer: Path) -> set[PurePath]:
    try:
        return set(map(PurePath, os.fsdecode(implied_list(layer).read_bytes()).split("\0")))
    except FileNotFoundError:
        return set()


def _copies(path: PurePath, layers: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """Each layer's entry at `path`, top first, unless a higher layer hides a directory on the way."""
    for layer in layers:
        place, hides_lower = layer, False
        # Part by part, so that no symbolic link is followed.
        for part in path.parts:
            if not stat.S_ISDIR(place.lstat().st_mode):
                return
            hides_lower = hides_lower or _is_opaque(place)
            place /= part
            if not os.path.lexists(place):
                break
        else:
            yield layer, place
        if hides_lower:
            return


def _shown(path: PurePath, layers: Iterable[Path]) -> Path | None:
    return next((place for _, place in _copies(path, layers)), None)


def _shown_link(path: PurePath, layers: Iterable[Path]) -> str | None:
    """The target, if what shows at `path` is a symbolic link."""
    place = _shown(path, layers)
    return os.readlink(place) if place and place.is_symlink() else None


def _follow(path: PurePath, layers: Sequence[Path]) -> PurePath:
    """Where a path leads if the stacked layers are the root. No part of the result is a link."""
    found, ahead, followed = PurePath(), list(reversed(path.parts)), 0
    while ahead:
        part = ahead.pop()
        found = found.parent if part == ".." else found / part
        if target := _shown_link(found, layers):
            followed += 1
            if followed > MAX_SYMLINKS:
                raise OSError(errno.ELOOP, f"/{path} in the image is a loop of symbolic links")
            found = PurePath() if target.startswith("/") else found.parent
            ahead += reversed(target.split("/"))
    return found


def _find(directory: PurePath, implied: _Implied) -> tuple[Path | None, Path | None]:
    """The copy of a directory that overlayfs shows, and the highest visible one that an archive stated."""
    shown = None
    for layer, place in _copies(directory, implied):
        if not stat.S_ISDIR(place.lstat().st_mode):
            break
        shown = shown or place
        if directory not in implied[layer]:
            return shown, place
    return shown, None


def _copy_looks(source: Path, directory: Path) -> None:
    status = source.stat()
    os.chown(directory, status.st_uid, status.st_gid)
    for name, value in _xattrs(source).items():
        os.setxattr(directory, name, value)
    shutil.copymode(source, directory)
    os.utime(directory, ns=(status.st_atime_ns, status.st_mtime_ns))


def _is_opaque(directory: Path) -> bool:
    return OPAQUE in os.listxattr(directory)


def _xattrs(directory: Path) -> dict[str, bytes]:
    names = (name for name in os.listxattr(directory) if not name.startswith("trusted."))
    return {name: os.getxattr(directory, name) for name in names}


def _looks(directory: Path) -> tuple[object, ...]:
    status = directory.stat()
    return status.st_uid, status.st_gid, status.st_mode, _xattrs(directory)
