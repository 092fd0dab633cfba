"""A graph as the `.json` and `.pdiparams` files of a model."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Final, NamedTuple

from yuloh._array.protocol import HostArray
from yuloh._formats.export.common import complex_parts
from yuloh._formats.export.lowering import lower
from yuloh._formats.export.pir import linalg, networks, tensors
from yuloh._formats.export.pir.building import Builder
from yuloh._formats.export.pir.text import program_text
from yuloh._formats.export.program import Source
from yuloh._formats.export.rules import Rules, Target
from yuloh._formats.exports import WEIGHTS_SUFFIX
from yuloh._formats.files import replacing
from yuloh._formats.records import write_record

# Paddle lacks these for complex tensors.
_BY_PARTS: Final = ("cast", "scatter", "scatter_add", "round_to", "complex_sign")
TARGET: Final = Target(
    "pir",
    [tensors.rule, networks.rule, linalg.rule],
    tensors.formula,
    Rules({name: complex_parts.rule[name] for name in _BY_PARTS}),
)


class Exported(NamedTuple):
    """The text of a program, and the values of its parameters by name."""

    text: bytes
    arrays: Mapping[str, HostArray]

    def write_parameters(self, file: IO[bytes]) -> None:
        """Write the contents of the `.pdiparams` file."""
        for name in sorted(self.arrays):
            write_record(self.arrays[name], file)


def exported(source: Source) -> Exported:
    """Return `source` as a PIR program."""
    builder = Builder(lower(source, TARGET))
    return Exported(program_text(builder.model), builder.arrays)


def save(models: Mapping[str, Exported]) -> None:
    """Write each model under its prefix. No file is replaced until all are written."""
    with contextlib.ExitStack() as stack:
        for prefix, model in models.items():
            stack.enter_context(replacing(Path(f"{prefix}.json"))).write_bytes(model.text)
            if model.arrays:
                draft = stack.enter_context(replacing(Path(prefix + WEIGHTS_SUFFIX)))
                with draft.open("wb") as file:
                    model.write_parameters(file)
    for prefix, model in models.items():
        if not model.arrays:  # Paddle writes no such file, and an earlier model's must not stay
            Path(prefix + WEIGHTS_SUFFIX).unlink(missing_ok=True)
