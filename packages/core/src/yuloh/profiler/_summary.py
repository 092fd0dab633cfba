"""Tables of the events of a trace."""

from __future__ import annotations

import enum
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Final, Literal, TypeAlias

from yuloh.profiler._events import Event
from yuloh.profiler._events import TracerEventType as Kind

TimeUnit: TypeAlias = Literal["s", "ms", "us", "ns"]
_NANOSECONDS: Final = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1}


class SortedKeys(enum.Enum):
    """What the rows of a summary are sorted by. GPU time is that of operations on a GPU."""

    CPUTotal = 0
    CPUAvg = 1
    CPUMax = 2
    CPUMin = 3
    GPUTotal = 4
    GPUAvg = 5
    GPUMax = 6
    GPUMin = 7


class SummaryView(enum.Enum):
    """The tables of a summary."""

    DeviceView = 0
    OverView = 1
    ModelView = 2
    DistributedView = 3
    KernelView = 4
    OperatorView = 5
    MemoryView = 6
    MemoryManipulationView = 7
    UDFView = 8


_PHASES: Final = (Kind.Dataloader, Kind.Forward, Kind.Backward, Kind.Optimization)
_USERS: Final = (Kind.UserDefined, Kind.PythonUserDefined, Kind.PythonOp)
_COPIES: Final = ("cast", "relay", "concat", "full")
_MEASURES: Final[tuple[Callable[[list[int]], float], ...]] = (sum, statistics.fmean, max, min)


def _on_gpu(event: Event) -> bool:
    return (event.place or "").startswith("gpu")


def _name_if(wanted: Callable[[Event], bool]) -> Callable[[Event], str | None]:
    return lambda event: event.name if wanted(event) else None


# Each table's title, and the row that an event counts in, if any.
_TABLES: Final[dict[SummaryView, tuple[str, Callable[[Event], str | None]]]] = {
    SummaryView.DeviceView: ("Device", lambda e: e.place),
    SummaryView.OverView: ("Kind of event", lambda e: e.type.name),
    SummaryView.ModelView: ("Phase", lambda e: e.type.name if e.type in _PHASES else None),
    SummaryView.DistributedView: ("Exchange", _name_if(lambda e: e.type is Kind.Communication)),
    SummaryView.KernelView: ("Operation on a GPU", _name_if(_on_gpu)),
    SummaryView.OperatorView: ("Operation", _name_if(lambda e: e.type is Kind.Operator)),
    SummaryView.MemoryManipulationView: (
        "Copy", _name_if(lambda e: e.type is Kind.Operator and e.name in _COPIES),
    ),
    SummaryView.UDFView: ("Your event", _name_if(lambda e: e.type in _USERS)),
}  # fmt: skip


def _grouped(events: Sequence[Event], key: Callable[[Event], str | None]) -> dict[str, list[Event]]:
    groups: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        if (name := key(event)) is not None:
            groups[name if name.isprintable() else ascii(name)].append(event)
    return groups


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    return "\n".join([lines[0], "-" * len(lines[0]), *lines[1:]])


def _lengths(events: Sequence[Event]) -> list[int]:
    return [event.end_ns - event.start_ns for event in events]


def _memory(events: Sequence[Event]) -> Iterator[str]:
    if groups := _grouped(events, _name_if(lambda e: bool(e.allocated))):
        sizes = {name: [e.allocated or 0 for e in group] for name, group in groups.items()}
        ranked = sorted(sizes.items(), key=lambda item: -sum(item[1]))
        rows = [[name, str(len(n)), f"{sum(n):,}", f"{max(n):,}"] for name, n in ranked]
        peak = max(event.alive or 0 for event in events)
        table = _table([["Memory", "Calls", "Bytes of results", "Most in a call"], *rows])
        yield f"{table}\nAt most {peak:,} bytes of these results were alive at once."


def tables(
    events: Sequence[Event],
    view: SummaryView,
    sorted_by: SortedKeys,
    by_shapes: bool,
    unit: TimeUnit,
) -> Iterator[str]:
    """Yield the table of `view`, unless it would be empty."""
    if unit not in _NANOSECONDS:
        raise ValueError(f"time_unit must be 's', 'ms', 'us' or 'ns', not {unit!r}")
    if view is SummaryView.MemoryView:
        yield from _memory(events)
        return
    title, key = _TABLES[view]
    whole = max(e.end_ns for e in events) - min(e.start_ns for e in events) or 1
    of_operations = view is SummaryView.OperatorView
    counted = of_operations and any(event.flops is not None for event in events)

    def rank(item: tuple[str, list[Event]]) -> float:
        gpu_only, measure = divmod(sorted_by.value, len(_MEASURES))
        lengths = _lengths([e for e in item[1] if _on_gpu(e) or not gpu_only])
        return -_MEASURES[measure](lengths or [0])

    def row(name: str, group: list[Event]) -> list[str]:
        lengths = _lengths(group)
        times = [f"{measure(lengths) / _NANOSECONDS[unit]:.3f}" for measure in _MEASURES]
        work = [f"{sum(event.flops or 0 for event in group):,}"] * counted
        return [name, str(len(group)), *times, f"{sum(lengths) / whole:.1%}", *work]

    rows = []
    for name, group in sorted(_grouped(events, key).items(), key=rank):
        rows.append(row(name, group))
        if by_shapes and of_operations:
            parts = sorted(_grouped(group, lambda e: e.shapes or None).items(), key=rank)
            rows += [row(f"  {shapes}", part) for shapes, part in parts]
    if rows:
        head = [title, "Calls", f"Total ({unit})", "Mean", "Most", "Least", "Share"]
        yield _table([head + ["FLOPs"] * counted, *rows])
