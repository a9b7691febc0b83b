"""Runs compose/host.sh on hosts, through OpenSSH, so the user's own keys, agent and configuration apply."""

import shlex
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from testbed.lab.inventory import Host
from testbed.stack import compose
from workloads.errors import PlatformError

AT_ONCE = 16
ACTION_SECONDS = 900
_SSH_FAILED = 255
_AS_ROOT = '[ "$(id -u)" = 0 ] || set -- sudo -n "$@"; exec "$@"'
_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=15",
    "ForwardAgent=no",
    "LogLevel=ERROR",
)
_REMEDIES = {
    "HAS CHANGED": "Its host key has changed. If you reinstalled it, forget the old with `ssh-keygen -R`.",
    "Host key verification failed": "Its host key is unknown. Log in once with `ssh` and compare the "
    "fingerprint, or pass --accept-new-keys to trust whatever answers now.",
    "Permission denied (": "It does not accept your key. Run `ssh-copy-id`, or set `user` and `key`.",
    "sudo: a password is required": "Log in as root, or as a user who may use sudo without a password.",
    "sudo: not found": "Log in as root, or install sudo.",
}

T = TypeVar("T")


def ssh_command(host: Host, accept_new_keys: bool = False) -> list[str]:
    options = [*_OPTIONS, f"StrictHostKeyChecking={'accept-new' if accept_new_keys else 'yes'}"]
    options += [f"Port={host.port}"] if host.port else []
    options += [f"User={host.user}"] if host.user else []
    options += [f'IdentityFile="{host.key}"', "IdentitiesOnly=yes"] if host.key else []
    options += [f'UserKnownHostsFile="{host.known_hosts}"'] if host.known_hosts else []
    return ["ssh", "-T", *(f"-o{option}" for option in options), "--", host.address]


def act(host: Host, *action: str, given: bytes = b"", accept_new_keys: bool = False) -> str:
    """The output of one of the script's actions, which reads what is `given`."""
    if host.key and not host.key.is_file():
        raise PlatformError(f"There is no key file {host.key}. Mend `key` in the inventory.")
    script = (compose.sources()["compose"] / "host.sh").read_text()
    remote = shlex.join(["sh", "-c", _AS_ROOT, "sh", "sh", "-c", script, "host.sh", *action])
    try:
        done = subprocess.run(
            [*ssh_command(host, accept_new_keys), remote],
            input=given,
            capture_output=True,
            timeout=ACTION_SECONDS,
        )
    except FileNotFoundError:
        raise PlatformError("There is no `ssh` command on PATH. Install openssh-client.") from None
    except subprocess.TimeoutExpired:
        raise PlatformError(f"It did not finish `{action[0]}` within {ACTION_SECONDS} s.") from None
    if done.returncode:
        errors = printable(done.stderr.decode(errors="replace"))
        unreachable = "Check that it is on, and its `address` and `port`." * (done.returncode == _SSH_FAILED)
        remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign in errors), unreachable)
        ending = " ".join(errors.strip().splitlines()[-2:]) or f"exit status {done.returncode}"
        raise PlatformError(f"{ending.rstrip('.')}. {remedy}".strip())
    return printable(done.stdout.decode(errors="replace"))


def on_each(hosts: Sequence[Host], job: Callable[[Host], T]) -> dict[str, T | PlatformError]:
    """Does the job for all hosts at once. One that fails does not stop the others."""

    def attempt(host: Host) -> T | PlatformError:
        try:
            return job(host)
        except PlatformError as error:
            return error

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip((host.name for host in hosts), pool.map(attempt, hosts), strict=True))


def printable(text: str) -> str:
    """A host's words must not steer the user's terminal."""
    return "".join(c for c in text if c.isprintable() or c == "\n")
