"""Docker Compose, run on a copy of the installed source."""

import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from testbed.stack.engine import Engine
from testbed.stack.fingerprint import NODE_SOURCES
from workloads.errors import PlatformError

BUILDING = "Building the node image (a minute or two the first time)"
BUILD_NEEDS = (
    "A build needs Debian's packages, PyPI and a base image. Where no image registry can be reached, "
    "`make engine` in a checkout makes a base image; TESTBED_BASE_IMAGE names one of your own."
)
INSTALL_COMPOSE = (
    "Install Docker's Compose plugin, 2.20 or later (https://docs.docker.com/compose/install/), "
    "or run `make engine` in a checkout."
)


def sources() -> dict[str, Path]:
    """What the node image is built from, by its name in the build context."""
    package = Path(__file__).resolve().parents[1]
    names = (*NODE_SOURCES, "pyproject.toml", "testbed/stack/fingerprint.py")
    # A wheel carries these inside `testbed`; a checkout has them at its root.
    packed = ("compose", "pyproject.toml", "uv.lock") if (package / "uv.lock").exists() else ()
    return {name: (package if name in packed else package.parent) / name for name in names}


def version(engine: Engine) -> str:
    return _run(engine.environment, ["version", "--short"], INSTALL_COMPOSE).strip()


def build(engine: Engine, project: str) -> str:
    """Build the node image, and return its name."""
    _run_on_copy(engine, project, ["build", "node"], BUILD_NEEDS)
    return node_image(project)


def node_image(project: str) -> str:
    return f"{project}-node"


def up(engine: Engine, project: str, services: list[str], nodes: int, *, recreate: bool) -> None:
    keep = "--force-recreate" if recreate else "--no-recreate"
    arguments = ["up", "--detach", "--no-build", keep, "--scale", f"node={nodes}", *services]
    _run_on_copy(engine, project, arguments, "Run `testbed doctor`, or `testbed down` to start anew.")


def run_as_node(engine: Engine, project: str, command: list[str]) -> str:
    """The output of a command in a short-lived container with a node's rights and volumes."""
    arguments = ["run", "--rm", "--no-deps", "-T", "node", *command]
    remedy = "A node needs Docker 20.10 or later, and the capabilities SYS_ADMIN and NET_ADMIN."
    return _run_on_copy(engine, project, arguments, remedy)


def down(engine: Engine, project: str) -> None:
    arguments = ["down", "--volumes", "--remove-orphans"]
    _run_on_copy(engine, project, arguments, "Run `testbed doctor`.")


def run_for_lab(
    engine: Engine, project: str, arguments: list[str], variables: dict[str, str], remedy: str
) -> None:
    with_variables = replace(engine, environment=engine.environment | variables)
    _run_on_copy(with_variables, project, arguments, remedy, ("laptop", "lab"))


def _run_on_copy(
    engine: Engine, project: str, arguments: list[str], remedy: str, files: tuple[str, ...] = ("laptop",)
) -> str:
    environment = {**engine.environment, "TESTBED_BASE_IMAGE": engine.base_image()}
    with tempfile.TemporaryDirectory(prefix="testbed-context-") as context:
        for name, source in sources().items():
            target = Path(context, name)
            if source.is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)
        options = ["--project-name", project, *(f"--file={context}/compose/{name}.yaml" for name in files)]
        try:
            return _run(environment, [*options, *arguments], remedy)
        except PlatformError:
            version(engine)  # A missing Compose is the likelier cause, and has its own remedy.
            raise


def _run(environment: dict[str, str], arguments: list[str], remedy: str) -> str:
    try:
        result = subprocess.run(
            ["docker", "compose", *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise PlatformError(f"There is no `docker` command on PATH. {INSTALL_COMPOSE}") from None
    if result.returncode:
        ending = "\n".join(result.stdout.strip().splitlines()[-15:])
        raise PlatformError(f"`docker compose` failed:\n{ending}\n{remedy}")
    return result.stdout
