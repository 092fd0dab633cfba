"""Datasets that feed a `static.Program` from files."""

from __future__ import annotations

import itertools
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

import yuloh
from yuloh import Tensor
from yuloh.distributed._files.hadoop import fs_command
from yuloh.distributed._files.records import Sample, Slot, read_samples
from yuloh.distributed._files.systems import PathLike
from yuloh.distributed._group import default_group
from yuloh.distributed._objects import gathered, scatter_object_list
from yuloh.extend import HostArray

T = TypeVar("T")


def _shuffled(items: Sequence[T]) -> list[T]:
    return [items[index] for index in yuloh.randperm(len(items)).numpy()] if items else []


class DatasetBase:
    """The base of datasets for `Executor.train_from_dataset`. Iterating gives each batch's feed."""

    def __init__(self) -> None:
        self.filelist: list[str] = []
        self._settings: dict[str, Any] = {}  # the arguments of `init`
        DatasetBase.init(self)

    def init(
        self,
        batch_size: int = 1,
        thread_num: int = 1,
        use_var: Sequence[Tensor] = (),
        pipe_command: str = "cat",
        input_type: int = 0,
        fs_name: str = "",
        fs_ugi: str = "",
        download_cmd: str = "cat",
    ) -> None:
        """Say how the files are read. A line has, for each of `use_var`, a count and the values.

        Each file first goes through the shell command `pipe_command`, and one named *.gz is
        unpacked. A path that begins with "hdfs:" or "afs:" is given to `download_cmd`, or else to
        `hadoop` with `fs_name` and `fs_ugi`. `thread_num` files are loaded into memory at a time.
        """
        if batch_size < 1 or thread_num < 1:
            raise ValueError(
                f"init: batch_size {batch_size} and thread_num {thread_num} must be positive"
            )
        if input_type != 0:
            raise ValueError("init: input_type must be 0, for numbers; there are no lookup tables")
        self._slots = list(map(Slot.of, use_var))
        self._settings = {
            "batch_size": batch_size, "thread_num": thread_num, "use_var": use_var,
            "pipe_command": pipe_command, "fs_name": fs_name, "fs_ugi": fs_ugi,
            "download_cmd": download_cmd,
        }  # fmt: skip

    def set_filelist(self, filelist: Iterable[PathLike]) -> None:
        """Name this rank's files."""
        if isinstance(filelist, str | os.PathLike):
            raise TypeError("set_filelist: give a list of paths, not one path")
        self.filelist = [os.fspath(path) for path in filelist]

    def _read(self, path: str) -> Iterator[Sample]:
        settings = self._settings
        if not self._slots:
            raise ValueError("the dataset has no slots; call init(use_var=[...]) first")
        fetch = shlex.split(settings["download_cmd"])
        if fetch == ["cat"]:
            configs = {"fs.default.name": settings["fs_name"], "hadoop.job.ugi": settings["fs_ugi"]}
            fetch = [*fs_command("hadoop", {k: v for k, v in configs.items() if v}), "-cat"]
        return read_samples(path, self._slots, settings["pipe_command"], fetch)

    def _samples(self) -> Iterable[Sample]:
        """Return the samples of one pass."""
        return itertools.chain.from_iterable(map(self._read, self.filelist))

    def __iter__(self) -> Iterator[dict[str, HostArray]]:
        samples = iter(self._samples())
        while batch := list(itertools.islice(samples, self._settings["batch_size"])):
            columns = zip(self._slots, zip(*batch, strict=True), strict=True)
            yield {slot.name: slot.stacked(column) for slot, column in columns}


class QueueDataset(DatasetBase):
    """Samples that are read from the files, in order, as they are needed."""


class InMemoryDataset(DatasetBase):
    """Samples that are loaded once, and can be shuffled within a rank and among the ranks."""

    def __init__(self) -> None:
        super().__init__()
        self._loaded: list[Sample] | None = None
        self._loading: list[Future[list[Sample]]] | None = None

    def update_settings(self, **kwargs: Any) -> None:  # as `init` takes them
        """Change some of the arguments of `init`."""
        self.init(**(self._settings | kwargs))

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """Begin to load the files in the background, that many at a time."""
        pool = ThreadPoolExecutor(thread_num or self._settings["thread_num"])
        self._loading = [pool.submit(list, self._read(path)) for path in self.filelist]
        pool.shutdown(wait=False)

    def wait_preload_done(self) -> None:
        """Wait for `preload_into_memory`, whose samples replace those in memory."""
        if self._loading is None:
            raise RuntimeError("wait_preload_done: call preload_into_memory first")
        loading, self._loading = self._loading, None
        try:
            self._loaded = [sample for file in loading for sample in file.result()]
        finally:
            for file in loading:
                file.cancel()

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Load the files, in place of what is in memory."""
        self.preload_into_memory()
        self.wait_preload_done()
        if is_shuffle:
            self.local_shuffle()

    def release_memory(self) -> None:
        """Drop the samples."""
        self._loaded = None

    def _samples(self) -> list[Sample]:
        if self._loaded is None:
            raise RuntimeError("the dataset is not in memory; call load_into_memory first")
        return self._loaded

    def local_shuffle(self) -> None:
        """Shuffle this rank's samples, as `yuloh.seed` determines."""
        self._loaded = _shuffled(self._samples())

    def global_shuffle(self, fleet: object = None, thread_num: int = 12) -> None:  # noqa: ARG002
        """Shuffle; with `fleet`, deal the samples out evenly among the ranks.

        They travel by MPI, which needs no `thread_num`.
        """
        self.local_shuffle()
        if fleet is None:
            return
        group, mine, dealt = default_group(), self._samples(), list[Sample]()
        count = group.nranks
        before = sum(gathered(len(mine), group, "global_shuffle")[: group.rank])
        hands = [mine[(rank - before) % count :: count] for rank in range(count)]
        for source in group.ranks:
            hand: list[list[Sample]] = []
            scatter_object_list(hand, hands, source)
            dealt += hand[0]
        self._loaded = _shuffled(dealt)

    def slots_shuffle(self, slots: Sequence[str]) -> None:
        """Shuffle the values of these slots among the samples, to see how much they matter."""
        names, samples = [slot.name for slot in self._slots], self._samples()
        if unknown := set(slots) - set(names):
            raise ValueError(f"slots_shuffle: there is no slot {sorted(unknown)}, only {names}")
        for index in map(names.index, slots):
            for sample, value in zip(samples, _shuffled([s[index] for s in samples]), strict=True):
                sample[index] = value

    def get_memory_data_size(self, fleet: object = None) -> int:
        """Return the number of this rank's samples; with `fleet`, of all ranks'."""
        own = len(self._loaded or ())
        return own if fleet is None else int(np.sum(gathered(own, default_group())))

    def get_shuffle_data_size(self, fleet: object = None) -> int:
        """Return `get_memory_data_size`, since no shuffle is ever under way."""
        return self.get_memory_data_size(fleet)
