"""What MkDocs needs beyond its settings.

The pages are written for GitHub, so the README is the home page, and links may lead to any file of the repository.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[#)])")


def in_site(path):
    """Where a file of the repository is in the site. A browser shows `.txt`, and would download source code."""
    if path == "README.md":
        return "index.md"
    if path.startswith("docs/") and not path.endswith(".py"):
        return path.removeprefix("docs/")
    return f"repository/{path}" + ("" if path.endswith(".ipynb") else ".txt")


def target(page, link):
    source = Path(page.abs_src_path).relative_to(ROOT)
    return posixpath.normpath(posixpath.join(source.parent.as_posix(), link))


def on_files(files, config):
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    linked = {target(page, link) for page in files.documentation_pages() for link in LINK.findall(page.content_string)}
    for path in sorted(linked):
        if in_site(path).startswith("repository/") and (ROOT / path).is_file():
            files.append(File.generated(config, in_site(path), abs_src_path=str(ROOT / path)))


def on_page_markdown(markdown, page, **_):
    folder = posixpath.dirname(page.file.src_uri) or "."
    return LINK.sub(lambda link: posixpath.relpath(in_site(target(page.file, link[0])), folder), markdown)
