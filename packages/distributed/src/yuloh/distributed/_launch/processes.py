"""Starting processes that cannot outlive their parent, and ending them with their children."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from typing import Final

from yuloh.distributed._launch import leftovers

_PR_SET_PDEATHSIG: Final = 1
_TO_FINISH: Final = 3.0  # seconds between the request to end and the kill


def die_with_parent() -> None:
    """Have the kernel kill this process when the thread that started it ends, where it can."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _signal(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, number)


def end(pids: Sequence[int], running: Callable[[], bool]) -> None:
    """End the process groups that `pids` lead, and remove their shared memory."""
    files = {file for pid in pids for file in leftovers.shared_files(pid)}
    _signal(pids, signal.SIGTERM)
    deadline = time.monotonic() + _TO_FINISH
    while running() and time.monotonic() < deadline:
        time.sleep(0.02)
    _signal(pids, signal.SIGKILL)
    leftovers.remove(files)


def ending(status: int) -> str:
    """Say how a process with this exit status ended."""
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"
