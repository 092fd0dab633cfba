"""Writing a model again in mixed precision."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TypedDict, Unpack

from yuloh._engine.errors import check_choice
from yuloh._engine.public import public
from yuloh._formats.export.pir.files import Exported
from yuloh._formats.export.pir.text import program_text
from yuloh._formats.files import replacing
from yuloh._formats.programs.loading import read_export
from yuloh._formats.programs.precision import narrowed
from yuloh.inference._config import PathLike, named_files
from yuloh.inference._kinds import SIXTEEN_BITS, PlaceType, PrecisionType


class Lists(TypedDict, total=False):
    """The operators to convert besides the usual ones."""

    white_list: Collection[str]


@public
def convert_to_mixed_precision(
    model_file: PathLike,
    params_file: PathLike,
    mixed_model_file: PathLike,
    mixed_params_file: PathLike,
    mixed_precision: PrecisionType,
    backend: PlaceType,
    keep_io_types: bool = True,
    black_list: Collection[str] = frozenset(),
    **kwargs: Unpack[Lists],
) -> None:
    """Write a copy of a model whose products, convolutions and their weights are 16-bit.

    The operators in `black_list` stay float32, and those in `white_list` are converted too. The
    copy is always JSON, and is the same for the CPU and for a GPU.
    """
    check_choice("mixed_precision", mixed_precision, SIXTEEN_BITS)
    check_choice("backend", backend, (PlaceType.CPU, PlaceType.GPU))
    for key in kwargs:
        check_choice("an option", key, Lists.__annotations__)
    runner, weights = read_export(named_files(model_file, params_file))
    model, weights = narrowed(
        runner.model, weights, SIXTEEN_BITS[mixed_precision], excluded=black_list,
        included=kwargs.get("white_list", ()), borders=not keep_io_types,
    )  # fmt: skip
    copy = Exported(program_text(model), weights)
    with replacing(Path(mixed_model_file)) as text, replacing(Path(mixed_params_file)) as records:
        text.write_bytes(copy.text)
        with records.open("wb") as file:
            copy.write_parameters(file)
