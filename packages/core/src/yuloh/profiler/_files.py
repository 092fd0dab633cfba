"""Traces as files: Chrome's JSON, and the track events of Perfetto's protocol buffers."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Final

from yuloh._formats.files import replacing
from yuloh._formats.programs.wire import Message
from yuloh._formats.records import varint
from yuloh._tensor.gradients import PathLike
from yuloh.profiler._events import Event, Format, ProfilerResult, TracerEventType

# The numbers of the fields of Trace, TracePacket, TrackDescriptor, TrackEvent and DebugAnnotation.
_PACKET: Final = 1
_TIME, _SEQUENCE, _EVENT, _DESCRIPTOR = 8, 10, 11, 60
_UUID, _TITLE = 1, 2
_NOTE, _EDGE, _TRACK, _CATEGORY, _NAME = 4, 9, 11, 22, 23
_NUMBER, _TEXT, _KEY = 4, 6, 10
_BEGIN, _END = 1, 2


def _details(event: Event) -> dict[str, int | str]:
    return {
        k: v for k, v in event._asdict().items() if k in Event._field_defaults and v is not None
    }


def _chrome(events: Sequence[Event]) -> bytes:
    rows = [
        {
            "name": event.name,
            "cat": event.type.name,
            "ph": "X",
            "pid": os.getpid(),
            "tid": event.thread,
            "ts": event.start_ns / 1000,
            "dur": (event.end_ns - event.start_ns) / 1000,
            "args": _details(event),
        }
        for event in events
    ]
    text = json.dumps({"displayTimeUnit": "ms", "traceEvents": rows})
    return text.replace("<", "\\u003c").encode()  # some viewers put the file into a page


def _from_chrome(data: bytes) -> Iterator[Event]:
    for row in json.loads(data)["traceEvents"]:
        start, length = round(row["ts"] * 1000), round(row["dur"] * 1000)
        kind = TracerEventType[row["cat"]]
        yield Event(row["name"], kind, row["tid"], start, start + length, **row["args"])


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
        else:
            raw = value.encode(errors="backslashreplace") if isinstance(value, str) else value
            parts += [varint(number << 3 | 2), varint(len(raw)), raw]
    return b"".join(parts)


def _perfetto(events: Sequence[Event]) -> bytes:
    packets = [
        _message((_DESCRIPTOR, _message((_UUID, thread), (_TITLE, f"thread {thread}"))))
        for thread in sorted({event.thread for event in events})
    ]
    edges: list[tuple[int, int, bytes]] = []
    for index, event in enumerate(events):
        notes = [
            (_NOTE, _message((_KEY, key), (_NUMBER if isinstance(value, int) else _TEXT, value)))
            for key, value in _details(event).items()
        ]
        track, names = (_TRACK, event.thread), [(_CATEGORY, event.type.name), (_NAME, event.name)]
        edges.append((event.start_ns, index, _message((_EDGE, _BEGIN), track, *names, *notes)))
        edges.append((event.end_ns, index, _message((_EDGE, _END), track)))
    for time, _, edge in sorted(edges, key=lambda edge: edge[:2]):
        packets.append(_message((_TIME, time), (_SEQUENCE, 1), (_EVENT, edge)))
    return _message(*((_PACKET, packet) for packet in packets))


def _from_perfetto(data: bytes) -> Iterator[Event]:
    begun: dict[int, list[Event]] = {}
    for packet in Message(memoryview(data)).messages(_PACKET):
        if _DESCRIPTOR in packet:
            continue
        edge, [time] = packet.message(_EVENT), packet.integers(_TIME)
        [thread] = edge.integers(_TRACK)
        stack = begun.setdefault(thread, [])
        if edge.integers(_EDGE) == [_END]:
            yield stack.pop()._replace(end_ns=time)
            continue
        details: dict[str, Any] = {  # each field of an event has its own type
            note.text(_KEY): note.text(_TEXT) if _TEXT in note else note.integers(_NUMBER)[0]
            for note in edge.messages(_NOTE)
        }
        kind = TracerEventType[edge.text(_CATEGORY)]
        stack.append(Event(edge.text(_NAME), kind, thread, time, time, **details))
    if any(begun.values()):
        raise ValueError("an event has no end")


def write(events: Sequence[Event], path: PathLike, format: Format) -> None:
    """Write `events`, which are in the order in which they began."""
    if format not in ("json", "pb"):
        raise ValueError(f"format must be 'json' or 'pb', not {format!r}")
    if not os.fspath(path):
        raise ValueError("give the path of the file to write the trace to")
    with replacing(Path(path)) as draft:
        draft.write_bytes(_chrome(events) if format == "json" else _perfetto(events))


def load_profiler_result(filename: PathLike) -> ProfilerResult:
    """Read a trace that a `Profiler` wrote, in either format."""
    data = Path(filename).read_bytes()
    # The first packet describes a track. Its tag is a line feed, with which JSON may begin too.
    is_perfetto = data.startswith(b"\n") and data[2:4] == varint(_DESCRIPTOR << 3 | 2)
    try:
        return ProfilerResult(_from_perfetto(data) if is_perfetto else _from_chrome(data))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{filename} is not a whole trace from yuloh: {error}") from error
