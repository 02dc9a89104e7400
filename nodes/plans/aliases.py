"""The name under which a model knows a tool. MCP allows names such as `files.read`, which most providers refuse.

Only requests and replies carry such an alias. Steps, guards, approvals and the ledger keep the tool's own name.
"""

import re
from collections.abc import Collection

from reflectory.nodes.values import fingerprint

_LONGEST = 64
_TAKEN_EVERYWHERE = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{_LONGEST - 1}}}")


def alias_of(name: str, tools: Collection[str]) -> str:
    """The name itself if every provider takes it. Otherwise the nearest one that no other of the `tools` has."""
    if _TAKEN_EVERYWHERE.fullmatch(name):
        return name
    plain = _plain(name)
    if len(plain) <= _LONGEST and all(other == name or _plain(other) != plain for other in tools):
        return plain
    return f"{plain[: _LONGEST - 9]}_{fingerprint(name)[:8]}"


def tool_meant(called: str, tools: Collection[str]) -> str:
    """The tool that a model calls by this name. A name that is nobody's comes back as it is."""
    return called if called in tools else next((name for name in tools if alias_of(name, tools) == called), called)


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
