"""The templates' environment. Every value that a template prints is cut short, masked and escaped."""

import functools
import re
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from reflectory.ledger.display.bounds import by_account, in_account, layout, spaced
from reflectory.ledger.redaction import redact, scrub
from reflectory.ledger.text import safe

HOME = "reflectory.ledger.display"
LINE = 300
_LOOKAHEAD = 4000  # A secret that straddles a cut must still be recognized.
_TONES = {
    **dict.fromkeys(("success", "succeeded", "done"), "good"),
    **dict.fromkeys(("partial_success", "deferred", "declined", "unsure", "in doubt"), "warn"),
    **dict.fromkeys(("failure", "failed", "marked wrong", "refused"), "bad"),
    **dict.fromkeys(("need_more_info", "in_progress", "running", "scheduled", "waiting"), "info"),
    **dict.fromkeys(("waits for approval", "paused", "on trial"), "info"),
}


def readable(value: object, limit: int = LINE) -> str:
    """Plain text of about `limit` characters. A long block keeps its end too, and says how much is missing."""
    whole = "" if value is None else str(value)
    if len(whole) <= limit + 2 * _LOOKAHEAD:
        head = tail = redact(whole)
        size = len(head)
    else:
        head, tail, size = redact(whole[: limit + _LOOKAHEAD]), redact(whole[-limit - _LOOKAHEAD :]), len(whole)
    if size > limit and limit <= LINE:
        head = head[: limit - 1].rstrip() + "…"
    elif size > limit:
        end = limit // 4
        head = f"{head[: limit - end]}\n[… {size - limit:,} characters not shown …]\n{tail[-end:]}"
    return safe(head)


def text(value: object, limit: int = LINE) -> Markup:
    return escape(readable(value, limit))


def with_names(sentence: object, limit: int = LINE) -> Markup:
    """A sentence in which backticks mark names. It is escaped first, so these tags are its only markup."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(text(sentence, limit))))


def figure(value: object, form: str = ",.0f") -> str:
    """A number in this format, or a dash. People edit ledgers, so any value may come."""
    return format(value, form) if isinstance(value, int | float) and abs(value) < 1e15 else "–"


def percent(share: float) -> str:
    """With the digits that it needs: 5%, or 0.25%."""
    return f"{100 * share:.3g}%"


def duration(seconds: object) -> str:
    if not isinstance(seconds, int | float) or not 0 <= seconds < 1e12:
        return "–"
    if seconds < 0.1:
        return "<0.1 s"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.1f} min"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@functools.cache
def asset(name: str) -> Markup:
    """One of this package's style sheets or scripts, without its comments and indents."""
    source = files(HOME).joinpath(name).read_text(encoding="utf-8")
    return Markup(re.sub(r"\s*\n\s*", " ", re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL)).strip())


def renderer(*packages: str, **filters: Callable[..., Any]) -> Callable[..., str]:
    """A function that renders a template of these packages, or of this one, by name."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package, "") for package in (*packages, HOME)]),
        autoescape=True,
        finalize=_printed,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["asset"] = asset
    environment.filters.update(filters, text=text, figure=figure, duration=duration, counted=counted)
    environment.filters.update(percent=percent, in_account=in_account, layout=layout, spaced=spaced)
    environment.filters.update(by_account=by_account, with_names=with_names)
    environment.filters["without_secrets"] = functools.partial(scrub, ours="")  # Some are known only by their key.
    environment.filters["tone"] = lambda state: _TONES.get(str(state), "plain")
    environment.filters["words"] = lambda name: str(name).replace("_", " ")

    def render(template: str, /, **values: Any) -> str:
        return environment.get_template(f"{template}.jinja").render(values)

    return render


def _printed(value: object) -> Markup:
    # The exact type, since a model's or a tool's own object may claim to be markup too.
    return value if type(value) is Markup else text(value)


render = renderer()
