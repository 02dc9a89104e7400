"""The sampling options that make a fresh try differ, for each kind of server."""

from typing import Any


def varied(model: Any, variation: int, *, openai: bool) -> dict[str, Any]:
    """Call options for fresh try number `variation` (from 1). A server that refuses them is asked again without."""
    if not openai:  # Other clients differ in how they take options, so only the prompt varies.
        return {}
    if is_llama_cpp(model):
        # With the usual top-k and top-p, a small model mostly repeats itself.
        return {"temperature": 1.2, "top_p": 1.0, "extra_body": {"top_k": 0, "min_p": 0.02}}
    return {"temperature": max(model.temperature or 0, 1.0)}


def is_llama_cpp(model: Any) -> bool:
    """Whether the model is marked as served by llama.cpp, as `"local"` is."""
    return bool((getattr(model, "metadata", None) or {}).get("reflectory_server") == "llama.cpp")


def is_small(model: Any) -> bool:
    """Whether the model is marked as one of about two billion weights or fewer, as `"local"` is."""
    return bool((getattr(model, "metadata", None) or {}).get("reflectory_small"))
