"""An OpenAI-compatible server on 127.0.0.1 that follows a script.

    with MockServer([error(429, "slow down", retry_after=0), "Hello"]) as server:
        Agent(server.chat_model(), ...).run(...)
        server.requests  # each request's JSON body

A reply is text, a dict or list (sent as JSON text), one of `completion`, `error` and `HANG`, or a function of the
request's body that returns one of these. A request with `stream` gets its reply as a stream.
"""

import contextlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()  # Accepts the request and never answers.
USAGE = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}


@dataclass
class Response:
    body: dict
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content, *, finish_reason="stop", usage=USAGE, **fields):
    """`fields` go in the message. With `finish_reason=None`, a stream just ends."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **fields},
        "finish_reason": finish_reason,
    }
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "mock", "choices": [choice]}
    return Response(body | ({"usage": usage} if usage else {}))


def error(status, message, *, retry_after=None, **fields):
    """`fields`, such as `code` and `type`, go in the error object."""
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Response({"error": {"message": message, **fields}}, status, headers)


class MockServer:
    """Past the end of `replies` it answers with `then`, by default an error that no client retries."""

    def __init__(self, replies=(), *, then=None):
        self.replies, self.requests = list(replies), []
        self._then = error(403, "The mock server's script has run out.") if then is None else then
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.mock = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closed.set()
        self._http.shutdown()
        self._http.server_close()

    def chat_model(self, **options):
        """The real `ChatOpenAI`, with its own defaults, pointed at this server."""
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="mock", base_url=self.url, api_key="mock-key", **options)

    @property
    def prompts(self):
        """Each request as one text."""
        return ["\n\n".join(str(message["content"]) for message in body["messages"]) for body in self.requests]

    def reply_to(self, body):
        with self._lock:
            self.requests.append(body)
            number = len(self.requests)
        reply = self.replies[number - 1] if number <= len(self.replies) else self._then
        reply = reply(body) if callable(reply) else reply
        if reply is HANG:
            self._closed.wait()
            return None
        if isinstance(reply, Response):
            return reply
        return completion(reply if isinstance(reply, str) else json.dumps(reply))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (reply := self.server.mock.reply_to(request)) is None:
            return
        streamed = request.get("stream") and reply.status == 200
        data = ("".join(_events(reply.body, request)) if streamed else json.dumps(reply.body)).encode()
        kind = "text/event-stream" if streamed else "application/json"
        with contextlib.suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {"Content-Type": kind, "Content-Length": len(data), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *args):
        pass


def _events(body, request):
    def event(choices, **more):
        chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
        return f"data: {json.dumps(chunk | {'choices': choices} | more)}\n\n"

    for choice in body["choices"]:
        message = choice["message"]
        yield event([{"index": 0, "delta": message | {"content": ""}}])
        for piece in re.findall(r"\S+\s*|\s+", message["content"] or ""):
            yield event([{"index": 0, "delta": {"content": piece}}])
        if choice["finish_reason"] is None:
            return
        yield event([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    if "usage" in body and (request.get("stream_options") or {}).get("include_usage"):
        yield event([], usage=body["usage"])
    yield "data: [DONE]\n\n"
