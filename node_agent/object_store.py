"""A node's data objects on disk, and their transfer between nodes over HTTP.

An object's bytes follow from its content key, as those of a synthetic layer do from its name, so every
transfer is checked in full. A request must be signed with the run's secret.
"""

import hmac
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from random import Random
from socketserver import ThreadingTCPServer

PORT = 7557
FAILURES = (OSError, HTTPException)
_BLOCK_BYTES = 1 << 16

Reader = Callable[[int], bytes]


def content(key: str, size: int) -> Iterator[bytes]:
    block = Random(key).randbytes(min(size, _BLOCK_BYTES))
    for offset in range(0, size, _BLOCK_BYTES):
        yield block[: size - offset]


def signature(secret: str, method: str, key: str) -> str:
    return hmac.new(secret.encode(), f"{method} {key}".encode(), "sha256").hexdigest()


class ObjectStore:
    """`sizes` are the real bytes of all the run's objects, by content key. Safe to share between threads."""

    def __init__(
        self, directory: Path, sizes: Mapping[str, int], secret: str, stored: Callable[[str], object]
    ) -> None:
        """`stored` is told the key of each object that another node has written here."""
        self.directory, self.sizes, self.secret, self.stored = directory, sizes, secret, stored
        self._server: _Server | None = None
        self._closed = False
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(0o700)

    def serve(self, address: str, silence: float) -> None:
        self._server = _Server(self, address, silence)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), name="objects", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def write(self, key: str, read: Reader | None = None) -> None:
        """Stores the object durably, whole or not at all: what `read` gives, or else what is made here."""
        draft = self.directory / uuid.uuid4().hex
        try:
            with draft.open("xb") as file:
                file.writelines(self._checked(key, read))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.directory / key)
        finally:
            draft.unlink(missing_ok=True)

    def read(self, key: str) -> None:
        with (self.directory / key).open("rb") as file:
            for _ in self._checked(key, file.read):
                pass

    def exchange(self, method: str, key: str, address: str, connecting: float, silence: float) -> None:
        """GETs the object from a peer or PUTs it there, or raises one of FAILURES."""
        with closing(HTTPConnection(address, PORT, timeout=connecting)) as connection:
            connection.connect()
            connection.sock.settimeout(silence)
            headers = {"Authorization": signature(self.secret, method, key)}
            if method == "PUT":
                headers["Content-Length"] = str(self.sizes[key])
            connection.request(method, f"/{key}", self._checked(key) if method == "PUT" else None, headers)
            with connection.getresponse() as response:
                if response.status != HTTPStatus.OK:
                    raise HTTPException(f"{address} answered {response.status}")
                for _ in self._checked(key, response.read) if method == "GET" else ():
                    pass

    def _checked(self, key: str, read: Reader | None = None) -> Iterator[bytes]:
        for block in content(key, self.sizes[key]):
            if self._closed or (read and read(len(block)) != block):
                raise OSError(f"object {key} was cut short or is corrupt")
            yield block


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, store: ObjectStore, address: str, silence: float) -> None:
        self.store, self.silence = store, silence
        super().__init__((address, PORT), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.connection.settimeout(self.server.silence)
        with suppress(OSError):  # the peer notices, and turns to another
            super().handle()

    def do_GET(self) -> None:
        if not (key := self._key()):
            return
        if not (path := self.server.store.directory / key).exists():
            return self._answer(HTTPStatus.NOT_FOUND)
        with path.open("rb") as file:
            self._answer(HTTPStatus.OK, self.server.store.sizes[key])
            self.connection.sendfile(file)

    def do_PUT(self) -> None:
        if key := self._key():
            self.server.store.write(key, self.rfile.read)
            self.server.store.stored(key)
            self._answer(HTTPStatus.OK)

    def _key(self) -> str | None:
        store, key = self.server.store, self.path[1:]
        given = self.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, signature(store.secret, self.command, key).encode()):
            self._answer(HTTPStatus.UNAUTHORIZED)
        elif key not in store.sizes:
            self._answer(HTTPStatus.NOT_FOUND)
        else:
            return key
        return None

    def _answer(self, status: HTTPStatus, length: int = 0) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass
