"""Everything that blocks on the way to a running container, for a worker thread to do."""

import fcntl
import os
import posixpath
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from node_agent.runtime import image, kernel, oci, programs
from node_agent.runtime.cgroups import Cgroup
from node_agent.runtime.limits import MOST_PROCESSES, task_period
from node_agent.runtime.rootfs import mount_root
from node_agent.runtime.seccomp import compiled_filter
from node_agent.runtime.spec import Command, ContainerSpec, StartError

_NAME_SERVICE = ("/etc/hosts", "/etc/resolv.conf")


class Launcher:
    def __init__(self, directory: Path) -> None:
        """Check for the tools and lay out `directory`, clearing what an earlier run left in it."""
        self._origin = Path.cwd()
        self._crun = _tool("crun", "crun")
        self._busybox = Path(_tool("busybox", "busybox-static"))
        self._bundle, self._applets, self._writable = (
            directory / name for name in ("bundle", "applets", "writable")
        )
        # The bundle is only ever a mount point, which an earlier run's crun may still be using as it exits.
        self._bundle.mkdir(0o700, parents=True, exist_ok=True)
        for part in (self._applets, self._writable):
            _delete(part)
            part.mkdir(0o700)
        self._applets.chmod(0o755)
        listing = subprocess.run([self._busybox, "--list"], capture_output=True, text=True, check=False)
        for name in {"busybox", *listing.stdout.split()}:
            (self._applets / name).symlink_to(programs.BUSYBOX)
        compiled_filter()

    def launch(
        self,
        name: str,
        spec: ContainerSpec,
        program: programs.Program,
        cgroup: Cgroup,
        output: int,
        control: int,
    ) -> int:
        """Start crun and return its pid. Whether or not this succeeds, `clean` must follow."""
        # The working directory is about to change.
        spec = replace(spec, layers=[self._origin / layer for layer in spec.layers])
        cgroup.create()
        cgroup.limit_processes(MOST_PROCESSES)
        cgroup.die_together()
        if spec.cpu:
            cgroup.limit_cpu(spec.cpu, task_period(spec.cpu))
        if spec.memory:
            cgroup.limit_memory(spec.memory)
        counter, counts_per_second = cgroup.cpu_counter()
        entrances = cgroup.entrances()
        script = programs.script(program, spec.cpu, len(entrances), counts_per_second)
        with ExitStack() as stack:

            def opened(path: str, flags: int) -> int:
                descriptor = os.open(path, flags)
                stack.callback(os.close, descriptor)
                return descriptor

            descriptors = [opened(os.devnull, os.O_RDONLY), output, output, control]
            descriptors += [opened(counter, os.O_RDONLY), *(opened(path, os.O_WRONLY) for path in entrances)]
            with self._fresh_bundle():
                Path("config.json").write_bytes(self._assemble(name, spec, program, script))
                return self._spawn(name, descriptors)

    def try_mounting(self) -> None:
        """Find out now, not at the first task, whether a root can be mounted here."""
        trial = self._writable / "trial"
        trial.mkdir()
        with self._fresh_bundle():
            try:
                mount_root([], trial)
            except OSError as error:
                raise StartError(
                    f"overlayfs does not work in {self._writable} ({error}): use Linux 5.10 or later, and a "
                    "directory on ext4 or XFS (in a container, a volume)"
                ) from None
        _delete(trial)

    def clean(self, name: str, cgroup: Cgroup) -> None:
        cgroup.remove()
        _delete(self._writable / name)

    @contextmanager
    def _fresh_bundle(self) -> Iterator[None]:
        """An empty working directory in memory, which only this thread and its children see."""
        with kernel.private_mounts():
            kernel.mount("tmpfs", self._bundle, options="mode=700")
            os.chdir(self._bundle)
            yield

    def _assemble(
        self, name: str, spec: ContainerSpec, program: programs.Program, script: list[str]
    ) -> bytes:
        """Mount the root, and return the configuration."""
        binds = {programs.BUSYBOX: self._busybox}
        if not isinstance(program, Command):
            # Our own programs write nothing, so their upper layer need not touch the disk.
            root = mount_root(spec.layers, self._bundle)
            return oci.configuration(oci.Process(script), str(root), binds, spec.network)
        (self._writable / name).mkdir()
        root = mount_root(spec.layers, self._writable / name)
        binds[programs.APPLETS] = self._applets
        if spec.network:
            binds |= {path: Path(path) for path in _NAME_SERVICE if os.path.exists(path)}
        process = self._command(root, spec, program.argv, script)
        return oci.configuration(process, str(root), binds, spec.network)

    def _command(
        self, root: Path, spec: ContainerSpec, argv: Sequence[str], script: list[str]
    ) -> oci.Process:
        if not argv or any("\0" in text for text in (*argv, *spec.env, spec.workdir)):
            raise StartError("the command is empty, or it or its environment holds a NUL character")
        user = image.resolve_user(root, spec.user)
        variables = image.environment(spec.env, user)
        workdir = posixpath.join("/", spec.workdir)
        image.locate(root, workdir).mkdir(0o755, parents=True, exist_ok=True)
        path = image.find_program(root, argv[0], variables["PATH"], workdir)
        if path is None:
            if "/" in argv[0] or not (self._applets / argv[0]).is_symlink():
                raise StartError(f'"{argv[0]}" is not an executable file in the image, nor a busybox applet')
            path = f"{programs.APPLETS}/{argv[0]}"
            if not os.path.lexists(root / "tmp"):  # a synthetic image has none
                (root / "tmp").mkdir()
                (root / "tmp").chmod(0o1777)
        env = [f"{key}={value}" for key, value in variables.items()]
        return oci.Process([*script, *programs.command_arguments(path, argv, env)], env, user, workdir)

    def _spawn(self, name: str, descriptors: list[int]) -> int:
        """Run crun on the bundle in the working directory, with `descriptors` as its 0, 1, 2 and so on."""
        # Copies above the targets, or placing one descriptor could overwrite the next.
        copies = [fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, len(descriptors)) for number in descriptors]
        options = ["--no-new-keyring", f"--preserve-fds={len(descriptors) - 3}"]
        try:
            return os.posix_spawn(
                self._crun,
                ["crun", f"--root={self._bundle}/state", "--cgroup-manager=disabled", "run", *options, name],
                {},
                file_actions=[(os.POSIX_SPAWN_DUP2, copy, target) for target, copy in enumerate(copies)],
                setsid=True,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP),
            )
        finally:
            for copy in copies:
                os.close(copy)


def _tool(name: str, package: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise StartError(f"{name} is not installed: apt-get install {package}")
    return os.path.realpath(path)


def _delete(directory: Path) -> None:
    # shutil.rmtree recurses, and a task decides how deep its directories go.
    try:
        if directory.exists():
            shutil.rmtree(directory)
    except (RecursionError, OSError):
        subprocess.run(["rm", "-rf", "--", directory], check=False)
