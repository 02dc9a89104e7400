"""A server on 127.0.0.1 that follows a script in the format of one provider.

A reply is text, a `Say`, a `Raw`, `DRIP`, `SILENCE`, or a function of the request's body that returns one of these.
"""

import contextlib
import dataclasses
import json
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from provider_wires import USUAL, Raw, Say

DRIP = object()  # A streamed reply that begins, and then grows by a word at a time for ever.
SILENCE = object()


class ProviderServer:
    """The script's last reply is repeated. `hung_up` is released whenever a client leaves a reply that never ends.

    A request that breaks the provider's rules takes no reply from the script, and its error is kept in `refusals`.
    """

    def __init__(self, wire):
        self.wire, self.closed = wire, threading.Event()
        self.play()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.mock = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closed.set()
        self._http.shutdown()
        self._http.server_close()

    def play(self, *replies):
        self.replies, self.requests, self.headers, self.hung_up = replies, [], [], threading.Semaphore(0)
        self.refusals = []
        return self

    def model(self, **options):
        """The provider's real client, with its own defaults."""
        return self.wire.model(self.url, **options)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock, wire = self.server.mock, self.server.mock.wire
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.requests.append(request)
        mock.headers.append(str(self.headers))
        if reply := wire.refusal(request):
            mock.refusals.append(reply.body)
        else:
            reply = mock.replies[min(len(mock.requests) - len(mock.refusals), len(mock.replies)) - 1]
        reply = reply(request) if callable(reply) else reply
        streamed = wire.streams(self.path, request)
        kind = wire.stream_type if streamed else "application/json"
        if reply is DRIP or reply is SILENCE:
            *_, word = wire.events(Say("more ", None))
            return self._stall(mock, kind, wire.frame(word) if reply is DRIP else b"")
        if isinstance(reply, Raw):
            return self._send(reply.status, "application/json", json.dumps(reply.body).encode(), reply.headers)
        say = Say(reply) if isinstance(reply, str) else reply
        if say.ending is USUAL:
            say = dataclasses.replace(say, ending=None if say.then else wire.good)
        say = wire.served(say, request)
        if not streamed:
            return self._send(200, kind, json.dumps(say.then or wire.whole(say)).encode(), wire.headers(say))
        return self._send(200, kind, b"".join(map(wire.frame, [*wire.events(say), *filter(None, [say.then])])), {})

    def _send(self, status, kind, data, headers):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def _stall(self, mock, kind, drip):
        hung_up = mock.hung_up
        with contextlib.suppress(ConnectionError):
            if drip:
                self._send(200, kind, b"", {"Content-Length": 10**9})
            while not mock.closed.is_set() and not select.select([self.connection], [], [], 0.01)[0]:
                self.wfile.write(drip)
        hung_up.release()

    def log_message(self, *args):
        pass
