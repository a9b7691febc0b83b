"""The live page over HTTP. It answers GET alone, and only to a browser that asked for this machine."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import quote, unquote

from testbed.live.board import Board
from testbed.live.shelf import MOST_LISTED, PAGE, TYPES, Shelf
from testbed.report.templating import render

# Another site can point a name of its own at 127.0.0.1, but the browser then sends that name.
_THIS_MACHINE = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_STATIC = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
_LIVE = f"{_STATIC}; script-src 'self'; connect-src 'self'"
_REPORTS = "/reports/"


class LiveServer(ThreadingHTTPServer):
    def __init__(
        self, address: tuple[str, int], board: Board, shelf: Shelf, connected: Callable[[], bool]
    ) -> None:
        super().__init__(address, _Handler)
        self.board, self.shelf, self.connected = board, shelf, connected

    def view(self, template: str) -> bytes:
        connected, reports = self.connected(), self.shelf.reports()
        listed = [
            {
                "report": report,
                "link": f"{_REPORTS}{quote(os.fsencode(report.path))}/{PAGE}",
                "written": time.strftime("%Y-%m-%d %H:%M", time.gmtime(report.written)),
            }
            for report in reports[:MOST_LISTED]
        ]
        return render(
            template,
            connected=connected,
            agents=self.board.agents if connected else {},
            runs=self.board.runs if connected else {},
            reports=listed,
            unlisted=len(reports) - len(listed),
        ).encode(errors="replace")


class _Handler(BaseHTTPRequestHandler):
    server: LiveServer
    timeout = 30

    def do_GET(self) -> None:
        path = unquote(self.path.partition("?")[0], errors="surrogateescape")
        if not _THIS_MACHINE.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, "Open this page as 127.0.0.1 or localhost")
        elif path in ("/", "/now"):
            self._send(self.server.view("live.html" if path == "/" else "now.html"), TYPES[".html"], _LIVE)
        elif path == "/live.js":
            self._send(render("live.js").encode(), "text/javascript", _STATIC)
        elif path.startswith(_REPORTS) and (file := self.server.shelf.find(path.removeprefix(_REPORTS))):
            try:
                self._send(file.read_bytes(), TYPES[file.suffix], _STATIC)
            except OSError:
                self.send_error(HTTPStatus.NOT_FOUND)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, body: bytes, kind: str, policy: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", policy)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for every poll would drown the stack's log."""
