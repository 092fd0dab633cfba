"""The log of `fleet`."""

from __future__ import annotations

import logging
from typing import Final

__all__ = ["logger", "set_log_level"]

logger: Final[logging.Logger] = logging.getLogger("yuloh.distributed.fleet")
logger.addHandler(logging.StreamHandler())
logger.propagate = False


def set_log_level(level: int | str) -> None:
    """Show messages from this level on, such as "INFO"."""
    logger.setLevel(level.upper() if isinstance(level, str) else level)
