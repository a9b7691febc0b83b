"""The mount and namespace calls that Python 3.11 does not wrap."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MS_NOSUID, MS_NODEV, MS_NOEXEC = 2, 4, 8
MS_REMOUNT, MS_BIND, MS_REC, MS_SLAVE = 1 << 5, 1 << 12, 1 << 14, 1 << 19
_CLONE_NEWNS = 0x20000
_CAPABILITIES = {"CAP_NET_ADMIN": 12, "CAP_SYS_CHROOT": 18, "CAP_SYS_ADMIN": 21, "CAP_MKNOD": 27}

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, action: str) -> None:
    if result:
        number = ctypes.get_errno()
        raise OSError(number, f"{action}: {os.strerror(number)}")


def require_capabilities() -> None:
    held = int(Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0], 16)
    if lacking := [name for name, bit in _CAPABILITIES.items() if not held >> bit & 1]:
        raise PermissionError(f"the agent lacks {', '.join(lacking)}")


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
