"""Makes overlayfs show what applying the layers one after another would give.

Layers are unpacked apart and shared between images, so two things can only be settled per stack:
an opaque marker at a layer's root, which overlayfs ignores, and a directory that a layer implies
(`tmp/x` without `tmp/`), which must keep the owner and mode that a lower layer gave it.
"""

import os
import shutil
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

OPAQUE = "trusted.overlay.opaque"


def implied_list(layer: Path) -> Path:
    """The file beside a layer that names its implied directories. Most layers have none."""
    return layer.with_name(f"{layer.name}.implied")


def record_implied(layer: Path, directories: Sequence[str]) -> None:
    if directories:
        implied_list(layer).write_bytes(os.fsencode("\0".join(directories)))


def prepare_stack(layers: Sequence[Path], upper: Path) -> list[Path]:
    """Mend the empty `upper` for these layers (base first), and return the lower directories, top first.

    A repeated layer appears once, where it is highest: overlayfs refuses repeats.
    """
    implied = {layer: _read_implied(layer) for layer in reversed(layers)}
    lowers = []
    for layer in implied:
        lowers.append(layer)
        if _is_opaque(layer):
            break
    implied = {layer: implied[layer] for layer in lowers}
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
        status = source.stat()
        os.chown(upper / path, status.st_uid, status.st_gid)
        for name, value in _xattrs(source).items():
            os.setxattr(upper / path, name, value)
        shutil.copymode(source, upper / path)
        os.utime(upper / path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return lowers


def _read_implied(layer: Path) -> set[PurePath]:
    try:
        return set(map(PurePath, os.fsdecode(implied_list(layer).read_bytes()).split("\0")))
    except FileNotFoundError:
        return set()


def _find(directory: PurePath, implied: Mapping[Path, set[PurePath]]) -> tuple[Path | None, Path | None]:
    """The copy of a directory that overlayfs shows, and the highest visible one that an archive stated."""
    shown = None
    for layer in implied:
        place, hides_lower = layer, False
        # Part by part, so that no symbolic link is followed.
        for part in directory.parts:
            hides_lower = hides_lower or _is_opaque(place)
            place /= part
            try:
                if not stat.S_ISDIR(place.lstat().st_mode):
                    return shown, None
            except FileNotFoundError:
                break
        else:
            shown = shown or place
            if directory not in implied[layer]:
                return shown, place
        if hides_lower:
            break
    return shown, None


def _is_opaque(directory: Path) -> bool:
    return OPAQUE in os.listxattr(directory)


def _xattrs(directory: Path) -> dict[str, bytes]:
    names = (name for name in os.listxattr(directory) if not name.startswith("trusted."))
    return {name: os.getxattr(directory, name) for name in names}


def _looks(directory: Path) -> tuple[object, ...]:
    status = directory.stat()
    return status.st_uid, status.st_gid, status.st_mode, _xattrs(directory)
