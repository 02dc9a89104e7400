"""Find a local model's GGUF file, downloading and converting it into the user's cache the first time."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from platformdirs import user_cache_path
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from reflectory.ledger.errors import ReflectoryError, UsageError
from reflectory.local.convert import convert, converted_size, require_convertible
from reflectory.local.errors import LocalModelError
from reflectory.local.space import Need, require_space

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>.+\.gguf))?", re.ASCII)
_SHARD = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
_PREFERRED = ("q4_k_m", "q4_0", "q5_k_m", "q8_0")
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def prepare(source: str) -> Path:
    """The GGUF file for a file, a folder of weights, "OWNER/NAME" or "OWNER/NAME/FILE.gguf".

    Once a source is prepared, this needs no network.
    """
    path = Path(os.path.expanduser(source))
    if os.path.isfile(path):
        return _checked(path.absolute())
    if os.path.isdir(path):
        return _from_folder(path.resolve())
    if named := _HUB_NAME.fullmatch(source):
        return _from_hub(source, named["repository"], named["file"])
    raise UsageError(
        f"The local model {source[:200]!r} is not a file, a folder or a hub repository. "
        'Write "local:PATH.gguf" or "local:OWNER/NAME".'
    )


def _from_folder(folder: Path) -> Path:
    if chosen := _choose([file.name for file in folder.glob("*.gguf")]):
        return _checked(folder / chosen)
    require_convertible(folder, str(folder))
    files = [file for file in sorted(folder.iterdir()) if file.suffix == ".safetensors" or file.name in _DESCRIPTIONS]
    version = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    with _cache_entry(folder.name, repr(version)) as entry:
        return _converted(folder, entry / f"{folder.name}.gguf")


def _from_hub(source: str, repository: str, file: str | None) -> Path:
    name = repository.partition("/")[2]
    with _cache_entry(name, source) as entry:
        # The note is written last, so an interrupted run leaves none, and the next one carries on.
        note = entry / "prepared.txt"
        if note.is_file() and (ready := entry / note.read_text(encoding="utf-8")).is_file():
            return _checked(ready)
        ready = _download(repository, file, entry)
        if ready.is_dir():
            ready = _converted(ready, entry / f"{name}.gguf")
        note.write_text(str(ready), encoding="utf-8")
        return _checked(ready)


def _download(repository: str, file: str | None, entry: Path) -> Path:
    """A GGUF file of the repository if it has one, otherwise a folder with its safetensors weights."""
    try:
        files = hub.list_repo_files(repository)
        if file and file not in files:
            raise LocalModelError(f"{repository} has no file {file}. Leave the file out to have one chosen.")
        if chosen := file or _choose(files):
            return _fetch(repository, _shards(chosen, files))
        weights = [name for name in files if re.fullmatch(r"model[^/]*\.safetensors", name)]
        if not weights or "config.json" not in files:
            raise LocalModelError(f"{repository} has no GGUF or safetensors model. Name a repository that has one.")
        folder = _fetch(repository, [name for name in _DESCRIPTIONS if name in files]).parent
        require_convertible(folder, repository)
        return _fetch(repository, weights, _for_conversion(folder, entry)).parent
    except ReflectoryError:
        raise
    except GatedRepoError as error:
        raise LocalModelError(f"{repository} is gated. Accept its terms on the hub and set HF_TOKEN.") from error
    except RepositoryNotFoundError as error:
        raise LocalModelError(
            f"{repository} is neither a path here nor a repository on the hub. "
            "Check the spelling, or set HF_TOKEN if it is private."
        ) from error
    except Exception as error:  # The hub's client lets its HTTP library's errors through, and that library changes.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise LocalModelError(
            f"Downloading {repository} failed ({cause}). Check the name, the network and the disk, and run again: "
            "finished files are kept."
        ) from error


def _fetch(repository: str, files: list[str], *later: Need) -> Path:
    """Download the files into the hub's cache, if they and what is needed `later` fit. Give the path of the first."""
    planned = [hub.hf_hub_download(repository, file, dry_run=True) for file in files]
    size = sum(file.file_size or 0 for file in planned if file.will_download)
    variable = "HF_HUB_CACHE" if "HF_HUB_CACHE" in os.environ else "HF_HOME"
    require_space(repository, Need("the download", size, Path(constants.HF_HUB_CACHE), variable), *later)
    paths = [Path(hub.hf_hub_download(repository, file)) for file in files]
    return paths[0]


def _for_conversion(folder: Path, entry: Path) -> Need:
    return Need("the converted file", converted_size(folder), entry.parent, "REFLECTORY_CACHE")


def _choose(files: list[str]) -> str | None:
    def rank(file: str) -> tuple[int, str]:
        return next((place for place, kind in enumerate(_PREFERRED) if kind in file.lower()), len(_PREFERRED)), file

    models = [file for file in files if file.endswith(".gguf") and "mmproj" not in file.lower()]
    return min(models, key=rank, default=None)


def _shards(chosen: str, files: list[str]) -> list[str]:
    return sorted(file for file in files if _SHARD.sub(r"\1", file) == _SHARD.sub(r"\1", chosen))


def _converted(folder: Path, target: Path) -> Path:
    if target.is_file():
        return target
    unfinished = target.with_suffix(".unfinished")
    try:
        require_space(target.stem, _for_conversion(folder, target.parent))
        with Progress(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
            task = bar.add_task(f"Preparing {escape(target.stem)}", total=None)
            convert(folder, unfinished, progress=lambda done, total: bar.update(task, completed=done, total=total))
        return unfinished.replace(target)
    except (ValueError, LookupError, TypeError, ZeroDivisionError) as error:
        raise LocalModelError(
            f"The weights in {folder} cannot be converted ({error}). Download them again, or name a GGUF file."
        ) from error
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def _cache_entry(name: str, identity: str) -> Iterator[Path]:
    """A folder in the cache, locked so that processes which start together prepare a model once."""
    cache = Path(os.path.expanduser(os.environ.get("REFLECTORY_CACHE") or user_cache_path("reflectory"))).absolute()
    entry = cache / "models" / f"{name[:80]}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]}"
    try:
        entry.mkdir(parents=True, exist_ok=True)
        with FileLock(entry / "lock"):
            yield entry
    except OSError as error:
        raise LocalModelError(
            f"The model cannot be prepared in {entry} ({error}). Make room, or set REFLECTORY_CACHE to another folder."
        ) from error


def _checked(file: Path) -> Path:
    try:
        with file.open("rb") as stream:
            if stream.read(4) == b"GGUF":
                return file
    except OSError as error:
        raise LocalModelError(f"{file} cannot be read ({error.strerror}). Check its permissions.") from error
    raise LocalModelError(f"{file} is not a GGUF file. Name a *.gguf file, or delete it and download it again.")
