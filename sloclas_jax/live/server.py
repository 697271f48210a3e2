"""The local page, and the stream of states that it draws."""

import contextlib
import http.server
import importlib.resources
import ipaddress
import json
import socket
import socketserver
import threading
import urllib.parse
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from sloclas_jax.errors import InputError

_FILES = {
    "/": ("live.html", "text/html"),
    "/live.css": ("live.css", "text/css"),
    "/live.js": ("live.js", "text/javascript"),
}
_PATIENCE_S = 10.0
# A small buffer has a slow browser skip states, where a large one would have it fall behind.
_SEND_BUFFER_BYTES = 16_384


class Board:
    """Holds only the latest state, so that posting never waits for a reader."""

    def __init__(self) -> None:
        self.url = ""
        self._changed = threading.Condition()
        self._message: bytes | None = b": waiting\n\n"

    def post(self, state: dict[str, Any] | None) -> None:
        """None ends every stream."""
        message = None if state is None else f"data: {json.dumps(state)}\n\n".encode()
        with self._changed:
            self._message = message
            self._changed.notify_all()

    def messages(self) -> Iterator[bytes]:
        message = self._message
        while message:
            yield message
            with self._changed:
                if self._message is message:
                    self._changed.wait(_PATIENCE_S)
                message = self._message


class _Handler(http.server.BaseHTTPRequestHandler):
    server: "_Server"
    timeout = _PATIENCE_S
    disable_nagle_algorithm = True

    def _is_ours(self) -> bool:
        """Another site can reach this port by pointing a name of its own at it, but no address."""
        host = self.headers.get("Host", "")
        try:
            name = urllib.parse.urlsplit(f"//{host}").hostname or ""
            if name not in ("localhost", self.server.host.lower()):
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return self.headers.get("Origin") in (None, f"http://{host}")

    def _begin(self, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header(
            "Content-Security-Policy", "default-src 'self' data:; frame-ancestors 'none'"
        )
        self.end_headers()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if not self._is_ours():
            self.send_error(HTTPStatus.FORBIDDEN)
        elif path in _FILES:
            name, kind = _FILES[path]
            self._begin(kind)
            self.wfile.write(
                (importlib.resources.files("sloclas_jax") / "templates" / name).read_bytes()
            )
        elif path == "/states":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            self._begin("text/event-stream")
            for message in self.server.board.messages():
                self.wfile.write(message)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # The browser has gone.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal is for events."""


class _Server(socketserver.ThreadingTCPServer):
    """Unlike `HTTPServer`, this does not look its own name up on the network."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int) -> None:
        super().__init__((host, port), _Handler)
        self.host, self.board = host, Board()


@contextlib.contextmanager
def serving(host: str, port: int) -> Iterator[Board]:
    try:
        server = _Server(host, port)
    except OSError as error:
        raise InputError(
            f"{host}:{port}: {error.strerror}; choose another --port or --host"
        ) from error
    server.board.url = f"http://{host}:{server.server_address[1]}/"
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield server.board
        finally:
            server.board.post(None)
            server.shutdown()
