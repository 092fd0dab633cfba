"""Training through a pipeline, one micro-batch forward and then one backward at each stage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import yuloh
from yuloh import Tensor, extend
from yuloh.distributed import _functional as functional
from yuloh.distributed._group import Group, new_group
from yuloh.distributed._nests import items_in, mapped
from yuloh.distributed._objects import broadcasted, received_object, send_object
from yuloh.distributed.fleet._wrappers import MetaParallel, casting
from yuloh.distributed.fleet.base.distributed_strategy import DistributedStrategy
from yuloh.distributed.fleet.base.topology import HybridCommunicateGroup
from yuloh.distributed.fleet.meta_parallel._layers import PipelineLayer
from yuloh.extend import Spec, shape_of
from yuloh.optimizer import Optimizer
from yuloh.optimizer.lr import LRScheduler


class _Blank:
    """What is sent ahead in the place of a tensor."""

    def __init__(self, x: Tensor) -> None:
        self.shape, self.dtype, self.wants_grad = shape_of(x), x.dtype, not x.stop_gradient


def _tracked(value: object) -> list[Tensor]:
    return [x for x in items_in(Tensor, value) if not x.stop_gradient]


class Turn(NamedTuple):
    """One micro-batch's way through one of a rank's runs of layers."""

    forward: bool
    batch: int
    chunk: int


def schedule(stage: int, stages: int, chunks: int, batches: int, mode: str) -> list[Turn]:
    """Return what `stage` does, in order. Under "1F1B" few micro-batches are under way at once."""
    total = batches * chunks

    def turn(index: int, forward: bool) -> Turn:
        lap, within = divmod(index, stages * chunks)
        chunk, offset = divmod(within, stages)
        return Turn(forward, lap * stages + offset, chunk if forward else chunks - 1 - chunk)

    later = stages - stage - 1
    ahead = later if chunks == 1 else 2 * later + (chunks - 1) * stages
    ahead = min(ahead, total) if mode == "1F1B" else total
    steady = [t for i in range(ahead, total) for t in (turn(i, True), turn(i - ahead, False))]
    last = [turn(index, False) for index in range(total - ahead, total)]
    return [*(turn(index, True) for index in range(ahead)), *steady, *last]


class _Link:
    """The way to the neighbouring stages.

    NCCL blocks in a send, so each waits for the next receive and goes with it. That order holds
    for one run of layers on a rank. With several, sends go through main memory and never block.
    """

    def __init__(self, group: Group, interleaves: bool) -> None:
        self._interleaves, self._place = interleaves, yuloh.empty([0]).place
        self._groups = {True: group, False: new_group(group.ranks) if interleaves else group}
        self._outlines = new_group(group.ranks)
        self._neighbours = {
            on: group.ranks[(group.rank + (1 if on else -1)) % group.nranks] for on in (True, False)
        }
        self._waiting: list[tuple[Tensor, int]] = []
        functional.all_reduce(yuloh.zeros([1]), group)  # NCCL connects only when all take part

    def send(self, tensors: Sequence[Tensor], forward: bool) -> None:
        parcels = [(x.detach(), self._neighbours[forward]) for x in tensors]
        if self._interleaves:
            parcels = [(x.cpu(), rank) for x, rank in parcels]
            functional.exchange(parcels, [], self._groups[forward], yuloh.CPUPlace(), waits=False)
        else:
            self._waiting += parcels

    def receive(self, likes: Sequence[Tensor | _Blank] = (), forward: bool = True) -> list[Tensor]:
        """Do the sends that are waiting, and return tensors like these."""
        source = self._neighbours[not forward]
        wanted = [(Spec(tuple(x.shape), x.dtype), source) for x in likes]
        sends, self._waiting = self._waiting, []
        if not (sends or wanted):
            return []
        place = yuloh.CPUPlace() if self._interleaves else self._place
        arrived = functional.exchange(sends, wanted, self._groups[forward], place)
        return [x if place == self._place else x.to(self._place) for x in arrived]

    def send_on(self, output: object) -> None:
        send_object(mapped(_Blank, Tensor, output), self._outlines, self._neighbours[True])
        self.send(items_in(Tensor, output), forward=True)

    def take_input(self) -> object:
        outline = received_object(self._outlines, self._neighbours[False])
        blanks = items_in(_Blank, outline)
        tensors = dict(zip(blanks, self.receive(blanks), strict=True))
        for blank, x in tensors.items():
            x.stop_gradient = not blank.wants_grad
        return mapped(tensors.__getitem__, _Blank, outline)


class PipelineParallel(MetaParallel):
    """Runs batches through the stages of `layers`, cut into the strategy's `accumulate_steps`.

    `data` is a pair of the inputs and the labels, or an iterator of such pairs for micro-batches.
    Only the first stage reads the inputs, and only the last the labels.
    """

    _layers: PipelineLayer

    def __init__(
        self, layers: PipelineLayer, hcg: HybridCommunicateGroup, strategy: DistributedStrategy
    ) -> None:
        if not isinstance(layers, PipelineLayer):
            raise TypeError(f"a pipeline needs a PipelineLayer, not a {type(layers).__name__}")
        super().__init__(layers, hcg, strategy)
        self.pp_group: Group = hcg.get_pipe_parallel_group()
        self.num_stages: int = self.pp_group.nranks
        self.stage_id: int = self.pp_group.rank
        self.micro_batch_size: int = strategy.pipeline_configs["micro_batch_size"]
        self.accumulate_steps: int = strategy.pipeline_configs["accumulate_steps"]
        self._mode: str = strategy.pipeline_configs["schedule_mode"]
        extend.check_choice("schedule_mode", self._mode, ("1F1B", "FThenB", "F-then-B"))
        self._chunks = layers.get_num_virtual_stages() if self.num_stages > 1 else 1
        if layers._line != self.pp_group.ranks:
            raise ValueError(
                f"the layers were built for the ranks {layers._line}, not {self.pp_group.ranks}"
            )
        self._link = _Link(self.pp_group, self._chunks > 1)

    def is_pipeline_first_stage(self) -> bool:
        """Return whether this rank reads the inputs."""
        return self.stage_id == 0

    def is_pipeline_last_stage(self) -> bool:
        """Return whether this rank computes the loss."""
        return self.stage_id == self.num_stages - 1

    def _micro(self, value: object, index: int) -> object:
        count, size = self.accumulate_steps, self.micro_batch_size
        if isinstance(value, Tensor):
            if shape_of(value)[:1] != (count * size,):
                raise ValueError(
                    f"a batch must have accumulate_steps * micro_batch_size = {count} * {size} "
                    f"samples, not shape {list(shape_of(value))}"
                )
            return value[index * size : (index + 1) * size]
        if isinstance(value, list):  # it is cut already
            if len(value) != count:
                raise ValueError(f"a list must have {count} micro-batches; use a tuple for fields")
            return value[index]
        if isinstance(value, Mapping):
            return {key: self._micro(item, index) for key, item in value.items()}
        return tuple(self._micro(x, index) for x in value) if isinstance(value, tuple) else value

    def _micro_batches(self, data: object) -> list[Sequence[object]]:
        reads = self.is_pipeline_first_stage(), self.is_pipeline_last_stage()
        steps = range(self.accumulate_steps)
        if not any(reads):
            return []
        if isinstance(data, Iterator):
            return [next(data) for _ in steps]
        if not isinstance(data, Sequence) or len(data) != 2:
            raise TypeError("data must be a pair of the inputs and the labels")
        parts = [part if read else None for part, read in zip(data, reads, strict=True)]
        return [[self._micro(part, index) for part in parts] for index in steps]

    def _run(
        self, data: object, loss_fn_idx: int | None, scaler: yuloh.amp.GradScaler | None = None
    ) -> list[Any]:  # the last stage's outputs or losses
        count, link, trains = self.accumulate_steps, self._link, yuloh.is_grad_enabled()
        if count < 1 or (self._chunks > 1 and count % self.num_stages):
            raise ValueError(f"accumulate_steps of {count} do not fill {self.num_stages} stages")
        if loss_fn_idx is not None and self.is_pipeline_last_stage() and not self._layers._loss_fn:
            raise ValueError("the PipelineLayer has no loss_fn")
        batches, results = self._micro_batches(data), []
        under_way: dict[tuple[int, int], tuple[object, object]] = {}
        turns = schedule(self.stage_id, self.num_stages, self._chunks, count, self._mode)
        for forward, batch, chunk in (turn for turn in turns if trains or turn.forward):
            begins = self.is_pipeline_first_stage() and chunk == 0
            ends = self.is_pipeline_last_stage() and chunk == self._chunks - 1
            if begins if forward else ends:
                link.receive()
            if not forward:
                self._backward(*under_way.pop((batch, chunk)), begins, ends, scaler)
                continue
            given = batches[batch][0] if begins else link.take_input()
            with casting(self._strategy):
                output = self._layers(given, chunk if self._chunks > 1 else None)
                if ends and loss_fn_idx is not None:
                    output = self._layers._loss_fn[loss_fn_idx](output, batches[batch][1])
            if ends:
                results.append(mapped(Tensor.detach, Tensor, output))
            else:
                link.send_on(output)
            if trains:
                under_way[batch, chunk] = given, output
        link.receive()
        return results

    def _backward(
        self, given: object, output: object, begins: bool, ends: bool,
        scaler: yuloh.amp.GradScaler | None,
    ) -> None:  # fmt: skip
        if ends:
            if not isinstance(output, Tensor):
                raise TypeError(f"loss_fn must return a Tensor, not {type(output).__name__}")
            share = output / self.accumulate_steps
            (share if scaler is None else scaler.scale(share)).backward()
        elif outputs := _tracked(output):
            yuloh.autograd.backward(outputs, self._link.receive(outputs, forward=False))
        if not begins:
            grads = [(x, extend.read_grad(x)) for x in _tracked(given)]
            self._link.send([yuloh.zeros_like(x) if g is None else g for x, g in grads], False)

    def _shared_loss(self, losses: list[Tensor], each: bool = False) -> Tensor:
        shared = broadcasted([x.cpu() for x in losses], self.pp_group, self.pp_group.ranks[-1])
        together = yuloh.stack(shared).to(yuloh.get_device())
        return together if each else yuloh.mean(together, 0)

    def forward_backward_pipeline(
        self,
        data: object,
        scaler: yuloh.amp.GradScaler | None = None,
        *,
        loss_fn_idx: int = 0,
        return_micro_batch_loss: bool = False,
    ) -> Tensor:
        """Add the gradients of one batch to the parameters', and return its loss on every stage."""
        shared = [weight for weights, _ in self._layers._shared for weight in weights]
        earlier = list(map(extend.read_grad, shared))  # the stages have added these up already
        for weight in shared:
            weight.clear_gradient(False)
        with yuloh.enable_grad():
            losses = self._run(data, loss_fn_idx, scaler)
        self._layers.allreduce_shared_weight_gradients()
        with yuloh.no_grad():
            for weight, grad in zip(shared, earlier, strict=True):
                if grad is not None:
                    weight.grad = grad if weight.grad is None else weight.grad + grad
        return self._shared_loss(losses, return_micro_batch_loss)

    def train_batch(
        self,
        data: object,
        optimizer: Optimizer,
        lr_scheduler: LRScheduler | None = None,
        scaler: yuloh.amp.GradScaler | None = None,
        loss_fn_idx: int = 0,
        return_micro_batch_loss: bool = False,
    ) -> Tensor:
        """Take one step with the distributed `optimizer`, and return the mean loss."""
        self.train()
        loss = self.forward_backward_pipeline(
            data, scaler, loss_fn_idx=loss_fn_idx, return_micro_batch_loss=return_micro_batch_loss
        )
        if scaler is None:
            optimizer.step()
        else:
            scaler.step(optimizer)
            scaler.update()
        optimizer.clear_grad()
        if lr_scheduler is not None:
            lr_scheduler.step()
        return loss

    def eval_batch(
        self,
        data: object,
        compute_loss: bool = False,
        loss_fn_idx: int = 0,
        return_host_tensor: bool = False,
    ) -> Any:  # whatever the last layer gives
        """Return the mean loss on every stage, or else each micro-batch's output on the last."""
        self.eval()
        with yuloh.no_grad():
            results = self._run(data, loss_fn_idx if compute_loss else None)
        found = self._shared_loss(results) if compute_loss else results
        return mapped(Tensor.cpu, Tensor, found) if return_host_tensor else found
