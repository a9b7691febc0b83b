"""Run at each start of the stack: give every role a password if it has none, and name the machine.

Each folder under the given directory is a volume that only the containers of one role mount.
"""

import hashlib
import json
import os
import platform
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

FORMAT = 1
ROLES = ("node", "sender", "controller", "viewer")


def write(path: Path, text: str, owner: str = "root") -> None:
    draft = path.with_suffix(".new")
    draft.write_text(text)
    shutil.chown(draft, owner)
    draft.replace(path)


def password_of(role: str, root: Path) -> str:
    path = root / role / "credentials.json"
    if not path.exists():
        write(path, json.dumps({"format": FORMAT, "username": role, "password": secrets.token_hex(24)}))
    stored = json.loads(path.read_text())
    if stored.get("format") != FORMAT:
        sys.exit(f"The {role}'s credentials are not of format {FORMAT}. Run `testbed down` to start anew.")
    return str(stored["password"])


def broker_passwords(passwords: dict[str, str]) -> str:
    plain = Path("/tmp/passwords")
    plain.write_text("".join(f"{role}:{password}\n" for role, password in passwords.items()))
    subprocess.run(["mosquitto_passwd", "-U", plain], check=True)
    hashed = plain.read_text()
    plain.unlink()
    return hashed


def registry_password(role: str, password: str) -> str:
    # The registry hashes at every request. The least cost is safe for 192 random bits.
    command = ["htpasswd", "-n", "-i", "-B", "-C", "4", role]
    return subprocess.run(command, input=password, capture_output=True, text=True, check=True).stdout


def identity() -> str:
    """The machine as containers see it, which on a Mac or on Windows is the engine's VM."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith(("model name", "CPU part")))
    processor = next(names, "unknown CPU")
    text = f"Linux {platform.release()} {platform.machine()}, {os.cpu_count()} x {processor}"
    try:
        serial = Path("/sys/class/dmi/id/product_uuid").read_bytes()
    except OSError:
        return text
    return f"{text}, host {hashlib.sha256(serial).hexdigest()[:8]}"


def main(root: Path) -> None:
    os.umask(0o077)
    passwords = {role: password_of(role, root) for role in ROLES}
    write(root / "servers/mosquitto.passwd", broker_passwords(passwords), "mosquitto")
    pusher = registry_password("controller", passwords["controller"])
    write(root / "servers/registry.htpasswd", pusher, "docker-registry")
    write(root / "controller/identity", identity())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
