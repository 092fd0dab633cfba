"""The shared-memory files of MPI, which it leaves behind when a rank does not end in order."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path


def shared_files(pid: int) -> set[Path]:
    """Return the files of MPICH that a process has mapped."""
    try:
        mapped = Path(f"/proc/{pid}/maps").read_text(errors="replace")
    except OSError:
        return set()
    return set(map(Path, re.findall(r" (/dev/shm/mpich_\w+)$", mapped, re.MULTILINE)))


def remove(files: Iterable[Path]) -> None:
    """Remove those of the files that are still there."""
    for file in files:
        with contextlib.suppress(OSError):
            file.unlink()
