"""Saving and loading the state of a program."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Final, TypeAlias

import numpy as np

import yuloh
from yuloh._array.protocol import HostArray
from yuloh._engine.public import public
from yuloh._engine.tensor import to_host
from yuloh._formats.files import FormatError, Source, replacing
from yuloh._formats.records import read_record, write_record
from yuloh._tensor import Tensor
from yuloh.optimizer.lr import LRScheduler
from yuloh.static._executor import Executor
from yuloh.static._program import Program, default_main_program
from yuloh.static._scopes import global_scope
from yuloh.static._state import assign_state, optimizers_of

PathLike: TypeAlias = str | os.PathLike[str]
_SUFFIXES: Final = (".pdparams", ".pdopt", ".pdmodel", ".json")


def _stem(model_path: PathLike) -> str:
    path = os.fspath(model_path)
    if not os.path.basename(path):
        raise ValueError(f"{path!r} is a folder; add the name that the files begin with")
    return next((path.removesuffix(s) for s in _SUFFIXES if path.endswith(s)), path)


def checked_program(program: Program) -> Program:
    """Return `program`, and refuse anything else."""
    if not isinstance(program, Program):
        raise TypeError(f"expected a Program, not {type(program).__name__}")
    return program


@public
def save(program: Program, model_path: PathLike, protocol: int = 4, **configs: int) -> None:
    """Write the parameters to `model_path`.pdparams, and the other state to `model_path`.pdopt.

    `configs` may only have `pickle_protocol`, which is the older name of `protocol`.
    """
    protocol, stem = configs.pop("pickle_protocol", protocol), _stem(model_path)
    if configs:
        raise TypeError(f"there is no option {next(iter(configs))!r}")
    params, others = (
        {name: x.numpy() for name, x in checked_program(program).state_dict(mode).items()}
        for mode in ("param", "opt")
    )
    for index, optimizer in enumerate(optimizers_of(program._tracer)):
        others[f"learning_rate_{index}"] = np.array(optimizer.get_lr(), np.float32)
    yuloh.save(params, f"{stem}.pdparams", protocol)
    yuloh.save(others, f"{stem}.pdopt", protocol)


@public
def load_program_state(
    model_path: PathLike, var_list: Sequence[Tensor] | None = None
) -> dict[str, HostArray]:
    """Return the arrays that `save` wrote, by name; with `var_list`, only theirs."""
    stem = _stem(model_path)
    state: dict[str, HostArray] = {}
    for path in (f"{stem}.pdparams", f"{stem}.pdopt"):
        if path.endswith(".pdparams") or os.path.exists(path):
            found = yuloh.load(path, return_numpy=True)
            if not isinstance(found, dict):
                raise ValueError(f"{path!r} holds a {type(found).__name__}, not a dict of arrays")
            state |= found
    if var_list is None:
        return state
    _check_complete([x.name for x in var_list], state, stem)
    return {x.name: state[x.name] for x in var_list}


def _check_complete(names: Sequence[str], found: Mapping[str, object], where: str) -> None:
    if missing := [name for name in names if name not in found]:
        raise ValueError(f"{where!r} has no value for {', '.join(map(repr, missing))}")


@public
def set_program_state(program: Program, state_dict: Mapping[str, HostArray | Tensor]) -> None:
    """Do `program.set_state_dict`, and restore the learning rates that no schedule sets."""
    rates = {k: x for k, x in state_dict.items() if k.startswith("learning_rate_")}
    state = checked_program(program)._state()
    values = {k: x for k, x in state_dict.items() if k in state or k not in rates}
    assign_state(state, values, global_scope())
    for index, optimizer in enumerate(optimizers_of(program._tracer)):
        rate = rates.get(f"learning_rate_{index}")
        scheduled = isinstance(optimizer._learning_rate, LRScheduler)
        # The file has float32, so a rate that only rounds to it stays as it is.
        if rate is not None and not scheduled and rate.item() != np.float32(optimizer.get_lr()):
            optimizer.set_lr(float(rate.item()))


@public
def load(
    program: Program,
    model_path: PathLike,
    executor: Executor | None = None,  # noqa: ARG001  # state is written directly
    var_list: Sequence[Tensor] | None = None,
) -> None:
    """Give the state of `program`, or only `var_list`, the values that `save` wrote."""
    saved, state = load_program_state(model_path, var_list), checked_program(program)._state()
    if var_list is None:
        _check_complete(list(state), saved, _stem(model_path))
    wanted = {k: x for k, x in saved.items() if k in state or k.startswith("learning_rate_")}
    set_program_state(program, wanted)


def _chosen(
    program: Program | None, variables: Sequence[Tensor] | None,
    predicate: Callable[[Tensor], bool] | None,
) -> dict[str, Tensor]:  # fmt: skip
    if variables is None:
        state = checked_program(program or default_main_program())._state()
        variables = list(filter(predicate, state.values()) if predicate else state.values())
    return {x.name: x for x in sorted(variables, key=lambda x: x.name)}


def _groups(dirname: PathLike, names: Sequence[str], filename: str | None) -> dict[Path, list[str]]:
    if filename is not None:
        return {Path(dirname, filename): list(names)}
    if odd := [name for name in names if Path(name).name != name or name == ".."]:
        raise ValueError(f"{odd[0]!r} cannot be the name of a file; give a filename")
    return {Path(dirname, name): [name] for name in names}


@public
def save_vars(
    executor: Executor,  # noqa: ARG001  # state is read directly
    dirname: PathLike,
    main_program: Program | None = None,
    vars: Sequence[Tensor] | None = None,
    predicate: Callable[[Tensor], bool] | None = None,
    filename: str | None = None,
) -> None:
    """Write `vars`, or the state that `predicate` picks, each to its own file or all to one."""
    chosen = _chosen(main_program, vars, predicate)
    for path, names in _groups(dirname, list(chosen), filename).items():
        with replacing(path) as draft, draft.open("wb") as file:
            for name in names:
                write_record(to_host(global_scope().holder(chosen[name])), file)


def read_records(file: IO[bytes], names: Sequence[str], what: str) -> dict[str, HostArray]:
    """Return one array for each name from `file`, which must hold no more."""
    source = Source(file)
    try:
        arrays = {name: read_record(source) for name in names}
    except FormatError as error:
        raise ValueError(f"{what} {error}") from None
    if source.left:
        raise ValueError(f"{what} holds more than the {len(names)} tensors that were asked for")
    return arrays


@public
def load_vars(
    executor: Executor,  # noqa: ARG001  # state is written directly
    dirname: PathLike,
    main_program: Program | None = None,
    vars: Sequence[Tensor] | None = None,
    predicate: Callable[[Tensor], bool] | None = None,
    filename: str | None = None,
) -> None:
    """Read what `save_vars` wrote for the same choice of variables."""
    chosen = _chosen(main_program, vars, predicate)
    values: dict[str, HostArray] = {}
    for path, names in _groups(dirname, list(chosen), filename).items():
        with path.open("rb") as file:
            values |= read_records(file, names, repr(str(path)))
    assign_state(chosen, values, global_scope())


@public
def save_to_file(path: PathLike, content: bytes) -> None:
    """Write `content`. An old file stays whole until the new one is."""
    if not isinstance(content, bytes):
        raise ValueError(f"content must be bytes, not {type(content).__name__}")
    with replacing(Path(path)) as draft:
        draft.write_bytes(content)


def load_from_file(path: PathLike) -> bytes:
    """Return the bytes of a file."""
    return Path(path).read_bytes()
