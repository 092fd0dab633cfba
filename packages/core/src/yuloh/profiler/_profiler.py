"""The profiler, which follows a schedule from step to step."""

from __future__ import annotations

import datetime
import enum
import os
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import ClassVar, Self

from yuloh._engine import spans
from yuloh._tensor.gradients import PathLike
from yuloh.profiler._events import Format, ProfilerResult, TracerEventType
from yuloh.profiler._recording import Recorder
from yuloh.profiler._schedules import ProfilerState, Schedule, as_schedule
from yuloh.profiler._summary import SortedKeys, SummaryView, TimeUnit, tables


class ProfilerTarget(enum.Enum):
    """A kind of device. With `GPU`, the profiler waits for each operation there to finish."""

    CPU = 0
    GPU = 1


@dataclass
class _Tally:
    steps: int = 0
    samples: int = 0
    nanoseconds: int = 0
    reading: int | None = None

    def describe(self, unit: str | None) -> str:
        if not self.steps:
            return ""
        seconds = max(self.nanoseconds, 1) / 1e9
        done, what = (self.samples, unit or "samples") if self.samples else (self.steps, "steps")
        text = f" batch_cost: {seconds / self.steps:.5f} s ips: {done / seconds:.3f} {what}/s"
        if self.reading is None:
            return text
        return f" reader_cost: {self.reading / 1e9 / self.steps:.5f} s{text}"


