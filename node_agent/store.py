"""A node's layers on disk: pulled, verified, unpacked, and evicted one by one."""

import errno
import itertools
import os
import queue
import shutil
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from node_agent.archive import ArchiveError, LimitError
from node_agent.stacking import implied_list
from node_agent.unpack import Limits, unpack
from registry.client import PARALLEL_PULLS, Blob, CorruptBlobError, RegistryClient, RegistryError
from registry.transport import Cancellation
from workloads.errors import InputError

ATTEMPTS = 3
# Chunks that a download may run ahead of its unpacking, so that a run of small files leaves no gap.
_READ_AHEAD_CHUNKS = 4
_READ_AHEAD_FROM_BYTES = 1 << 20
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

T = TypeVar("T")


class PullError(RuntimeError):
    """A layer or an input could not be had. The message says which, and why."""


class _Stored(NamedTuple):
    path: Path
    disk_bytes: int


class LayerStore:
    """Keeps each layer in a directory of its own, under a key. Safe to share between threads.

    Keys never reach the disk. A layer is in the store once its key is known, so nothing half done is
    ever visible, and a new store starts empty. It touches only `l`, `inputs` and `trash` in `directory`.
    """

    def __init__(self, directory: Path, client: RegistryClient, limits: Limits | None = None) -> None:
        self._client, self._limits = client, limits or Limits()
        root = Path(directory).absolute()
        # A short name, since all of an image's paths must fit in one page of mount options.
        self._layers, self._inputs, self._trash = root / "l", root / "inputs", root / "trash"
        self._stored: dict[str, _Stored] = {}
        self._disk_bytes = 0
        self._names = map("{:x}".format, itertools.count())
        self._lock = threading.Condition()
        self._transfers: set[Cancellation] = set()
        self._pullers = ThreadPoolExecutor(PARALLEL_PULLS, "pull")
        self._sweeper = ThreadPoolExecutor(1, "sweep")
        self.clear()

    def fetch(self, repository: str, layers: Sequence[tuple[str, Blob]]) -> None:
        """Pull the layers whose keys are missing: all of them, or none and PullError."""
        missing = {key: blob for key, blob in layers if key not in self._stored}
        with self._transfer() as cancellation:
            # Largest first: the small ones' round trips then pass while the link is busy anyway.
            pulls = {
                self._pullers.submit(self._pull, repository, key, missing[key], cancellation): key
                for key in sorted(missing, key=lambda key: -missing[key].size)
            }
            try:
                pulled = {pulls[pull]: pull.result() for pull in as_completed(pulls)}
            except BaseException:
                cancellation.cancel()
                self._drop(pulls)
                raise
            with self._lock:
                for key, layer in pulled.items():
                    if self._stored.setdefault(key, layer) is layer:
                        self._disk_bytes += layer.disk_bytes
                    else:
                        self._discard(layer.path)  # A fetch beside this one was quicker.

    def receive(self, repository: str, blob: Blob, source_port: int | None = None) -> Path:
        """Download and verify a task's input. The caller deletes the file."""
        with self._transfer() as cancellation:

            def download(path: Path) -> Path:
                chunks = self._client.read_blob(repository, blob.digest, blob.size, cancellation, source_port)
                with closing(chunks), path.open("xb") as file:
                    file.writelines(chunks)
                return path

            return self._attempt("the task's input", self._inputs, download)

    def path(self, key: str) -> Path:
        """The directory of a stored layer. Raises KeyError for any other key."""
        return self._stored[key].path

    def evict(self, keys: Iterable[str]) -> None:
        """Drop these layers at once; their files are deleted in the background."""
        with self._lock:
            for key in keys:
                if layer := self._stored.pop(key, None):
                    self._disk_bytes -= layer.disk_bytes
                    self._discard(layer.path)

    def abort(self) -> None:
        """Make the transfers now under way fail with PullError. Later ones are not affected."""
        with self._lock:
            for cancellation in self._transfers:
                cancellation.cancel()

    def clear(self) -> None:
        """Abort transfers and delete everything, including what a killed process left."""
        with self._lock:
            while self._transfers:
                self.abort()
                self._lock.wait()
            self._stored.clear()
            self._disk_bytes = 0
            self._await_sweeper()
            for directory in (self._layers, self._inputs, self._trash):
                with suppress(FileNotFoundError):
                    shutil.rmtree(directory)
                # Layers hold set-uid programs, which the host's users must not reach.
                directory.mkdir(0o700, parents=True)

    def disk_bytes(self) -> int:
        """The stored layers' files and directories, in whole 4 KiB blocks, as counted while unpacking."""
        return self._disk_bytes

    @contextmanager
    def _transfer(self) -> Iterator[Cancellation]:
        cancellation = Cancellation()
        with self._lock:
            self._transfers.add(cancellation)
        try:
            yield cancellation
        finally:
            with self._lock:
                self._transfers.remove(cancellation)
                self._lock.notify_all()

    def _pull(self, repository: str, key: str, blob: Blob, cancellation: Cancellation) -> _Stored:
        def download(path: Path) -> _Stored:
            chunks = self._client.read_blob(repository, blob.digest, blob.size, cancellation)
            if blob.size >= _READ_AHEAD_FROM_BYTES:
                chunks = _read_ahead(chunks)
            with closing(chunks):
                try:
                    unpacked = unpack(chunks, path, self._limits, cancellation.check)
                except ArchiveError:
                    # If the digest turns out wrong, the transfer is at fault and worth another attempt.
                    for _ in chunks:
                        pass
                    raise
            if (unpacked.diff_id or blob.digest) != blob.diff_id:
                raise ArchiveError(f"its content does not have the diff id {blob.diff_id}")
            return _Stored(path, unpacked.disk_bytes)

        return self._attempt(f'layer "{key}"', self._layers, download)

    def _attempt(self, what: str, parent: Path, download: Callable[[Path], T]) -> T:
        """Download into a new path under `parent`, again if it is corrupt, and leave nothing on failure."""
        attempt = 0
        while True:
            attempt += 1
            path = parent / next(self._names)
            try:
                return download(path)
            except (RegistryError, InputError, ArchiveError, LimitError, OSError) as error:
                full = isinstance(error, OSError) and error.errno in _DISK_FULL
                # Evicted layers may still have been taking up the space.
                freeing = full and bool(os.listdir(self._trash))
                self._discard(path)
                if full:
                    self._await_sweeper()
                if attempt == ATTEMPTS or not (freeing or isinstance(error, CorruptBlobError)):
                    raise PullError(f"{what}: {self._explain(error, full)}") from error

    def _explain(self, error: Exception, disk_full: bool) -> str:
        if disk_full:
            return f"the disk of {self._layers.parent} is full; free some space, or lower the node's cache"
        if isinstance(error, CorruptBlobError):
            return f"{error}, in each of {ATTEMPTS} attempts; push the image to the registry again"
        if isinstance(error, ArchiveError | LimitError):
            return f"{error}; rebuild the image"
        return str(error)

    def _drop(self, pulls: Iterable[Future[_Stored]]) -> None:
        for pull in wait([pull for pull in pulls if not pull.cancel()]).done:
            if not pull.exception():
                self._discard(pull.result().path)

    def _discard(self, path: Path) -> None:
        implied_list(path).unlink(missing_ok=True)
        # On a full disk even a rename can fail; then it is deleted where it is.
        with suppress(OSError):
            path = path.rename(self._trash / path.name)
        self._sweeper.submit(_delete, path)

    def _await_sweeper(self) -> None:
        self._sweeper.submit(lambda: None).result()


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _read_ahead(chunks: Generator[bytes, None, None]) -> Generator[bytes, None, None]:
    """The same chunks, downloaded by a thread of their own."""
    ready: queue.Queue[bytes | Exception] = queue.Queue(_READ_AHEAD_CHUNKS)
    unwanted = threading.Event()

    def download() -> None:
        try:
            with closing(chunks):
                for chunk in itertools.chain(chunks, [b""]):
                    ready.put(chunk)
                    if unwanted.is_set():
                        return
        except Exception as error:
            ready.put(error)

    threading.Thread(target=download, name="download", daemon=True).start()
    try:
        while item := ready.get():
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        unwanted.set()
        # Makes room for the one item that the thread may still put.
        with suppress(queue.Empty):
            ready.get_nowait()
