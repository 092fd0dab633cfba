"""A graph as the `.json` and `.pdiparams` files of a model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Final, NamedTuple

from yuloh._array.protocol import HostArray
from yuloh._formats.export.common import complex_parts
from yuloh._formats.export.lowering import lower
from yuloh._formats.export.pir import linalg, networks, quantized, tensors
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
    [tensors.rule, networks.rule, linalg.rule, quantized.rule],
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


def exported(source: Source, label: str = "constant", others: Iterable[Exported] = ()) -> Exported:
    """Return `source` as a PIR program, whose parameters include those of `others`.

    The constants that become parameters are named after `label`.
    """
    builder = Builder(lower(source, TARGET), label)
    for other in others:
        for name, array in other.arrays.items():
            builder.declare(name, array)
    return Exported(program_text(builder.model), builder.arrays)


def _own_file(folder: Path, name: str) -> Path:
    if not name.strip(".") or any(mark in name for mark in "/\\:\0"):
        raise ValueError(f"the parameter {name!r} cannot have a file of that name")
    return folder / name


def save(models: Mapping[str, Exported], separately: bool = False) -> None:
    """Write each model under its prefix, and `separately` each parameter beside it under its name.

    No file is replaced until all are written.
    """
    with contextlib.ExitStack() as stack:

        def draft(path: Path) -> IO[bytes]:
            return stack.enter_context(replacing(path)).open("wb")

        for prefix, model in models.items():
            with draft(Path(f"{prefix}.json")) as file:
                file.write(model.text)
            for name, array in model.arrays.items() if separately else ():
                with draft(_own_file(Path(prefix).parent, name)) as file:
                    write_record(array, file)
            if model.arrays and not separately:
                with draft(Path(prefix + WEIGHTS_SUFFIX)) as file:
                    model.write_parameters(file)
    for prefix, model in models.items():
        if separately or not model.arrays:  # an earlier model's weights must not pass for its own
            Path(prefix + WEIGHTS_SUFFIX).unlink(missing_ok=True)
