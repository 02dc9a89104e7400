"""Each provider's reasoning model: how it writes its thoughts and tool calls, and the rules that its server enforces.

A server bills `Say.read` tokens of input, and `Say.thinks` of reasoning beside 5 of text. It signs each thought, and
refuses a request as the real one does, by that provider's documentation.
"""

import base64
import dataclasses
import hashlib
import json

from provider_wires import Anthropic, Bedrock, Gemini, Ollama, OpenAI, Responses

REDACTED = base64.b64encode(b"\xfb\xff\x00sealed").decode()
_OTHER_CONVERSATION = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def signed(*parts):
    return base64.b64encode(hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()).decode()


class Reasoning:
    """`thought` is in every thought of this provider, so a test can tell where those were sent."""

    most = 64_000

    @property
    def thought(self):
        return f"a thought of {type(self).__name__}"

    def cap(self, request):
        return self.options(request)[2]

    def served(self, say, request):
        """The reply ends at the request's cap, which counts reasoning too."""
        say = dataclasses.replace(say, signature=self.signature(request), id=f"call_{abs(hash(str(request)))}")
        if say.thinks + 5 <= (cap := self.cap(request) or self.most):
            return say
        return dataclasses.replace(say, text="", call=None, thinks=cap - 5, ending=self.cut)

    def signature(self, request):
        return signed(self.thought)

    def refusal(self, request):
        if (cap := self.cap(request) or 0) > self.most:
            return self.error(400, f"max_tokens is too large: {cap}. This model supports at most {self.most} tokens.")
        return (problem := self.problem(request)) and self.error(400, problem)

    def problem(self, request):
        return None


class ReasoningOpenAI(Reasoning, OpenAI):
    """The chat API hides the thoughts, and takes only text from the assistant."""

    name, most = "gpt-5", 128_000

    def model(self, url, **options):
        return super().model(url, **{"model": self.name, **options})

    def problem(self, request):
        if request.get("logprobs"):
            return "Unsupported parameter: 'logprobs' is not supported with this model."
        parts = [part for turn in request["messages"] if isinstance(turn["content"], list) for part in turn["content"]]
        return next((f"Invalid value: {part['type']!r}." for part in parts if part["type"] != "text"), None)

    def whole(self, say):
        body = super().whole(say)
        body["choices"][0]["message"] |= self.beside_the_text(say)
        return body

    def events(self, say):
        yield self._body(say, [{"index": 0, "delta": {"role": "assistant", **self.beside_the_text(say)}}])
        yield from super().events(say)

    def beside_the_text(self, say):
        if not say.call:
            return {}
        function = {"name": say.call[0], "arguments": json.dumps(say.call[1])}
        return {"tool_calls": [{"index": 0, "id": say.id, "type": "function", "function": function}]}

    def _usage(self, say):
        usage = {"prompt_tokens": say.read, "completion_tokens": say.thinks + 5}
        details = {"completion_tokens_details": {"reasoning_tokens": say.thinks}}
        return usage | details | {"total_tokens": sum(usage.values())}


class ReasoningDeepSeek(ReasoningOpenAI):
    """It knows a cap only by its old name, and wants `reasoning_content` on the assistant's turns beside tools."""

    name, most = "deepseek-v4-pro", 393_216

    def model(self, url, **options):
        from langchain_deepseek import ChatDeepSeek

        return ChatDeepSeek(model=self.name, api_base=url, api_key="mock-key", **options)

    def cap(self, request):
        return request.get("max_tokens")

    def problem(self, request):
        said = [turn for turn in request["messages"] if turn["role"] == "assistant"]
        if request.get("tools") and not all("reasoning_content" in turn for turn in said):
            return "The `reasoning_content` in the thinking mode must be passed back to the API."
        return super().problem(request)

    def beside_the_text(self, say):
        return super().beside_the_text(say) | {"reasoning_content": self.thought}


