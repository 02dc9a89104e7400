"""Reading HTML in tests: parsed, and in a real browser."""

import os
import shutil
import subprocess
import tempfile
from html.parser import HTMLParser

import pytest

MARKUP = "</pre></style></script><img src=x onerror=alert(1)>\" onclick='a' {{ 7*7 }} &amp; $5 or $6"
_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
)
_ACTIVE = {"script", "img", "iframe", "link", "a", "object", "embed", "form", "image", "use"}


class Page(HTMLParser):
    """`text` is what a reader can get to see, with single spaces. `elements` are (tag, attributes)."""

    def __init__(self, shown):
        super().__init__()
        self.html = shown if isinstance(shown, str) else shown._repr_html_()
        self.elements, self._pieces, self._tag = [], [], None
        self.feed(self.html)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._tag = tag
        self._pieces.append(" " * (tag in ("td", "th", "p", "pre", "br", "text", "summary")))

    def handle_endtag(self, tag):
        self._tag = None

    def handle_data(self, data):
        if self._tag not in ("style", "script"):
            self._pieces.append(data)

    def of_class(self, name):
        return [attributes for _, attributes in self.elements if name in attributes.get("class", "").split()]

    @property
    def active(self):
        """Whatever could run or be fetched."""
        tags = [tag for tag, _ in self.elements if tag in _ACTIVE]
        names = [name for _, named in self.elements for name in named if name.startswith(("on", "src", "href"))]
        return tags + names + [rule for rule in ("url(", "@import") if rule in self.html]


def in_chromium(path):
    """The page after its scripts have run."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("no Chromium: install it to test the report in a browser")
    flags = [*_FLAGS, *["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [browser, *flags, f"--user-data-dir={profile}", "--dump-dom", path.as_uri()]
        return Page(subprocess.run(command, capture_output=True, check=True, timeout=180, encoding="utf-8").stdout)
