"""Fetch replies from an OpenAI-compatible server once, keep them on disk, and meter every arm as if it had paid."""

import hashlib
import json
import time
import urllib.request
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

Json = dict[str, Any]


@dataclass
class Meter:
    """What one arm spent on one problem. A reply from the cache counts in full."""

    reply_cap: int
    calls: int = 0
    tokens: int = 0
    uncached: int = 0
    """The tokens but for the prefixes that the server had cached when it first answered."""
    outage: str = ""
    asked: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Replies:
    """A server behind a cache, so that arms which send the same request get the same reply."""

    base_url: str
    api_key: str
    folder: Path
    pause_file: Path | None = None

    def fetch(self, request: Json, meter: Meter) -> Json:
        """The reply to a chat request. A request that names no temperature is greedy, whoever sends it."""
        request = {key: value for key, value in request.items() if key not in ("stream", "stream_options", "seed")}
        caps = [request.pop(name, None) or meter.reply_cap for name in ("max_tokens", "max_completion_tokens")]
        request |= {"max_tokens": min(*caps, meter.reply_cap), "temperature": float(request.get("temperature") or 0)}
        key = _digest(request)
        if request["temperature"]:
            # Asking again is a new draw, and the nth draw is the same for every arm.
            meter.asked[key] += 1
            key = _digest([key, meter.asked[key]])
            request["seed"] = int(key[:7], 16)
        reply = self._cached(key, request)
        meter.calls += 1
        meter.tokens += reply["usage"]["total_tokens"]
        cached = (reply["usage"].get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        meter.uncached += reply["usage"]["total_tokens"] - cached
        return reply

    def _cached(self, key: str, request: Json) -> Json:
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / f"{key}.json"
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                unfinished = file.with_suffix(".part")
                unfinished.write_text(json.dumps({"request": request, "reply": self._post(request)}))
                unfinished.replace(file)
        return dict(json.loads(file.read_text())["reply"])

    def _post(self, request: Json) -> Any:
        while self.pause_file and self.pause_file.exists():
            time.sleep(1)
        headers = {"Authorization": f"Bearer {self.api_key}", "Content-Type": "application/json"}
        url = f"{self.base_url.rstrip('/')}/chat/completions"
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(request).encode(), headers)) as response:
            return json.load(response)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