class ReasoningResponses(Reasoning, Responses):
    name, most = "gpt-5", 128_000

    def model(self, url, **options):
        return super().model(url, **{"model": self.name, **options})

    def problem(self, request):
        thoughts = [item for item in request["input"] if item.get("type") == "reasoning"]
        if any(item.get("encrypted_content") != self.signature(request) for item in thoughts):
            return "The encrypted content could not be verified."
        return None

    def whole(self, say):
        body, summary = super().whole(say), [{"type": "summary_text", "text": self.thought}]
        if say.call:
            call = {"call_id": say.id, "name": say.call[0], "arguments": json.dumps(say.call[1])}
            body["output"] = [{"type": "function_call", "id": f"fc_{say.id}", "status": "completed", **call}]
        thought = {"type": "reasoning", "id": f"rs_{say.id}", "summary": summary, "encrypted_content": say.signature}
        usage = {"input_tokens": say.read, "output_tokens": say.thinks + 5}
        return body | {"output": [thought, *body["output"]], "usage": usage | {"total_tokens": sum(usage.values())}}

    def events(self, say):
        opening, *rest = super().events(say)
        thought, said = self.whole(say)["output"]
        yield opening
        begun = thought | {"summary": [], "encrypted_content": None}
        yield {"type": "response.output_item.added", "output_index": 0, "item": begun}
        place = {"item_id": thought["id"], "output_index": 0, "summary_index": 0}
        yield {"type": "response.reasoning_summary_text.delta", "delta": self.thought, **place}
        yield {"type": "response.output_item.done", "output_index": 0, "item": thought}
        if say.call:
            yield {"type": "response.output_item.added", "output_index": 1, "item": said | {"arguments": ""}}
            place = {"item_id": said["id"], "output_index": 1}
            yield {"type": "response.function_call_arguments.delta", "delta": said["arguments"], **place}
        yield from (event | ({"output_index": 1} if "output_index" in event else {}) for event in rest)


class ReasoningAnthropic(Reasoning, Anthropic):
    """A thought is bound to the system prompt, the tools and the messages before it."""

    name = "claude-sonnet-4-5"

    def model(self, url, **options):
        return super().model(url, **{"model": self.name, "max_tokens": self.most, **options})

    def signature(self, request, before=None):
        return signed(request.get("system"), request.get("tools"), request["messages"][:before])

    def problem(self, request):
        if request["max_tokens"] <= request.get("thinking", {}).get("budget_tokens", 0):
            return "`max_tokens` must be greater than `thinking.budget_tokens`."
        for at, turn in enumerate(request["messages"]):
            for block in turn["content"] if isinstance(turn["content"], list) else ():
                if block["type"] not in ("text", "thinking", "tool_use", "tool_result"):
                    return f"messages.{at}.content: Input tag {block['type']!r} does not match any of the expected tags"
                if block["type"] == "thinking" and block.get("signature") != self.signature(request, at):
                    return f"messages.{at}.content.0: {_OTHER_CONVERSATION}"
        return None

    def whole(self, say):
        body, thought = super().whole(say), {"type": "thinking", "thinking": self.thought, "signature": say.signature}
        if say.call:
            body["content"] = [{"type": "tool_use", "id": say.id, "name": say.call[0], "input": say.call[1]}]
        usage = {"input_tokens": say.read, "output_tokens": say.thinks + 5}
        return body | {"content": [thought, *body["content"]], "usage": usage} | say.more

    def events(self, say):
        body = self.whole(say)
        thought, said = body["content"]
        yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
        thinking = [{"type": "thinking_delta", "thinking": self.thought}]
        thinking += [{"type": "signature_delta", "signature": say.signature}]
        blocks = [(thought | {"thinking": "", "signature": ""}, thinking)]
        if say.call:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(said["input"])}
            blocks.append((said | {"input": {}}, [delta]))
        else:
            blocks.append((said | {"text": ""}, [{"type": "text_delta", "text": say.text}]))
        for index, (begun, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": begun}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": say.ending}, "usage": body["usage"]}
        yield {"type": "message_stop"}


