"""A loopback server in front of the cache, so that every library's requests are counted in the same way."""

import json
import secrets
import threading
import urllib.error
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.quality.replies import Meter, Replies


@dataclass(frozen=True)
class Line:
    """Where one arm sends its requests for one problem. The key says whose meter runs."""

    base_url: str
    api_key: str
    model: str
    local: str
    """Empty, "llama.cpp", or "small" for a small model on llama.cpp."""
    meter: Meter


class Relay(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, replies: Replies, model: str, local: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.model, self.local = replies, model, local
        self.meters: dict[str, Meter] = {}

    def line(self, reply_cap: int) -> Line:
        key = secrets.token_hex(12)
        self.meters[key] = Meter(reply_cap)
        return Line(f"http://127.0.0.1:{self.server_port}/v1", key, self.model, self.local, self.meters[key])


@contextmanager
def relaying(replies: Replies, model: str, local: str) -> Iterator[Relay]:
    with Relay(replies, model, local) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        meter = self.server.meters.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if meter is None:
            return self._send(401, _error("unknown key"))
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            reply = self.server.replies.fetch(request, meter)
        except urllib.error.HTTPError as error:
            # A refused request, or a tool call that was cut short, is the arm's to handle. The rest is not its fault.
            if b"parse tool call" not in (body := error.read()) and error.code not in (400, 422):
                meter.outage = str(error)
            return self._send(error.code, body)
        except (OSError, ValueError, KeyError) as error:
            meter.outage = repr(error)
            return self._send(424, _error(meter.outage))
        self._send(200, json.dumps(reply).encode())

    def _send(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Stay out of the progress bar's way."""


def _error(message: str) -> bytes:
    return json.dumps({"error": {"message": message}}).encode()
