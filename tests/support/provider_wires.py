"""How each provider writes a reply, a stream and an error, and how its real client is pointed at a mock."""

import base64
import json
import re
import struct
import zlib
from dataclasses import dataclass, field

USUAL = object()


@dataclass
class Say:
    """With `ending=None` a stream just ends. With `then`, it ends in that error. `more` goes in the body.

    A reasoning model also `thinks` for so many tokens, and may make a `call`: a tool's name and its arguments.
    """

    text: str
    ending: object = USUAL
    read: int = 20
    then: dict | None = None
    more: dict = field(default_factory=dict)
    thinks: int = 0
    call: tuple[str, dict] | None = None
    id: str = ""
    signature: str = ""

    @property
    def pieces(self):
        return re.findall(r"\S+\s*", self.text)


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


class Wire:
    stream_type = "text/event-stream"

    def streams(self, path, request):
        return request.get("stream")

    def headers(self, say):
        return {}

    def refusal(self, request):
        """The error for a request that breaks one of the provider's rules, if it does."""

    def served(self, say, request):
        """The script's reply, as it comes out for this request."""
        return say

    def frame(self, event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    def turns(self, request):
        """The request's messages, as (role, text)."""
        return [(turn["role"], _text(turn["content"])) for turn in request["messages"]]


class OpenAI(Wire):
    spec, good, cut, blocked = "openai:mock", "stop", "length", "content_filter"

    def model(self, url, **options):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(**{"model": "mock", "base_url": url, "api_key": "mock-key", **options})

    def whole(self, say):
        choice = {"index": 0, "message": {"role": "assistant", "content": say.text}, "finish_reason": say.ending}
        return self._body(say, [choice], object="chat.completion", usage=self._usage(say))

    def events(self, say):
        for piece in say.pieces:
            yield self._body(say, [{"index": 0, "delta": {"role": "assistant", "content": piece}}])
        if say.ending:
            yield self._body(say, [{"index": 0, "delta": {}, "finish_reason": say.ending}])
            yield self._body(say, [], usage=self._usage(say))

    def error(self, status, message, **fields):
        return Raw(status, {"error": {"message": message, "type": "invalid_request_error", "code": None, **fields}})

    def options(self, request):
        """The request's schema, temperature and length cap."""
        schema = _at(request, "response_format", "json_schema", "schema")
        return schema, request.get("temperature"), request.get("max_completion_tokens")

    def _body(self, say, choices, **more):
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
        told = {name: value for name, value in say.more.items() if name != "usage" or "usage" in more}
        return head | {"choices": choices} | more | told

    def _usage(self, say):
        return {"prompt_tokens": say.read, "completion_tokens": 5, "total_tokens": say.read + 5}


class Responses(OpenAI):
    spec, good, cut, blocked = None, "completed", "incomplete:max_output_tokens", "incomplete:content_filter"

    def model(self, url, **options):
        return super().model(url, use_responses_api=True, **options)

    def whole(self, say):
        status, _, reason = say.ending.partition(":")
        part = {"type": "output_text", "text": say.text, "annotations": []}
        usage = {"input_tokens": say.read, "output_tokens": 5, "total_tokens": say.read + 5}
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": "mock",
            "status": status,
            "tools": [],
            "output": [{"type": "message", "id": "msg_1", "role": "assistant", "status": status, "content": [part]}],
            "incomplete_details": {"reason": reason} if reason else None,
            "usage": usage,
            **say.more,
        }

    def events(self, say):
        yield {"type": "response.created", "response": self.whole(Say("", "in_progress")) | {"output": []}}
        place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
        for piece in say.pieces:
            yield {"type": "response.output_text.delta", "delta": piece, **place}
        if say.ending:
            yield {"type": f"response.{say.ending.partition(':')[0]}", "response": self.whole(say)}

    def options(self, request):
        return _at(request, "text", "format", "schema"), request.get("temperature"), request.get("max_output_tokens")

    def turns(self, request):
        return super().turns({"messages": request["input"]})


class Anthropic(Wire):
    spec, good, cut, blocked = "anthropic:mock", "end_turn", "max_tokens", "refusal"

    def model(self, url, **options):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(**{"model": "mock", "base_url": url, "api_key": "mock-key", **options})

    def whole(self, say):
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock", "stop_sequence": None}
        usage = {"input_tokens": say.read, "output_tokens": 5}
        return head | {"content": [{"type": "text", "text": say.text}], "stop_reason": say.ending, "usage": usage}

    def events(self, say):
        yield {"type": "message_start", "message": self.whole(say) | {"content": [], "stop_reason": None}}
        yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
        for piece in say.pieces:
            yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
        if say.ending:
            yield {"type": "content_block_stop", "index": 0}
            delta = {"stop_reason": say.ending, "stop_sequence": None}
            yield {"type": "message_delta", "delta": delta, "usage": self.whole(say)["usage"]}
            yield {"type": "message_stop"}

    def error(self, status, message):
        kinds = {401: "authentication", 403: "permission", 404: "not_found", 429: "rate_limit", 500: "api"}
        kind = (kinds | {529: "overloaded"}).get(status, "invalid_request")
        return Raw(status, {"type": "error", "error": {"type": f"{kind}_error", "message": message}})

    def options(self, request):
        return _at(request, "output_config", "format", "schema"), request.get("temperature"), request["max_tokens"]