class ReasoningBedrock(Reasoning, Bedrock):
    """Claude's rules, and a redacted thought beside each signed one."""

    def signature(self, request, before=None):
        return signed(request.get("system"), request.get("toolConfig"), request["messages"][:before])

    def problem(self, request):
        budget = request.get("additionalModelRequestFields", {}).get("thinking", {}).get("budget_tokens", 0)
        if (self.cap(request) or self.most) <= budget:
            return (
                "The model returned the following errors: `max_tokens` must be greater than `thinking.budget_tokens`."
            )
        for at, turn in enumerate(request["messages"]):
            thoughts = [block["reasoningContent"] for block in turn["content"] if "reasoningContent" in block]
            if thoughts and thoughts != self._thoughts(self.signature(request, at)):
                return f"The model returned the following errors: messages.{at}.content.0: {_OTHER_CONVERSATION}"
        return None

    def whole(self, say):
        body = super().whole(say)
        call = say.call and [{"toolUse": {"toolUseId": say.id, "name": say.call[0], "input": say.call[1]}}]
        thoughts = [{"reasoningContent": each} for each in self._thoughts(say.signature)]
        body["output"]["message"]["content"] = [*thoughts, *(call or [{"text": say.text}])]
        return body | say.more

    def events(self, say):
        yield {"messageStart": {"role": "assistant"}}
        thoughts = [(0, {"text": self.thought}), (0, {"signature": say.signature}), (1, {"redactedContent": REDACTED})]
        for index, delta in thoughts:
            yield {"contentBlockDelta": {"contentBlockIndex": index, "delta": {"reasoningContent": delta}}}
        if say.call:
            start = {"toolUse": {"toolUseId": say.id, "name": say.call[0]}}
            yield {"contentBlockStart": {"contentBlockIndex": 2, "start": start}}
        delta = {"toolUse": {"input": json.dumps(say.call[1])}} if say.call else {"text": say.text}
        yield {"contentBlockDelta": {"contentBlockIndex": 2, "delta": delta}}
        yield {"messageStop": {"stopReason": say.ending}}
        yield {"metadata": self._figures(say)}

    def _thoughts(self, signature):
        return [{"reasoningText": {"text": self.thought, "signature": signature}}, {"redactedContent": REDACTED}]

    def _figures(self, say):
        usage = {"inputTokens": say.read, "outputTokens": say.thinks + 5}
        return {"usage": usage | {"totalTokens": sum(usage.values())}, "metrics": {"latencyMs": 1}}


class ReasoningGemini(Reasoning, Gemini):
    """A call of the current turn must carry its signature, or the documented stand-in for another model's call."""

    name, most = "gemini-3.1-pro-preview", 65_536

    def model(self, url, **options):
        return super().model(url, **{"model": self.name, **options})

    def problem(self, request):
        parts = [part for turn in request["contents"] for part in turn["parts"]]
        asked = max(at for at, turn in enumerate(request["contents"]) if self._is_the_users(turn))
        current = [part for turn in request["contents"][asked:] for part in turn["parts"]]
        if any("functionCall" in part and "thoughtSignature" not in part for part in current):
            return "Function call is missing a thought_signature in functionCall parts."
        known = (None, "skip_thought_signature_validator", self.signature(request).translate({43: "-", 47: "_"}))
        return None if all(part.get("thoughtSignature") in known for part in parts) else "Corrupted thought signature."

    def whole(self, say):
        body = super().whole(say)
        said = {"functionCall": {"name": say.call[0], "args": say.call[1]}} if say.call else {"text": say.text}
        parts = [{"text": self.thought, "thought": True}, said | {"thoughtSignature": say.signature}]
        body["candidates"][0]["content"]["parts"] = parts
        body["usageMetadata"] |= {"thoughtsTokenCount": say.thinks, "totalTokenCount": say.read + say.thinks + 5}
        return body

    def events(self, say):
        yield self.whole(say)

    def _is_the_users(self, turn):
        return turn["role"] == "user" and any("text" in part for part in turn["parts"])


class ReasoningOllama(Reasoning, Ollama):
    name = "llama3:8b"

    def events(self, say):
        *pieces, last = super().events(say)
        calls = [{"function": {"name": say.call[0], "arguments": say.call[1]}}] if say.call else []
        said = {"role": "assistant", "content": "", "thinking": self.thought, "tool_calls": calls}
        yield from [{"model": self.name, "message": said, "done": False}, *pieces]
        yield last | {"eval_count": say.thinks + 5}

    def model(self, url, **options):
        return super().model(url, **{"reasoning": True, **options})


REASONING = {kind.__name__.removeprefix("Reasoning").lower(): kind() for kind in Reasoning.__subclasses__()}
REASONING["deepseek"] = ReasoningDeepSeek()
