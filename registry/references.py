"""Image names as `docker` reads them: `redis`, `ghcr.io/team/app:1.2`, `redis@sha256:…`."""

import re
from dataclasses import dataclass, replace

from registry.client import REPOSITORY, TAG
from registry.manifests import DIGEST_PATTERN
from workloads.errors import InputError

DOCKER_HUB = "docker.io"
_HOST = re.compile(r"(?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::[0-9]{1,5})?")


@dataclass(frozen=True)
class Reference:
    """Two spellings of one name are equal. With a digest, the tag is only a reminder."""

    host: str
    repository: str
    tag: str | None
    digest: str | None

    @classmethod
    def parse(cls, text: str) -> "Reference":
        name, pinned, digest = text.strip().removeprefix("docker://").partition("@")
        host, slash, rest = name.partition("/")
        if not (slash and ("." in host or ":" in host or host == "localhost")):
            host, rest = DOCKER_HUB, name
        host = DOCKER_HUB if host.lower() == "index.docker.io" else host.lower()
        repository, tagged, tag = rest.partition(":")
        if not (
            _HOST.fullmatch(host)
            and len(repository) <= 240
            and REPOSITORY.fullmatch(repository)
            and (not tagged or TAG.fullmatch(tag))
            and (not pinned or re.match(DIGEST_PATTERN, digest))
        ):
            raise InputError(
                f'"{text}" is not an image reference; write it in lower case, like redis:7, '
                "ghcr.io/team/app:1.2 or redis@sha256:<64 digits>"
            )
        if host == DOCKER_HUB and "/" not in repository:
            repository = f"library/{repository}"
        return cls(host, repository, tag or (None if digest else "latest"), digest or None)

    def pinned(self, digest: str) -> "Reference":
        return replace(self, digest=digest)

    def __str__(self) -> str:
        name = f"{self.host}/{self.repository}"
        short = re.sub(r"^library/(?=[^/]*$)", "", self.repository)
        # Without its host, a first part with a dot in it would be read as one.
        if self.host == DOCKER_HUB and not re.match(r"([^/]*\.[^/]*|localhost)/", short):
            name = short
        return name + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")
