"""Running a `Program`."""

from __future__ import annotations

import time
import warnings
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Literal, TypeAlias, overload

from yuloh._array.dims import Dim, differ, is_open
from yuloh._array.places import Place, PlaceLike, as_place
from yuloh._array.protocol import HostArray
from yuloh._engine.backend import PlanCache
from yuloh._engine.compound import flatten, unflatten
from yuloh._engine.errors import BAD_INPUT
from yuloh._engine.graph import Value
from yuloh._engine.modes import tracing
from yuloh._engine.public import public
from yuloh._engine.storage import alias_of
from yuloh._engine.tensor import shape_of
from yuloh._engine.traced import Traced
from yuloh._ops.creation import TensorData, to_tensor
from yuloh._ops.growing_lists import TensorArray
from yuloh._tensor import Tensor
from yuloh.device import synchronize
from yuloh.static._program import Program, default_main_program
from yuloh.static._scopes import Scope, scope_or_global
from yuloh.static._state import start_afresh
from yuloh.static._strategy import CompiledProgram

Feed: TypeAlias = Mapping[str, TensorData]
Fetches: TypeAlias = Tensor | str | Sequence[Tensor | str | Sequence[object]]


def _fed(name: str, value: Value, data: TensorData, place: Place) -> Tensor:
    declared = value.type
    exact = isinstance(data, Tensor) or hasattr(data, "dtype")
    try:
        tensor = to_tensor(data, None if exact else declared.dtype, place)
    except BAD_INPUT as error:
        raise ValueError(f"the feed {name!r} is not an array of numbers: {error}") from error
    shape = shape_of(tensor)
    if len(shape) != declared.ndim or any(map(differ, shape, declared.shape)):
        wanted = [-1 if is_open(n) else n for n in declared.shape]
        raise ValueError(f"the feed {name!r} must have shape {wanted}, not {list(shape)}")
    if tensor.dtype is not declared.dtype:
        raise ValueError(
            f"the feed {name!r} must be {declared.dtype.label}, not {tensor.dtype.label}"
        )
    return tensor


def _feed_for(program: Program, feed: Feed | Sequence[Feed] | None) -> Feed:
    """Return the part of `feed` that `program` has inputs for."""
    if isinstance(feed, list | tuple) and len(feed) == 1:  # a feed for each device
        [feed] = feed
    if not isinstance(feed, Mapping | None):
        raise TypeError(f"feed must be a dict from names to arrays, not {type(feed).__name__}")
    known = {name: data for name, data in (feed or {}).items() if name in program._feeds}
    if unknown := [name for name in feed or {} if name not in known]:
        warnings.warn(
            f"run: the program has no input {unknown[0]!r}; it has {list(program._feeds)}",
            stacklevel=4,
        )
    return known


def _variables(program: Program, fetches: object) -> list[Tensor]:
    """Return the tensors in a nest of them, their names, tensor arrays and open lengths."""
    if isinstance(fetches, str):
        return [program.get_output_value_by_name(fetches)]
    if isinstance(fetches, Tensor):
        return [fetches]
    if isinstance(fetches, Dim):
        return [to_tensor(fetches)]  # type: ignore[arg-type]  # an open length stands in for an int
    if isinstance(fetches, TensorArray) and (rows := TensorArray.stack_of(fetches)) is not None:
        return [rows]
    if isinstance(fetches, list | tuple):
        return [x for item in fetches for x in _variables(program, item)]
    raise TypeError(f"fetch_list holds tensors and their names, not {type(fetches).__name__}")


class _Run:
    """A program, ready for one choice of feeds and fetches."""

    def __init__(self, program: Program, inputs: list[Value], outputs: list[Value]) -> None:
        self._traced = Traced(program._tracer, inputs, outputs)
        program._check_fed(self._traced.unfed)
        self._state = {alias_of(x).storage: x for x in program._state().values()}

    def __call__(self, args: Sequence[Tensor], scope: Scope) -> Sequence[Tensor]:
        def in_scope(x: Tensor) -> Tensor:
            named = self._state.get(alias_of(x).storage)
            return x if named is None or (held := scope.holder(named)) is named else held

        return self._traced(tuple(args), instead=in_scope)