class Gemini(Wire):
    spec, good, cut, blocked = "google_genai:mock", "STOP", "MAX_TOKENS", "SAFETY"

    def model(self, url, **options):
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(**{"model": "mock", "base_url": url, "api_key": "mock-key", **options})

    def streams(self, path, request):
        return ":streamGenerateContent" in path

    def whole(self, say):
        candidate = {"content": {"role": "model", "parts": [{"text": say.text}]}, "index": 0}
        usage = {"promptTokenCount": say.read, "candidatesTokenCount": 5, "totalTokenCount": say.read + 5}
        ending = {"finishReason": say.ending} if say.ending else {}
        return {"candidates": [candidate | ending], "usageMetadata": usage, "modelVersion": "mock", **say.more}

    def events(self, say):
        yield from (self.whole(Say(piece, None, say.read)) for piece in say.pieces)
        if say.ending:
            yield self.whole(Say("", say.ending, say.read, more=say.more))

    def error(self, status, message, **fields):
        names = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
        return Raw(status, {"error": {"code": status, "message": message, "status": names.get(status), **fields}})

    def options(self, request):
        config = request.get("generationConfig", {})
        return config.get("responseJsonSchema"), config.get("temperature"), config.get("maxOutputTokens")

    def turns(self, request):
        roles = {"model": "assistant", "user": "user"}
        return [(roles[turn["role"]], _text(turn["parts"])) for turn in request["contents"]]


class Bedrock(Wire):
    name = "anthropic.claude-sonnet-4-5-20250929-v1:0"
    spec, good, cut, blocked = f"bedrock_converse:{name}", "end_turn", "max_tokens", "guardrail_intervened"
    stream_type = "application/vnd.amazon.eventstream"

    def model(self, url, **options):
        from langchain_aws import ChatBedrockConverse

        return ChatBedrockConverse(model=self.name, base_url=url, **options)

    def streams(self, path, request):
        return path.endswith("-stream")

    def whole(self, say):
        message = {"role": "assistant", "content": [{"text": say.text}]}
        return {"output": {"message": message}, "stopReason": say.ending, **self._figures(say)}

    def events(self, say):
        yield {"messageStart": {"role": "assistant"}}
        for piece in say.pieces:
            yield {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": piece}}}
        if say.ending:
            yield {"contentBlockStop": {"contentBlockIndex": 0}}
            yield {"messageStop": {"stopReason": say.ending}}
            yield {"metadata": self._figures(say)}

    def frame(self, event):
        """AWS's binary framing: two lengths and their checksum, the headers, the payload, and a checksum of it all."""
        ((name, payload),) = event.items()
        kind = "exception" if name.endswith("Exception") else "event"
        fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
        head = b"".join(
            bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for key, value in fields.items()
        )
        body = json.dumps(payload).encode()
        data = struct.pack(">II", 16 + len(head) + len(body), len(head))
        data += struct.pack(">I", zlib.crc32(data)) + head + body
        return data + struct.pack(">I", zlib.crc32(data))

    def error(self, status, message):
        names = {400: "Validation", 403: "AccessDenied", 404: "ResourceNotFound", 429: "Throttling"}
        kind = names.get(status, "InternalServer")
        return Raw(status, {"message": message}, {"x-amzn-ErrorType": f"{kind}Exception"})

    def options(self, request):
        schema = _at(request, "outputConfig", "textFormat", "structure", "jsonSchema", "schema")
        config = request.get("inferenceConfig", {})
        return schema and json.loads(schema), config.get("temperature"), config.get("maxTokens")

    def _figures(self, say):
        usage = {"inputTokens": say.read, "outputTokens": 5, "totalTokens": say.read + 5}
        return {"usage": usage, "metrics": {"latencyMs": 1}}


class BedrockInvoke(Bedrock):
    """InvokeModel, which carries the model's own format: here Anthropic's."""

    spec = f"bedrock:{Bedrock.name}"
    whole = Anthropic.whole

    def model(self, url, **options):
        from langchain_aws import ChatBedrock

        return ChatBedrock(model=self.name, endpoint_url=url, **options)

    def headers(self, say):
        return {"x-amzn-bedrock-input-token-count": say.read, "x-amzn-bedrock-output-token-count": 5}

    def events(self, say):
        for event in Anthropic().events(say):
            yield {"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}}


class Ollama(Wire):
    spec, good, cut, blocked = "ollama:llama3:8b", "stop", "length", None
    stream_type = "application/x-ndjson"

    def model(self, url, **options):
        from langchain_ollama import ChatOllama

        return ChatOllama(model="llama3:8b", base_url=url, **options)

    def events(self, say):
        head = {"model": "llama3:8b", "created_at": "2026-01-01T00:00:00Z"}
        for piece in say.pieces:
            yield head | {"message": {"role": "assistant", "content": piece}, "done": False} | say.more
        if say.ending:
            end = {"done": True, "done_reason": say.ending, "prompt_eval_count": say.read, "eval_count": 5}
            yield head | {"message": {"role": "assistant", "content": ""}} | end

    def frame(self, event):
        return json.dumps(event).encode() + b"\n"

    def error(self, status, message):
        return Raw(status, {"error": message})

    def options(self, request):
        return request.get("format"), _at(request, "options", "temperature"), _at(request, "options", "num_predict")


WIRES = {kind.__name__.lower(): kind() for kind in (OpenAI, Responses, Anthropic, Gemini, Bedrock, Ollama)}


def _at(body, *path):
    for key in path:
        body = (body or {}).get(key)
    return body


def _text(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
