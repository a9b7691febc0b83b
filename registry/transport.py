"""HTTP as registries speak it: keep-alive, logins, redirects, retries and cancellation."""

import re
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlencode, urljoin

import msgspec
import urllib3
from urllib3 import BaseHTTPResponse
from urllib3.connection import HTTPConnection, HTTPSConnection

# Counts silence, never a transfer's length, so a slow link is no timeout. It holds for connecting
# too, since a handshake queues behind the link's other transfers.
SILENCE_SECONDS = 60.0
# How long retries go on after a failure, unless bytes arrive in between.
PATIENCE_SECONDS = 20.0
MAX_REDIRECTS = 5
# A registry that is killed with its container sends no reset. Once it is back, a probe draws one.
_PROBES = {"TCP_KEEPIDLE": 3, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 60}
_SOCKET_OPTIONS = [
    *HTTPConnection.default_socket_options,
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, getattr(socket, key), n) for key, n in _PROBES.items() if hasattr(socket, key)),
]
_SMALL_BODY_BYTES = 1 << 16
_REDIRECTS = (301, 302, 303, 307, 308)
_TRY_LATER = (408, 429, 500, 502, 503, 504)

# A body that can be produced again for a retry.
Body = Callable[[], bytes | Iterable[bytes]]


class RegistryError(RuntimeError):
    """The registry cannot be reached, refuses, or sends something unusable."""


class NotFoundError(RegistryError):
    """The registry has no such repository, image, platform or blob."""


class DeniedError(RegistryError):
    """The registry wants another login. Some say so too of an image that does not exist."""


class CancelledError(RegistryError):
    """Another thread cancelled the transfer."""


class _BusyError(Exception):
    """The server asks to try again later."""


TRANSIENT = (urllib3.exceptions.HTTPError, _BusyError)


class Cancellation:
    """Lets one thread interrupt the transfers of others, even while they wait on a socket."""

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self._lock = threading.Lock()
        self._sockets: dict[object, socket.socket] = {}

    def cancel(self) -> None:
        with self._lock:
            self._cancelled.set()
            for connection in self._sockets.values():
                with suppress(OSError):
                    # The plain method: that of a TLS socket also drops state that its reader is using.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def check(self, after: float = 0.0) -> None:
        """Raise CancelledError if cancelled now or within `after` seconds."""
        if self._cancelled.wait(after) if after else self._cancelled.is_set():
            raise CancelledError("the transfer was aborted")

    def watch(self, request: object, connection: socket.socket) -> None:
        with self._lock:
            self._sockets[request] = connection
        self.check()

    def forget(self, request: object) -> None:
        with self._lock:
            self._sockets.pop(request, None)


# urllib3 shows a request's socket only once the headers are in, which is too late to interrupt the wait.
_on_sent: ContextVar[Callable[[socket.socket], None]] = ContextVar("on_sent")
_cancellation: ContextVar[Cancellation] = ContextVar("cancellation")


class _Watched(HTTPConnection):
    def connect(self) -> None:
        """A look-up or a handshake cannot be interrupted, so it runs in a thread that can be abandoned."""
        connect, errors = super().connect, []

        def attempt() -> None:
            try:
                connect()
            except Exception as error:
                errors.append(error)

        thread = threading.Thread(target=attempt, name="connect", daemon=True)
        thread.start()
        while thread.is_alive():
            _cancellation.get().check()
            thread.join(0.05)
        if errors:
            raise errors.pop()

    def getresponse(self) -> Any:
        _on_sent.get()(self.sock)
        return super().getresponse()


