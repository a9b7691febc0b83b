"""The mount and namespace calls that Python 3.11 does not wrap."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC = 1, 2, 4, 8
MS_REMOUNT, MS_BIND, MS_REC, MS_SLAVE = 1 << 5, 1 << 12, 1 << 14, 1 << 19
_CLONE_NEWNS = 0x20000

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, action: str) -> None:
    if result:
        number = ctypes.get_errno()
        raise OSError(number, f"{action}: {os.strerror(number)}")


def mount(kind: str, target: str | Path, flags: int = 0, options: str = "") -> None:
    name = kind.encode()
    result = _libc.mount(name, os.fsencode(target), name, ctypes.c_ulong(flags), os.fsencode(options))
    _check(result, f"mounting {kind or target}")


@contextmanager
def private_mounts() -> Iterator[None]:
    """Give this thread, and what it spawns, its own mounts and working directory for a while.

    The kernel drops those mounts with the last process that has them, so not even SIGKILL leaks one.
    """
    original = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY)
    try:
        _check(_libc.unshare(_CLONE_NEWNS), "making a mount namespace")
        try:
            mount("", "/", MS_REC | MS_SLAVE)
            yield
        finally:
            _check(_libc.setns(original, _CLONE_NEWNS), "leaving a mount namespace")
    finally:
        os.close(original)
