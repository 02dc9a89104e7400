"""Refuse a download or a conversion that the disk cannot hold, before it begins."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from reflectory.local.errors import LocalModelError


@dataclass(frozen=True)
class Need:
    """Bytes to be written under a folder, and the environment variable that moves that folder."""

    purpose: str
    size: int
    folder: Path
    variable: str


def require_space(model: str, *needs: Need) -> None:
    """Raise unless each disk has room for all the needs that fall on it."""
    disks: dict[int, list[Need]] = {}
    for need in needs:
        if need.size:
            disks.setdefault(_existing(need.folder).stat().st_dev, []).append(need)
    for shared in disks.values():
        total, disk = sum(need.size for need in shared), shutil.disk_usage(_existing(shared[0].folder))
        if disk.total and total > disk.free:  # Some network file systems report no size at all.
            parts = " and ".join(f"{_shown(need.size)} for {need.purpose} in {need.folder}" for need in shared)
            raise LocalModelError(
                f"{model} needs {parts}, but that disk has {_shown(disk.free)} free. "
                f"Free {_shown(total - disk.free)}, set {' and '.join(need.variable for need in shared)} to a folder "
                "on another disk, or use a smaller model."
            )


def _existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def _shown(size: int) -> str:
    """Rounded up, so that freeing the amount shown is enough."""
    return f"{-(-size // 10**8) / 10:.1f} GB" if size >= 10**9 else f"{-(-size // 10**6)} MB"