class _WatchedTLS(_Watched, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Watched


class _TLSPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _WatchedTLS


class Retries:
    """Paces the attempts at one job, and gives up once they have failed for `patience` seconds."""

    def __init__(self, url: str, patience: float, cancellation: Cancellation) -> None:
        self._url, self._patience, self._cancellation = url, patience, cancellation
        self._failing_since: float | None = None

    def progressed(self) -> None:
        self._failing_since = None

    def failed(self, error: Exception) -> None:
        """Return when it is time to try again, or raise RegistryError."""
        self._cancellation.check()
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise RegistryError(
                f"{self._url}: its certificate is not trusted ({error}); check the CA file and the host name"
            ) from error
        if self._failing_since is None:
            # At once: most often the server had merely closed an idle connection.
            self._failing_since = time.monotonic()
            return
        failing = time.monotonic() - self._failing_since
        if failing >= self._patience:
            raise RegistryError(
                f"{self._url}: still failing after {failing:.0f} s ({error}); "
                "check that the registry is running and can be reached"
            ) from error
        self._cancellation.check(after=min(max(failing / 2, 0.02), 0.5))


class _Token(msgspec.Struct):
    token: str = ""
    access_token: str = ""


class Transport:
    """The connections to one registry, and its login. Safe to share between threads."""

    def __init__(
        self, url: str, username: str | None, password: str | None, ca_file: str | None, silence: float
    ) -> None:
        self.url = url
        # As of the last request for /v2/.
        self.local_address = ""
        self._origin = _origin(url)
        self._login = (
            urllib3.make_headers(basic_auth=f"{username}:{password or ''}")["authorization"]
            if username
            else None
        )
        self._settings: dict[str, Any] = {
            "ca_certs": ca_file,
            "retries": False,
            "timeout": silence,
            "blocksize": 1 << 16,
        }
        self._pools = self._open_pools(maxsize=16, socket_options=_SOCKET_OPTIONS)
        self._basic: str | None = None
        self._tokens: dict[str, str] = {}

    def close(self) -> None:
        self._pools.clear()

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        scope: str,
        cancellation: Cancellation,
        headers: Mapping[str, str] = {},
        body: Body | None = None,
        source_port: int | None = None,
    ) -> Iterator[BaseHTTPResponse]:
        """One attempt, through logins and redirects, giving a successful response whose body is unread.

        Requests of one `scope` share a token. A failure worth another attempt is one of TRANSIENT.
        """
        url, logins, redirects = urljoin(self.url, path), 0, 0
        with self._pools_for(source_port) as pools:
            while True:
                # Credentials go to the registry itself, never to where it redirects.
                ours = _origin(url) == self._origin
                login = self._tokens.get(scope, self._basic) if ours else None
                with self._exchange(pools, method, url, headers, login, body, cancellation) as response:
                    if 200 <= response.status < 300:
                        yield response
                        return
                    detail = response.read(_SMALL_BODY_BYTES)
                if response.status == 401 and ours and logins < 2:
                    logins += 1
                    self._log_in(response.headers.get("WWW-Authenticate", ""), scope, cancellation)
                elif response.status in _REDIRECTS and redirects < MAX_REDIRECTS:
                    redirects += 1
                    url = urljoin(url, response.headers.get("Location", ""))
                else:
                    raise _refusal(f"{method} {urljoin(self.url, path).split('?')[0]}", response, detail)

    def _log_in(self, challenge: str, scope: str, cancellation: Cancellation) -> None:
        if not challenge.lower().startswith("bearer"):
            self._basic = self._login
            return
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = urljoin(self.url, fields.get("realm", ""))
        if self._origin[0] == "https" and _origin(realm)[0] != "https":
            raise RegistryError(f"{self.url} asks for a login at {realm}, without TLS; refusing to send it")
        query = [("scope", name) for name in fields.get("scope", "").split()]
        query += [("service", fields["service"])] if "service" in fields else []
        url = realm + ("&" if "?" in realm else "?") + urlencode(query)
        with self._exchange(self._pools, "GET", url, {}, self._login, None, cancellation) as response:
            answer = response.read(_SMALL_BODY_BYTES)
        if response.status != 200:
            raise _refusal(f"login at {realm}", response, answer)
        try:
            token = msgspec.json.decode(answer, type=_Token)
        except msgspec.DecodeError as error:
            raise RegistryError(f"login at {realm}: the answer holds no token ({error})") from error
        self._tokens[scope] = f"Bearer {token.token or token.access_token}"

    def _open_pools(self, **settings: Any) -> urllib3.PoolManager:
        pools = urllib3.PoolManager(**self._settings, **settings)
        pools.pool_classes_by_scheme = {"http": _Pool, "https": _TLSPool}
        return pools

    @contextmanager
    def _pools_for(self, source_port: int | None) -> Iterator[urllib3.PoolManager]:
        if source_port is None:
            yield self._pools
            return
        options = [
            *_SOCKET_OPTIONS,
            (socket.SOL_SOCKET, socket.SO_REUSEADDR, 1),
            # Closing with a reset leaves no TIME_WAIT, so the port can be used again at once.
            (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)),
        ]
        pools = self._open_pools(source_address=("", source_port), socket_options=options)
        try:
            yield pools
        finally:
            # Clearing would leave the sockets to the garbage collector.
            for key in pools.pools.keys():  # noqa: SIM118 (this mapping cannot be iterated)
                pools.pools[key].close()

    @contextmanager
    def _exchange(
        self,
        pools: urllib3.PoolManager,
        method: str,
        url: str,
        headers: Mapping[str, str],
        login: str | None,
        body: Body | None,
        cancellation: Cancellation,
    ) -> Iterator[BaseHTTPResponse]:
        def sent(connection: socket.socket) -> None:
            cancellation.watch(sent, connection)
            if url.endswith("/v2/"):
                self.local_address = connection.getsockname()[0]

        cancellation.check()
        _on_sent.set(sent)
        _cancellation.set(cancellation)
        try:
            response = pools.urlopen(
                method,
                url,
                body=body() if body else None,
                headers={**headers, "Authorization": login} if login else headers,
                redirect=False,
                preload_content=False,
                decode_content=False,
            )
            try:
                yield response
            finally:
                # A body read to its end has given its connection back already. Any other is cut off.
                response.close()
                response.release_conn()
        finally:
            cancellation.forget(sent)


def _origin(url: str) -> tuple[str, str, int]:
    try:
        parts = urllib3.util.parse_url(url)
    except urllib3.exceptions.LocationParseError:
        parts = urllib3.util.Url()
    if parts.scheme not in ("http", "https") or not parts.host:
        raise RegistryError(f'"{url}" is not a registry address; write it like https://host:5000')
    return parts.scheme, parts.host, parts.port or (443 if parts.scheme == "https" else 80)


def _refusal(what: str, response: BaseHTTPResponse, detail: bytes) -> Exception:
    message = f"{what}: HTTP {response.status} {detail[:300].decode(errors='replace').strip()}".strip()
    if response.status in _TRY_LATER:
        return _BusyError(message)
    if response.status == 404:
        return NotFoundError(message)
    if response.status in (401, 403):
        return DeniedError(f"{message}; check the user name and password, and that they allow this")
    return RegistryError(message)
