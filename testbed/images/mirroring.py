"""From what the user typed to images in the stack's registry."""

import ipaddress
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from docker import auth
from docker.errors import DockerException

from registry.archives import Archives
from registry.client import RegistryClient, RegistryError
from registry.manifests import platform_name
from registry.mirror import NODE_PLATFORMS, Mirrored
from registry.origins import Origin, in_registry
from registry.references import DOCKER_HUB, Reference
from registry.transport import DeniedError, NotFoundError
from testbed.images.catalogue import stack_mirror
from testbed.progress import Meter
from testbed.stack.engine import connect
from workloads.errors import InputError, PlatformError

_LOOKS_LIKE_A_FILE = re.compile(r"^[./~]|^[^:]*\.(tar|tgz|gz|xz|bz2|oci)$")


class _CopyMeter(Meter):
    def copying(self, done: int, total: int) -> None:
        if done < total:
            self._update(f"Copying layers: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB")


def mirror_images(
    sources: Sequence[str | Path],
    *,
    engine: bool = False,
    name: str | None = None,
    platforms: Sequence[str] = (),
    plain_http: bool = False,
    ca_file: str | Path | None = None,
) -> list[Mirrored]:
    """Copies images into the stack's registry. A source is a reference, an archive or an OCI folder.

    References are fetched from their registries, or with `engine` from the local Docker engine. `name`
    renames a single image. `platforms` must all exist; none means whichever of amd64 and arm64 do, and
    `["all"]` every one.
    """
    parsed = [_parse(source) for source in ([sources] if isinstance(sources, str | Path) else sources)]
    renamed = Reference.parse(name) if name else None
    if renamed and (len(parsed) > 1 or renamed.digest):
        raise InputError("--as gives one image a name, without a digest; mirror the others apart")
    if ca_file and not Path(ca_file).is_file():
        raise InputError(f"{ca_file}: no such file; give the registry's CA certificate")
    required = [platform_name(platform) for platform in platforms if platform != "all"]
    wanted = None if "all" in platforms else required or NODE_PLATFORMS
    copied = []
    with stack_mirror() as mirror, _CopyMeter() as meter, tempfile.TemporaryDirectory() as scratch:
        archives = Archives(Path(scratch))
        # The engine's images are saved together, so that a layer that they share is written once.
        local = [source for source in parsed if engine and isinstance(source, Reference)]
        steps: list[tuple[object, AbstractContextManager[list[Origin]]]] = [
            (source, _from_file(source, archives))
            if isinstance(source, Path)
            else (source, _from_registry(source, plain_http, ca_file))
            for source in parsed
            if source not in local
        ]
        if local:
            steps.append(("the engine", _from_engine(local, archives)))
        for source, opened in steps:
            meter.say(f"Reading {source}")
            with _blaming(source), opened as origins:
                for origin in _named(origins, renamed):
                    copied.append(mirror.copy(origin, wanted, required, meter.copying))
    return copied


def _parse(source: str | Path) -> Path | Reference:
    path = Path(source).expanduser()
    if path.is_file() or (path / "index.json").is_file():
        return path
    if isinstance(source, Path) or _LOOKS_LIKE_A_FILE.search(source):
        raise InputError(f"{source} is neither a file nor an OCI folder; check the path")
    return Reference.parse(source)


def _named(origins: list[Origin], name: Reference | None) -> list[Origin]:
    """Refuses to give two images one name."""
    if not origins:
        raise InputError("it holds no image")
    named: dict[Reference, Origin] = {}
    for origin in (replace(origin, name=name or origin.name) for origin in origins):
        if named.setdefault(origin.name, origin).top != origin.top:
            raise InputError(f'it holds several images that would be called "{origin.name}"; save each apart')
    return sorted(named.values(), key=lambda origin: str(origin.name))


@contextmanager
def _blaming(source: object) -> Iterator[None]:
    try:
        yield
    except (InputError, NotFoundError, DeniedError) as error:
        raise InputError(f"{source}: {error}") from error
    except (RegistryError, OSError) as error:
        kind = InputError if isinstance(source, Path) else PlatformError
        raise kind(f"{source}: {error}") from error


@contextmanager
def _from_file(path: Path, archives: Archives) -> Iterator[list[Origin]]:
    yield archives.images(path)


@contextmanager
def _from_engine(names: list[Reference], archives: Archives) -> Iterator[list[Origin]]:
    with tempfile.NamedTemporaryFile() as saved:
        with connect() as engine:
            for name in names:
                if name.digest or not engine.has_image(str(name)):
                    raise InputError(f'no image has the tag "{name}"; see `docker images`')
            command = ["docker", "save", "--", *map(str, names)]
            saving = subprocess.run(
                command, env=engine.environment, stdout=saved, stderr=subprocess.PIPE, text=True
            )
        if saving.returncode:
            raise PlatformError(f"`docker save` failed: {saving.stderr.strip()}")
        yield archives.images(Path(saved.name))


@contextmanager
def _from_registry(name: Reference, plain_http: bool, ca_file: str | Path | None) -> Iterator[list[Origin]]:
    client = RegistryClient(registry_url(name.host, plain_http, bool(ca_file)), *_login(name.host), ca_file)
    with closing(client):
        try:
            origin = in_registry(client, name)
        except (NotFoundError, DeniedError) as error:
            raise InputError(
                f"{error}. For a private image, run `docker login {name.host}`; for a local one, add --engine"
            ) from error
        yield [origin]


def registry_url(host: str, plain_http: bool, has_authority: bool) -> str:
    """TLS, unless the user says otherwise or the registry is on this machine."""
    address = urlsplit(f"//{host}").hostname or ""
    try:
        local = ipaddress.ip_address(address).is_loopback
    except ValueError:
        local = address == "localhost"
    scheme = "http" if plain_http or (local and not has_authority) else "https"
    return "https://registry-1.docker.io" if host == DOCKER_HUB else f"{scheme}://{host}"


def _login(host: str) -> tuple[str | None, str | None]:
    """What `docker login` stored for this host, in its file or with a credential helper."""
    try:
        stored = {
            key.lower(): value for key, value in (auth.load_config().resolve_authconfig(host) or {}).items()
        }
    except DockerException as error:
        raise PlatformError(f"Docker's stored login for {host} cannot be read: {error}") from error
    return stored.get("username"), stored.get("password")
