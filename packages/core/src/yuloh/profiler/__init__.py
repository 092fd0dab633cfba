"""Measure the time and the memory that operations take."""

from yuloh.profiler._events import Event, ProfilerResult, TracerEventType
from yuloh.profiler._files import load_profiler_result
from yuloh.profiler._profiler import (
    Profiler,
    ProfilerTarget,
    export_chrome_tracing,
    export_protobuf,
)
from yuloh.profiler._recording import RecordEvent
from yuloh.profiler._schedules import ProfilerState, make_scheduler
from yuloh.profiler._summary import SortedKeys, SummaryView

__all__ = [
    "Event",
    "Profiler",
    "ProfilerResult",
    "ProfilerState",
    "ProfilerTarget",
    "RecordEvent",
    "SortedKeys",
    "SummaryView",
    "TracerEventType",
    "export_chrome_tracing",
    "export_protobuf",
    "load_profiler_result",
    "make_scheduler",
]