class Executor:
    """Runs programs. Each is compiled for the shapes that it is fed, and kept."""

    def __init__(self, place: PlaceLike | None = None) -> None:
        self.place: Place = as_place(place)
        self._kept: weakref.WeakKeyDictionary[Program, PlanCache[_Run]] = (
            weakref.WeakKeyDictionary()
        )

    def _prepared(
        self, program: Program, names: Sequence[str], outputs: list[Value], prune: bool
    ) -> _Run:
        tracer, inputs = program._tracer, [program._feeds[name] for name in names]
        cache = self._kept.get(program)
        if cache is None:
            cache = self._kept[program] = PlanCache()
        writes = sum(stand_in.version for _, stand_in in tracer.captured.values())
        key: Hashable = (len(tracer.nodes), program._revision, writes, prune, *inputs, 0, *outputs)
        if key not in cache:
            if writes and program._startup is not None:
                program._startup._begun[id(program)] = program
            if prune:
                program = program.clone()
                program._leave_out("update")
            cache.keep(key, _Run(program, inputs, outputs))
        return cache[key]

    @overload
    def run(
        self,
        program: Program | CompiledProgram | None = ...,
        feed: Feed | Sequence[Feed] | None = ...,
        fetch_list: Fetches | None = ...,
        feed_var_name: str = ...,
        fetch_var_name: str = ...,
        scope: Scope | None = ...,
        return_numpy: Literal[True] = ...,
        use_program_cache: bool = ...,
        use_prune: bool = ...,
    ) -> list[HostArray]: ...
    @overload
    def run(
        self,
        program: Program | CompiledProgram | None = ...,
        feed: Feed | Sequence[Feed] | None = ...,
        fetch_list: Fetches | None = ...,
        feed_var_name: str = ...,
        fetch_var_name: str = ...,
        scope: Scope | None = ...,
        *,
        return_numpy: Literal[False],
        use_program_cache: bool = ...,
        use_prune: bool = ...,
    ) -> list[Tensor]: ...
    @public
    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Feed | Sequence[Feed] | None = None,
        fetch_list: Fetches | None = None,
        feed_var_name: str = "feed",  # noqa: ARG002
        fetch_var_name: str = "fetch",  # noqa: ARG002
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,  # noqa: ARG002
        use_prune: bool = False,
    ) -> list[HostArray] | list[Tensor]:
        """Do the program's writes, and return the values of `fetch_list`: tensors or their names.

        Running a startup program after some training starts that training afresh. With `use_prune`
        optimizers do not step, unless `fetch_list` has the empty list of operators that `minimize`
        returned. Programs are always cached, and feeds and fetches pass through no variable, so
        `use_program_cache` and the two `_var_name`s change nothing.
        """
        if isinstance(program, CompiledProgram):
            program = program._program
        if not isinstance(program, Program | None):
            raise TypeError(f"program must be a Program, not {type(program).__name__}")
        program, scope = program or default_main_program(), scope_or_global(scope)
        feed = _feed_for(program, feed)
        if program._begun:
            start_afresh([begun._tracer for begun in program._begun.values()], scope)
        fetches = () if fetch_list is None else fetch_list
        with tracing(program._tracer):
            dense, outlines = flatten(_variables(program, fetches))
            outputs = list(map(program._value, dense))
        steps = isinstance(fetches, list | tuple) and any(
            x == [] for x in fetches if type(x) is list
        )
        run = self._prepared(program, list(feed), outputs, use_prune and not steps)
        with tracing(None):
            args = [_fed(name, program._feeds[name], x, self.place) for name, x in feed.items()]
            results = unflatten(run(args, scope), outlines)
            return [result.numpy() for result in results] if return_numpy else results

    def train_from_dataset(
        self,
        program: Program | CompiledProgram | None = None,
        dataset: Iterable[Feed] | None = None,
        scope: Scope | None = None,
        thread: int = 0,  # noqa: ARG002
        debug: bool = False,
        fetch_list: Sequence[Tensor] | None = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
        fetch_handler: None = None,
    ) -> None:
        """Run `program` on each batch of a dataset such as `distributed.QueueDataset`.

        Every `print_period` batches it prints `fetch_list` under the names `fetch_info`, and with
        `debug` the time so far. Batches run in turn, each on all cores, whatever `thread` says.
        """
        if dataset is None:
            raise RuntimeError("train_from_dataset: there is no dataset")
        fetches = list(fetch_list or ())
        names = [x.name for x in fetches] if fetch_info is None else fetch_info
        if len(names) != len(fetches) or print_period < 1 or fetch_handler is not None:
            raise ValueError(
                "train_from_dataset: give a name in fetch_info for each of fetch_list, a positive "
                "print_period, and no fetch_handler"
            )
        start = time.perf_counter()
        for batch, feed in enumerate(dataset, 1):
            values = self.run(program, feed, fetches, scope=scope)
            if batch % print_period == 0 and (fetches or debug):
                shown = [f"{name}: {value}" for name, value in zip(names, values, strict=True)]
                timed = [f"time: {time.perf_counter() - start:.3f} s"] if debug else []
                print(", ".join([f"batch: {batch}", *shown, *timed]))

    def infer_from_dataset(
        self,
        program: Program | CompiledProgram | None = None,
        dataset: Iterable[Feed] | None = None,
        scope: Scope | None = None,
        thread: int = 0,
        debug: bool = False,
        fetch_list: Sequence[Tensor] | None = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
        fetch_handler: None = None,
    ) -> None:
        """Do `train_from_dataset` with `program.clone(for_test=True)`."""
        given = program._program if isinstance(program, CompiledProgram) else program
        self.train_from_dataset(
            (given or default_main_program()).clone(for_test=True), dataset, scope, thread, debug,
            fetch_list, fetch_info, print_period, fetch_handler,
        )  # fmt: skip

    def flush(self) -> None:
        """Wait until the device has finished the runs so far, and so their writes."""
        if self.place.is_gpu_place():
            synchronize(self.place)

    def close(self) -> None:
        """Let go of the compiled programs, and of the state that they hold."""
        self._kept.clear()
