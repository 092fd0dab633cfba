"""The order in which a dataset is read, and how it is cut into batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic

import numpy as np
from typing_extensions import TypeVar

from yuloh._array.protocol import HostArray
from yuloh._job import job_position
from yuloh._ops.generators import Generator
from yuloh._tensor import Tensor
from yuloh.io._common import count, shuffler

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True, default=Any)  # `class Mine(Sampler)` says nothing of items


def batched(items: Iterable[T], size: int, drop_last: bool) -> Iterator[list[T]]:
    """Yield lists of `size` items. The last may be shorter, or else is dropped."""
    remaining = iter(items)
    while len(batch := list(itertools.islice(remaining, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def _batch_count(samples: int, size: int, drop_last: bool) -> int:
    return samples // size if drop_last else -(-samples // size)


class Sampler(Generic[T_co]):
    """An order of indices. A subclass defines `__iter__`, and `__len__` if it knows it."""

    def __init__(self, data_source: Sized | None = None) -> None:
        self.data_source: Sized | None = data_source

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler[int]):
    """Every index of `data_source`, in order."""

    data_source: Sized

    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices of `data_source`, by default all, in a new order each time.

    `generator` is a `yuloh.Generator` to draw from, or an iterable that gives the indices itself.

    Examples:
        >>> sorted(yuloh.io.RandomSampler(range(4)))
        [0, 1, 2, 3]
    """

    data_source: Sized

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | Iterable[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement: bool = replacement
        self.generator: Generator | Iterable[int] | None = generator
        self._num_samples = None if num_samples is None else count(self, "num_samples", num_samples)
        if num_samples is not None and not replacement and num_samples > len(data_source):
            raise ValueError(
                f"RandomSampler: {num_samples} samples cannot be drawn from {len(data_source)} "
                "without replacement"
            )

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return self._num_samples or len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        if isinstance(self.generator, Iterable):
            return itertools.islice(self.generator, len(self))
        rng, total = shuffler(self.generator), len(self.data_source)
        return map(int, rng.choice(total, len(self), self.replacement))

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given `indices`, in a new order each time."""

    def __init__(self, indices: Sequence[int] | HostArray) -> None:
        if not len(indices):
            raise ValueError("SubsetRandomSampler: there must be at least one index")
        super().__init__()
        self.indices: Sequence[int] | HostArray = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in shuffler().permutation(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight.

    Examples:
        >>> list(yuloh.io.WeightedRandomSampler([0, 5, 0], 3))
        [1, 1, 1]
    """

    def __init__(
        self,
        weights: Sequence[float] | HostArray | Tensor,
        num_samples: int,
        replacement: bool = True,
    ) -> None:
        super().__init__()
        self.weights: Sequence[float] | HostArray | Tensor = weights
        self.num_samples: int = count(self, "num_samples", num_samples)
        self.replacement: bool = replacement
        self._chances()

    def _chances(self) -> HostArray:
        weights = np.asarray(self.weights, np.float64)
        if weights.ndim != 1:
            problem = f"weights must have one axis, not the shape {list(weights.shape)}"
        elif (bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))).size:
            problem = f"weight {bad[0]} is {weights[bad[0]]}, but must be finite and not negative"
        elif np.count_nonzero(weights) < (needed := 1 if self.replacement else self.num_samples):
            problem = f"{needed} of the weights must be above 0, not {np.count_nonzero(weights)}"
        else:
            scaled = weights / weights.max()  # the sum itself could overflow
            return np.asarray(scaled / scaled.sum())
        raise ValueError(f"WeightedRandomSampler: {problem}")

    def __iter__(self) -> Iterator[int]:
        chances = self._chances()
        return map(int, shuffler().choice(len(chances), len(self), self.replacement, chances))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices, of a `dataset` or from a `sampler`.

    Examples:
        >>> list(yuloh.io.BatchSampler(range(5), batch_size=2))
        [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Iterable[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if sampler is None and dataset is not None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif sampler is None or dataset is not None:
            raise ValueError("BatchSampler: give either a dataset or a sampler")
        elif shuffle:
            raise ValueError("BatchSampler: a sampler decides the order, so shuffle must be False")
        super().__init__(dataset)
        self.sampler: Iterable[int] = sampler
        self.batch_size: int = count(self, "batch_size", batch_size)
        self.shuffle: bool = shuffle
        self.drop_last: bool = drop_last
        self._acc_steps = 1  # libraries multiply the batch size by it, or set it to have that done

    def __iter__(self) -> Iterator[list[int]]:
        return batched(self.sampler, self.batch_size * self._acc_steps, self.drop_last)

    def __len__(self) -> int:
        if not isinstance(self.sampler, Sized):
            raise TypeError(f"BatchSampler: its {type(self.sampler).__name__} has no length")
        return _batch_count(len(self.sampler), self.batch_size * self._acc_steps, self.drop_last)


class DistributedBatchSampler(BatchSampler):
    """The batches of process `rank` among `num_replicas`, which by default the launcher states.

    Every process gets as many samples as the others, so a few may be read twice. All shuffle
    alike, by the number of the epoch, which each shuffled pass advances.

    Examples:
        >>> list(yuloh.io.DistributedBatchSampler(range(7), 2, num_replicas=2, rank=1))
        [[2, 3], [6, 0]]
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        super().__init__(dataset, None, shuffle, batch_size, drop_last)
        if num_replicas is None:
            num_replicas = job_position().size
        if rank is None:
            rank = job_position().rank
        self.dataset: Sized = dataset
        self.nranks: int = count(self, "num_replicas", num_replicas)
        self.local_rank: int = count(self, "rank", rank, 0)
        if rank >= num_replicas:
            raise ValueError(f"DistributedBatchSampler: rank {rank} is not below {num_replicas}")
        self.epoch: int = 0
        self.num_samples: int = _batch_count(len(dataset), self.nranks, False)
        self.total_size: int = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass shuffle as that of `epoch` does."""
        self.epoch = count(self, "epoch", epoch, 0)

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)  # the very order that Paddle has
            self.epoch += 1
        # The processes take whole batches in turn, and then divide the rest.
        turns = self.num_samples // self.batch_size
        whole, rest = np.split(order, [turns * self.nranks * self.batch_size])
        mine = whole.reshape(turns, self.nranks, self.batch_size)[:, self.local_rank]
        last = np.split(rest, self.nranks)[self.local_rank]
        indices = [*mine.ravel().tolist(), *last.tolist()]
        yield from batched(indices, self.batch_size * self._acc_steps, self.drop_last)

    def __len__(self) -> int:
        return _batch_count(self.num_samples, self.batch_size * self._acc_steps, self.drop_last)
