"""The Docker engine: finding it, and asking it about a stack's containers."""

import io
import os
import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker
from docker.errors import DockerException

from workloads.errors import PlatformError

# Where scripts/engine.sh starts an engine on a machine that has none.
PRIVATE_SOCKET = Path("/var/tmp/edge-testbed/docker.sock")
OFFICIAL_BASE = "debian:bookworm-slim"
LOCAL_BASE = "edge-testbed-base"


@dataclass(frozen=True)
class Container:
    id: str
    service: str
    image: str
    running: bool
    published_port: int | None  # on loopback
    addresses: dict[str, str]  # by network
    volumes: list[str]
    labels: dict[str, str]


@dataclass(frozen=True)
class Engine:
    client: docker.DockerClient
    environment: dict[str, str]  # leads the `docker` command to the same engine

    def containers(self, project: str) -> list[Container]:
        labels = [f"com.docker.compose.project={project}", "com.docker.compose.oneoff=False"]
        return [
            Container(
                id=row["Id"],
                service=row["Labels"]["com.docker.compose.service"],
                image=row["ImageID"],
                running=row["State"] == "running",
                published_port=next(
                    (p["PublicPort"] for p in row["Ports"] or () if p.get("IP") == "127.0.0.1"), None
                ),
                addresses={
                    name: net["IPAddress"] for name, net in row["NetworkSettings"]["Networks"].items()
                },
                volumes=[mount["Name"] for mount in row["Mounts"] if mount["Type"] == "volume"],
                labels=row["Labels"],
            )
            for row in self.client.api.containers(all=True, filters={"label": labels})
        ]

    def read(self, container: Container, path: str) -> str:
        """The text of a file in a container, running or not."""
        return self.read_bytes(container.id, path).decode()

    def read_bytes(self, container_id: str, path: str) -> bytes:
        chunks, _ = self.client.api.get_archive(container_id, path)
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            file = archive.extractfile(Path(path).name)
            return file.read() if file else b""

    def execute(self, container: Container, command: list[str]) -> str:
        job = self.client.api.exec_create(container.id, command)
        return bytes(self.client.api.exec_start(job["Id"])).decode()

    def last_words(self, container: Container) -> str:
        return bytes(self.client.api.logs(container.id, tail=15)).decode(errors="replace").strip()

    def has_image(self, name: str) -> bool:
        return bool(self.client.api.images(name, quiet=True))

    def base_image(self) -> str:
        """The user's choice; else Debian's image, unless only the one that `make` built is here."""
        if chosen := os.environ.get("TESTBED_BASE_IMAGE"):
            return chosen
        only_local = self.has_image(LOCAL_BASE) and not self.has_image(OFFICIAL_BASE)
        return LOCAL_BASE if only_local else OFFICIAL_BASE


@contextmanager
def connect() -> Iterator[Engine]:
    """The engine that the `docker` command would use, or failing that the one that `make` started."""
    engine = _find()
    with closing(engine.client):
        try:
            yield engine
        except DockerException as error:
            raise PlatformError(f"The Docker engine refused: {error}\nRun `testbed doctor`.") from error


def _find() -> Engine:
    candidates = [dict(os.environ)]
    if not os.environ.get("DOCKER_HOST") and _is_roots(PRIVATE_SOCKET):
        candidates.append({**os.environ, "DOCKER_HOST": f"unix://{PRIVATE_SOCKET}"})
    failures = []
    for environment in candidates:
        try:
            return Engine(docker.from_env(environment=environment), environment)
        except DockerException as error:
            failures.append(str(error))
    if "Permission denied" in failures[0]:
        raise PlatformError(
            "You may not use the Docker engine. Run `sudo usermod -aG docker $USER` and log in anew."
        )
    where = f" at DOCKER_HOST={os.environ['DOCKER_HOST']}" if os.environ.get("DOCKER_HOST") else ""
    raise PlatformError(
        f"No Docker engine answers{where}. Start Docker; or, on Debian or Ubuntu, run `make engine` in a "
        "checkout to install and start one. `testbed simulate` needs none."
    )


def _is_roots(path: Path) -> bool:
    """Anyone may create names in /var/tmp."""
    return path.exists() and path.stat().st_uid == 0
