"""A small registry on loopback that can be told to misbehave."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from registry.client import digest_of


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.server.seen.append((self.path, dict(self.headers), self.client_address[1]))
        (self.server.script.pop(0) if self.server.script else self.server.answer)(self)

    def reply(self, status, body=b"", headers=None, cut=None):
        """With `cut`, the connection breaks after that many bytes of the body."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])
        self.close_connection = cut is not None

    def serve(self, cut=None, ranges=True):
        body = self.server.content.get(self.path.rpartition("/")[2])
        if body is None:
            self.reply(404)
        elif ranges and "Range" in self.headers:
            first = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            self.reply(
                206, body[first:], {"Content-Range": f"bytes {first}-{len(body) - 1}/{len(body)}"}, cut
            )
        else:
            self.reply(200, body, cut=cut)

    def hang(self):
        self.server.hanging.set()
        self.server.finished.wait()
        self.close_connection = True

    def log_message(self, *arguments):
        pass


class MockRegistry(ThreadingHTTPServer):
    """Answers with each function of `script` once, and then with `answer`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.content, self.seen, self.script, self.answer = {"": b"{}"}, [], [], Request.serve
        self.hanging, self.finished = threading.Event(), threading.Event()

    def add(self, content):
        self.content[digest_of(content)] = content
        return digest_of(content)


@contextmanager
def mock_registry():
    with MockRegistry() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.finished.set()
            server.shutdown()
