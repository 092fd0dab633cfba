"""The loader: a dataset, an order and workers, put together."""

from __future__ import annotations

import itertools
import os
from collections import abc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

from yuloh._array.places import CPU, Place, PlaceLike, as_place
from yuloh._engine.programs import outside_programs
from yuloh._engine.spans import waits
from yuloh._ops.generators import Generator
from yuloh._tensor import Tensor
from yuloh.io._collation import as_tensors
from yuloh.io._common import Indexed, NoLengthError, count
from yuloh.io._datasets import IterableDataset
from yuloh.io._pool import Pool
from yuloh.io._reading import CollateFn, End, Reading, Recipe, Task
from yuloh.io._samplers import BatchSampler, RandomSampler, SequenceSampler
from yuloh.io._worker import Job


def _one_place(places: PlaceLike | Sequence[PlaceLike] | None) -> Place:
    if isinstance(places, Place | str | None):
        return as_place(places)
    if len(places) != 1:
        raise ValueError(f"DataLoader: a loader serves one device, not {len(places)}")
    return as_place(places[0])


class _Pass(Iterator[Any]):
    """The batches of one pass. It has the loader's length, which progress bars ask for."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader, self._batches = loader, loader._batches()

    def __next__(self) -> Any:
        with outside_programs():  # a dataset may compute with tensors
            return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """End the pass, and its workers."""
        self._batches.close()


class DataLoader:
    """Reads `dataset` in batches of tensors. `yuloh.seed` fixes the order and the workers' seeds.

    `batch_size=None` passes samples on one by one. `collate_fn` makes a batch from a list of
    samples, in place of `default_collate_fn`. With a `feed_list` and `return_list=False`, a batch
    is a dict that `Executor.run` takes as its feed.

    `num_workers` processes each keep `prefetch_factor` batches ready, and with `use_buffer_reader`
    `reader_buffer_size` more between them. An exception in one is raised here, as is its death,
    or a wait of more than `timeout` seconds. Without workers nothing is read ahead.

    Examples:
        >>> pairs = [(np.full(2, i, "float32"), i) for i in range(5)]
        >>> [(len(x), y.tolist()) for x, y in yuloh.io.DataLoader(pairs, batch_size=3)]
        [(3, [0, 1, 2]), (2, [3, 4])]
    """

    def __init__(
        self,
        dataset: Indexed[object],
        feed_list: Sequence[Tensor] | None = None,
        places: PlaceLike | Sequence[PlaceLike] | None = None,
        return_list: bool = True,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: CollateFn | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if not hasattr(dataset, "__getitem__"):
            raise TypeError(f"DataLoader: dataset must be a Dataset, not {type(dataset).__name__}")
        if isinstance(dataset, IterableDataset) and (shuffle or batch_sampler is not None):
            raise ValueError("DataLoader: a stream has its own order: no shuffle, no batch_sampler")
        if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
            raise ValueError("DataLoader: batch_sampler decides batch_size, shuffle and drop_last")
        if batch_size is None and drop_last:
            raise ValueError("DataLoader: drop_last needs a batch_size")
        if not timeout >= 0:
            raise ValueError(f"DataLoader: timeout must be 0 or more seconds, not {timeout}")
        if batch_size is not None:
            batch_size = count(self, "batch_size", batch_size)
        self.dataset: Indexed[Any] = dataset  # the caller knows what its samples are
        self.feed_list: Sequence[Tensor] | None = feed_list
        self.places: list[Place] = [_one_place(places)]
        self.return_list: bool = return_list
        self.batch_size: int | None = batch_size if batch_sampler is None else None
        self.drop_last: bool = drop_last
        self.collate_fn: CollateFn | None = collate_fn
        self.num_workers: int = count(self, "num_workers", num_workers, 0)
        self.use_buffer_reader: bool = use_buffer_reader
        self.reader_buffer_size: int = count(self, "reader_buffer_size", reader_buffer_size)
        self.prefetch_factor: int = count(self, "prefetch_factor", prefetch_factor)
        self.use_shared_memory: bool = use_shared_memory
        self.timeout: float = timeout
        self.worker_init_fn: Callable[[int], object] | None = worker_init_fn
        if batch_size and batch_sampler is None and not isinstance(dataset, IterableDataset):
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.batch_sampler: Iterable[Sequence[int]] | None = batch_sampler
        self._shuffle = shuffle
        self._persistent_workers = persistent_workers
        self._idle: Pool | None = None

    def _tasks(self) -> Iterable[Task]:
        if isinstance(self.dataset, IterableDataset):
            return itertools.repeat(self.batch_size or 1)
        if self.batch_sampler is not None:
            return self.batch_sampler
        return (RandomSampler if self._shuffle else SequenceSampler)(self.dataset)

    def __len__(self) -> int:
        tasks = self._tasks()
        if not isinstance(tasks, Sized):
            raise NoLengthError("DataLoader: the number of batches of a stream is not known")
        return len(tasks)

    def _from_here(self, recipe: Recipe) -> Iterator[object]:
        reading = Reading(recipe)
        for task in self._tasks():
            if (batch := reading.make(task)) is End:
                return
            yield batch

    def _from_workers(self, recipe: Recipe, seed: int) -> Iterator[object]:
        # A pass takes the pool away, so that two passes at once never share workers.
        pool, self._idle = self._idle, None
        if pool is None or pool.owner != os.getpid():
            pool = Pool(Job(recipe, self.num_workers, self.worker_init_fn, self.use_shared_memory))
        buffered = self.reader_buffer_size if self.use_buffer_reader else 0
        ahead = self.prefetch_factor + buffered // self.num_workers
        try:
            yield from pool.batches(self._tasks(), seed, ahead, self.timeout)
        except BaseException:
            pool.close(at_once=True)
            raise
        if self._persistent_workers:
            self._idle = pool
        else:
            pool.close(at_once=False)

    def _feed(self, batch: object, inputs: Sequence[Tensor]) -> dict[str, object]:
        fields = list(batch.values()) if isinstance(batch, Mapping) else batch
        fields = fields if isinstance(fields, list) else [fields]
        if len(fields) != len(inputs):
            raise ValueError(
                f"DataLoader: a batch has {len(fields)} fields, but feed_list has {len(inputs)}"
            )
        return {tensor.name: field for tensor, field in zip(inputs, fields, strict=True)}

    def __iter__(self) -> Iterator[Any]:  # a batch is shaped by the dataset and by `collate_fn`
        return _Pass(self)

    def _batches(self) -> abc.Generator[object, None, None]:
        batched = self.batch_sampler is not None or self.batch_size is not None
        recipe = Recipe(self.dataset, self.collate_fn, batched, self.drop_last)
        seed = Generator(CPU).random()  # drawn without workers too, to leave the shuffle the same
        # Arrays from the user's own code may be the memory of the dataset.
        owned = self.num_workers > 0 or (batched and self.collate_fn is None)
        raws = self._from_workers(recipe, seed) if self.num_workers else self._from_here(recipe)
        for raw in waits(raws, "DataLoader"):
            batch = as_tensors(raw, self.places[0], owned=owned)
            fed = None if self.return_list else self.feed_list
            yield self._feed(batch, fed) if fed else batch

    def __call__(self) -> Iterator[Any]:
        """Start a pass, as `iter` does."""
        return iter(self)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_idle": None}  # a copy starts workers of its own
