import pytest

from registry.references import Reference
from workloads.errors import InputError

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("text", "host", "repository", "short"),
    [
        ("redis", "docker.io", "library/redis", "redis:latest"),
        (" docker://index.docker.io/library/redis:7 ", "docker.io", "library/redis", "redis:7"),
        ("team/app:V1.2", "docker.io", "team/app", "team/app:V1.2"),
        ("docker.io/my.team/app", "docker.io", "my.team/app", "docker.io/my.team/app:latest"),
        ("GHCR.io/a/b/c:1", "ghcr.io", "a/b/c", "ghcr.io/a/b/c:1"),
        ("localhost/app", "localhost", "app", "localhost/app:latest"),
        ("[::1]:5000/app", "[::1]:5000", "app", "[::1]:5000/app:latest"),
        (f"redis@{DIGEST}", "docker.io", "library/redis", f"redis@{DIGEST}"),
        (f"nas:5000/app:2@{DIGEST}", "nas:5000", "app", f"nas:5000/app:2@{DIGEST}"),
    ],
)
def test_spellings(text, host, repository, short):
    reference = Reference.parse(text)
    assert (reference.host, reference.repository, str(reference)) == (host, repository, short)
    assert Reference.parse(short) == reference


@pytest.mark.parametrize(
    "text", ["", "Redis", "redis:", "a b", "a/../b", "a@sha256:12", "https://a.io/b", "a?x"]
)
def test_refusals(text):
    with pytest.raises(InputError, match="not an image reference"):
        Reference.parse(text)
