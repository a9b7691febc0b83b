"""Reads what a command needs from its image: the program, the user and the environment.

An image is untrusted, so its links are followed as the container would follow them, inside its root.
"""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from node_agent.runtime.oci import User
from node_agent.runtime.programs import APPLETS
from node_agent.runtime.spec import StartError

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MOST_LINKS = 40  # as the kernel
_LARGEST_TABLE = 2**20
_LARGEST_ID = 2**31 - 1


def locate(root: Path, path: str) -> Path:
    """Where the container's `path` is on the node. No part of the result is a link."""
    pending = path.split("/")[::-1]
    found, links = root, 0
    while pending:
        part = pending.pop()
        if part == "..":
            found = found if found == root else found.parent
        elif (found / part).is_symlink():
            links += 1
            if links > _MOST_LINKS:
                raise StartError(f"{path} in the image is a loop of symbolic links")
            target = str((found / part).readlink())
            found = root if target.startswith("/") else found
            pending += target.split("/")[::-1]
        else:
            found /= part
    return found


def resolve_user(root: Path, field: str) -> User:
    """An image's User field as numbers, by Docker's rules."""
    name, _, group = field.partition(":")
    name = name or "0"
    accounts = [row for row in _table(root, "/etc/passwd", 6) if _is_id(row[3])]
    groups = _table(root, "/etc/group", 4)
    account = _find(accounts, name, "user", "/etc/passwd") or ["", "", name, "0", "", "/"]
    uid, home = int(account[2]), account[5] or "/"
    if group:
        row = _find(groups, group, "group", "/etc/group")
        return User(uid, int(row[2] if row else group), (), home)
    others = [int(row[2]) for row in groups if account[0] and account[0] in row[3].split(",")]
    return User(uid, int(account[3]), others, home)


def environment(entries: Sequence[str], user: User) -> dict[str, str]:
    """The image's variables, with Docker's defaults, and busybox's applets last on the path."""
    variables = {"PATH": _DEFAULT_PATH, "HOME": user.home}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not (name and equals):
            raise StartError(f'the environment entry "{entry}" is not of the form NAME=value')
        variables[name] = value
    variables["PATH"] += f":{APPLETS}"
    return variables


def find_program(root: Path, name: str, search: str, workdir: str) -> str | None:
    """The container's path of the image's program `name`, if it has one."""
    for directory in [""] if "/" in name else search.split(":"):
        path = posixpath.join(workdir, directory, name)
        file = locate(root, path)
        if file.is_file() and file.stat().st_mode & 0o111:
            return path
    return None


def _is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= _LARGEST_ID


def _find(rows: list[list[str]], key: str, noun: str, path: str) -> list[str] | None:
    """The row with this name or number. Only a number may go without one."""
    row = next((row for row in rows if key in (row[0], row[2])), None)
    if row is None and not _is_id(key):
        raise StartError(f'{noun} "{key}" is not in the image\'s {path}: add it, or give a number')
    return row


def _table(root: Path, path: str, columns: int) -> list[list[str]]:
    file = locate(root, path)
    if not file.is_file():  # reading a pipe would hang
        return []
    with file.open(errors="replace") as text:
        rows = [line.split(":") for line in text.read(_LARGEST_TABLE).splitlines()]
    return [row for row in rows if len(row) >= columns and _is_id(row[2])]
