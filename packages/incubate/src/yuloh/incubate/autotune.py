"""The switches of Paddle's automatic tuning. yuloh has no choices that they would change."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Final

__all__ = ["set_config"]

_OPTIONS: Final[dict[str, dict[str, type]]] = {
    "kernel": {"enable": bool, "tuning_range": list},
    "layout": {"enable": bool},
    "dataloader": {"enable": bool, "tuning_steps": int},
}


def set_config(
    config: Mapping[str, Mapping[str, object]] | str | os.PathLike[str] | None = None,
) -> None:
    """Check a configuration, or the JSON file of one. It is a hint that changes no result.

    Kernels and layouts are always chosen for the shapes and the device, and a `DataLoader` keeps
    the workers that it is given.
    """
    if isinstance(config, str | os.PathLike):
        try:
            config = json.loads(Path(config).read_bytes())
        except ValueError as error:
            raise ValueError(f"set_config: {config} is not JSON: {error}") from error
    if not isinstance(config, Mapping | None):
        raise TypeError(f"set_config: expected a dict, not {type(config).__name__}")
    for part, options in (config or {}).items():
        if part not in _OPTIONS or not isinstance(options, Mapping):
            raise ValueError(
                f"set_config: expected a dict for {' or '.join(_OPTIONS)}, not {part!r}"
            )
        for name, value in options.items():
            if not isinstance(value, _OPTIONS[part].get(name, ())):
                known = ", ".join(f"{k} ({kind.__name__})" for k, kind in _OPTIONS[part].items())
                raise ValueError(f"set_config: {part} takes {known}, not {name}={value!r}")
