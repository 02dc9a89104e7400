"""What MkDocs needs beyond its settings. Each warning from here fails `make docs`.

The pages are written for GitHub, so the README is the home page, and links may lead to any file of the repository.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[#)])")
SHOWN = re.compile(r"^::: (\S+)", re.MULTILINE)
PUBLIC_WITHOUT_ALL = ("reflectory.ledger_tools.ledger_tools", "reflectory.models.resolve_model")
INTERNAL_WITH_ALL = ("reflectory.running.batching",)
# Members that pydantic, LangChain or our own drivers use. No user does.
PLUMBING = re.compile(r"model_config|state_schema|bind_tools|job|a?invoke|a?(before|after|wrap)_\w+")

log = get_plugin_logger("reflectory")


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


def on_env(env, config, files):
    """Every public name must be on a page, and must say what it is."""
    handler = config.plugins["mkdocstrings"].get_handler("python")

    def find(name):
        return handler.collect(name, handler.get_options({}))

    shown = [find(name) for page in files.documentation_pages() for name in SHOWN.findall(page.content_string)]
    shown += [each for module in shown if module.is_module and module.name != "reflectory" for each in exports(module)]
    homes = {each.canonical_path for each in shown}
    public = [each for module in modules(find("reflectory")) for each in exports(module)]
    for each in (*public, *map(find, PUBLIC_WITHOUT_ALL)):
        if each.canonical_path not in homes:
            log.warning(f"{each.path} is public, but no page in docs/api shows it.")
    for name in sorted({name for each in shown for name in undocumented(each)}):
        log.warning(f"{name} is public, but has no docstring.")


def modules(module):
    if module.path not in INTERNAL_WITH_ALL:
        yield module
    for member in module.members.values():
        if not member.is_alias and member.is_module:
            yield from modules(member)


def exports(module):
    return [module[name] for name in module.exports or ()]


def undocumented(thing):
    if not thing.docstring:
        yield thing.path
    for name in thing.all_members if thing.is_class else ():
        public = not (name.startswith("_") or PLUMBING.fullmatch(name))
        if public and not any(explains(kind, name) for kind in (thing, *thing.mro())):
            yield f"{thing.path}.{name}"


def explains(kind, name):
    """A field needs no docstring of its own if that of its class names it, in backticks or under `Attributes:`."""
    member, told = kind.members.get(name), kind.docstring.value if kind.docstring else ""
    if member is None or member.docstring:
        return member is not None
    return member.is_attribute and re.search(rf"`{name}`|^ +{name}:", told, re.MULTILINE | re.IGNORECASE)