class Profiler:
    """Records the operations of the thread that starts it, and the `RecordEvent`s of all threads.

    `scheduler` is a function from `make_scheduler` or the steps `(start, end)`; by default all are
    recorded. `on_trace_ready(profiler)` is called at the end of each trace. `timer_only` records
    nothing but what `step_info` tells.

    Examples:
        >>> x = yuloh.ones([4])
        >>> with yuloh.profiler.Profiler() as profiler:
        ...     y = yuloh.exp(x + x)
        >>> assert profiler.profiler_result is not None
        >>> [event.name for event in profiler.profiler_result.events]
        ['ProfileStep#0', 'add', 'exp']
    """

    _running: ClassVar[Profiler | None] = None

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Schedule | Sequence[int] | None = None,
        on_trace_ready: Callable[[Profiler], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        emit_nvtx: bool = False,
        custom_device_types: Sequence[str] = (),
        with_flops: bool = False,
    ) -> None:
        if emit_nvtx or custom_device_types:
            raise ValueError("Profiler: emit_nvtx and custom_device_types are not supported")
        self.targets: set[ProfilerTarget] = set(targets or ProfilerTarget)
        if not self.targets <= set(ProfilerTarget):
            raise TypeError(f"Profiler: targets must be ProfilerTargets, not {targets!r}")
        self.scheduler: Schedule = as_schedule(scheduler)
        self.on_trace_ready: Callable[[Profiler], object] | None = on_trace_ready
        self.timer_only: bool = timer_only
        self.step_num: int = 0
        self.current_state: ProfilerState = ProfilerState.CLOSED
        self.profiler_result: ProfilerResult | None = None
        self._details = {"shapes": record_shapes, "memory": profile_memory, "counts": with_flops}
        self._recorder: Recorder | None = None
        self._recent, self._whole = _Tally(), _Tally()
        self._step_began = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_val: BaseException | None,
        exc_tb: TracebackType | None,
    ) -> None:
        self.stop()

    def _hear(self, name: str, phase: spans.Phase, start: int, end: int) -> None:
        if phase == "Dataloader":
            for tally in (self._recent, self._whole):
                tally.reading = (tally.reading or 0) + end - start
        if self._recorder is not None:
            self._recorder.add(name, TracerEventType[phase], start, end)

    def _begin_step(self) -> None:
        state = ProfilerState.CLOSED if self.timer_only else self.scheduler(self.step_num)
        if not isinstance(state, ProfilerState):
            raise TypeError(f"Profiler: the scheduler must return a ProfilerState, not {state!r}")
        self.current_state = state
        if state in (ProfilerState.CLOSED, ProfilerState.READY):
            self._hand_over()
        if state is not ProfilerState.CLOSED:
            waits = ProfilerTarget.GPU in self.targets
            self._recorder = self._recorder or Recorder(**self._details, waits=waits)
            self._recorder.watch()
        self._step_began = time.perf_counter_ns()

    def _end_step(self) -> int:
        now = time.perf_counter_ns()
        if self.current_state is ProfilerState.READY:  # it was watched only to compile kernels
            self._discard()
        if self._recorder is not None:
            name = f"ProfileStep#{self.step_num}"
            self._recorder.add(name, TracerEventType.ProfileStep, self._step_began, now)
        return now - self._step_began

    def _discard(self) -> Recorder | None:
        recorder, self._recorder = self._recorder, None
        if recorder is not None:
            recorder.leave()
        return recorder

    def _hand_over(self) -> None:
        if (recorder := self._discard()) is not None:
            self.profiler_result = ProfilerResult(recorder.events)
            if self.on_trace_ready is not None:
                self.on_trace_ready(self)

    def start(self) -> None:
        """Begin a step. Only one profiler can run at a time."""
        if Profiler._running is not None:
            raise RuntimeError("Profiler: one is running already; stop it first")
        self._begin_step()
        Profiler._running = self
        spans.listeners.append(self._hear)

    def step(self, num_samples: int | None = None) -> None:
        """End a step, which dealt with `num_samples` samples, and begin the next."""
        if Profiler._running is not self:
            raise RuntimeError("Profiler: call start before step")
        taken = self._end_step()
        for tally in (self._recent, self._whole):
            tally.steps += 1
            tally.samples += num_samples or 0
            tally.nanoseconds += taken
        if self.current_state is ProfilerState.RECORD_AND_RETURN:
            self._hand_over()
        self.step_num += 1
        self._begin_step()

    def stop(self) -> None:
        """End the last step and its trace. With `timer_only`, print the averages of all steps."""
        if Profiler._running is not self:
            return
        Profiler._running = None
        spans.listeners.remove(self._hear)
        if self._recorder is not None and not self._recorder.events and self.profiler_result:
            self._discard()  # a cycle that has only just begun would replace a real trace
        self._end_step()
        self.current_state = ProfilerState.CLOSED
        self._hand_over()
        if self.timer_only and self._whole.steps:
            print(f"Over {self._whole.steps} steps:{self._whole.describe(None)}")

    def step_info(self, unit: str | None = None) -> str:
        """Return the mean wait for data, time and speed of the steps since this was last called."""
        recent, self._recent = self._recent, _Tally()
        return recent.describe(unit)

    def _result(self) -> ProfilerResult:
        if self.profiler_result is None:
            raise RuntimeError("Profiler: no trace is finished: it must record a step, and stop")
        return self.profiler_result

    def export(self, path: PathLike = "", format: Format = "json") -> None:
        """Write the latest trace, for Chrome ("json") or for Perfetto ("pb")."""
        self._result().save(path, format)

    def summary(
        self,
        sorted_by: SortedKeys = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: TimeUnit = "ms",
        views: SummaryView | Iterable[SummaryView] | None = None,
    ) -> None:
        """Print tables of the latest trace; by default all that have something to show.

        `op_detail` adds a row for each set of recorded shapes. `thread_sep` keeps threads apart.
        """
        chosen = [views] if isinstance(views, SummaryView) else list(views or SummaryView)
        events = self._result().events
        for thread in sorted({event.thread if thread_sep else 0 for event in events}):
            if thread_sep:
                print(f"Thread {thread}\n")
            own = [event for event in events if thread in (0, event.thread)]
            for view in chosen:
                for table in tables(own, view, sorted_by, op_detail, time_unit):
                    print(table, end="\n\n")


def _exporter(folder: PathLike, worker: str | None, format: Format) -> Callable[[Profiler], None]:
    Path(folder).mkdir(parents=True, exist_ok=True)

    def export(profiler: Profiler) -> None:
        name = worker or f"host_{socket.gethostname()}_pid_{os.getpid()}"
        when = f"{datetime.datetime.now():%Y_%m_%d_%H_%M_%S_%f}"
        profiler.export(Path(folder, f"{name}_time_{when}.trace.{format}"), format)

    return export


def export_chrome_tracing(
    dir_name: PathLike, worker_name: str | None = None
) -> Callable[[Profiler], None]:
    """Return an `on_trace_ready` that writes each trace into `dir_name`, as Chrome's JSON."""
    return _exporter(dir_name, worker_name, "json")


def export_protobuf(
    dir_name: PathLike, worker_name: str | None = None
) -> Callable[[Profiler], None]:
    """Return an `on_trace_ready` that writes each trace into `dir_name`, in Perfetto's format."""
    return _exporter(dir_name, worker_name, "pb")
