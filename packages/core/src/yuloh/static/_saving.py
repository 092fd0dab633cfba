"""Programs as exported models."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias, TypedDict, Unpack

from yuloh._engine.errors import check_options
from yuloh._engine.public import public
from yuloh._formats.export.program import Source, State, checked_prefix, named, output_names
from yuloh._tensor import Tensor
from yuloh.static._program import Program, default_main_program

if TYPE_CHECKING:
    from yuloh._formats.export.pir import Exported
    from yuloh.static._executor import Executor

Variables: TypeAlias = Tensor | Sequence[Tensor]


class ExportOptions(TypedDict, total=False):
    """Which program to export. `clip_extra` and `skip_prune_program` change nothing."""

    program: Program | None
    clip_extra: bool
    skip_prune_program: bool
    legacy_format: bool


def _variables(what: str, given: Variables) -> list[Tensor]:
    found = list(given) if isinstance(given, list | tuple) else [given]
    tensors = [x for x in found if isinstance(x, Tensor)]
    if len(tensors) < len(found):
        raise ValueError(f"{what} must be a variable or a list of variables, not {given!r}")
    return tensors


def _exported(feed_vars: Variables, fetch_vars: Variables, options: ExportOptions) -> Exported:
    from yuloh._formats.export import pir  # it is large, and few programs need it

    check_options(options, ExportOptions)
    if options.get("legacy_format"):
        raise ValueError(
            "legacy_format asks for a .pdmodel file, which yuloh reads but cannot write"
        )
    feeds, fetches = _variables("feed_vars", feed_vars), _variables("fetch_vars", fetch_vars)
    if not fetches:
        raise ValueError("fetch_vars is empty, so there is nothing to export")
    program = options.get("program") or default_main_program()
    if not isinstance(program, Program):
        raise TypeError(f"program must be a Program, not {type(program).__name__}")
    graph, tensors = program.clone(for_test=True)._function(feeds, fetches)
    state = [named(x) if x.persistable else State(x) for x in tensors]
    return pir.exported(Source(graph, [x.name for x in feeds], state, output_names(len(fetches))))


@public
def save_inference_model(
    path_prefix: str | os.PathLike[str],
    feed_vars: Variables,
    fetch_vars: Variables,
    executor: Executor | None,  # noqa: ARG001  # parameters hold their own values
    **kwargs: Unpack[ExportOptions],
) -> None:
    """Write what leads from `feed_vars` to `fetch_vars` to `path_prefix`.json and .pdiparams.

    `program` is by default the main one. Dropout, batch norm and the like are saved as they are
    for inference. `load_inference_model`, `jit.load` and Paddle all run the files.
    """
    from yuloh._formats.export import pir

    prefix = checked_prefix(path_prefix)
    pir.save({prefix: _exported(feed_vars, fetch_vars, kwargs)})


@public
def serialize_program(
    feed_vars: Variables, fetch_vars: Variables, **kwargs: Unpack[ExportOptions]
) -> bytes:
    """Return the contents of the `.json` file that `save_inference_model` would write."""
    return _exported(feed_vars, fetch_vars, kwargs).text


@public
def serialize_persistables(
    feed_vars: Variables,
    fetch_vars: Variables,
    executor: Executor | None,  # noqa: ARG001  # parameters hold their own values
    **kwargs: Unpack[ExportOptions],
) -> bytes:
    """Return the contents of the `.pdiparams` file that `save_inference_model` would write."""
    _exported(feed_vars, fetch_vars, kwargs).write_parameters(file := io.BytesIO())
    return file.getvalue()
