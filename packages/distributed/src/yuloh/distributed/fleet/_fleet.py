"""One object that sets up every kind of parallelism from a strategy."""

from __future__ import annotations

import copy
import functools
import math
import os
import socket
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Final, Self, TypeVar

from numpy.typing import ArrayLike

import yuloh
from yuloh import Tensor, extend, nn
from yuloh.distributed import _collectives as collectives
from yuloh.distributed import _job, io
from yuloh.distributed._group import (
    default_group,
    restart_process_group,
    shutdown_process_group,
)
from yuloh.distributed._objects import gathered
from yuloh.distributed._wrapping import Wrapper
from yuloh.distributed.fleet._local_steps import local_ways
from yuloh.distributed.fleet._timing import Timings
from yuloh.distributed.fleet._wrappers import HybridParallelOptimizer, MetaParallel, casting
from yuloh.distributed.fleet.base import topology
from yuloh.distributed.fleet.base.distributed_strategy import DistributedStrategy
from yuloh.distributed.fleet.base.role_maker import PaddleCloudRoleMaker, RoleMakerBase
from yuloh.distributed.fleet.base.topology import (
    AXES,
    SHORT_NAMES,
    CommunicateTopology,
    HybridCommunicateGroup,
    ParallelMode,
)
from yuloh.distributed.fleet.base.util_factory import UtilBase
from yuloh.distributed.fleet.layers.mpu.random import model_parallel_random_seed
from yuloh.distributed.fleet.meta_parallel._layers import PipelineLayer
from yuloh.distributed.fleet.meta_parallel._pipeline import PipelineParallel
from yuloh.distributed.fleet.recompute import recompute
from yuloh.distributed.fleet.utils.log_util import set_log_level
from yuloh.distributed.parallel import DataParallel
from yuloh.extend import optimizers as surgery
from yuloh.optimizer import Optimizer

S = TypeVar("S", bound=yuloh.amp.GradScaler)


def _grid(strategy: DistributedStrategy) -> CommunicateTopology:
    hybrid, size = strategy.hybrid_configs, _job.world_size()
    degrees: dict[str, int] = {name: hybrid[f"{name}_degree"] for name in SHORT_NAMES}
    if strategy.tensor_parallel and degrees["mp"] == 1:
        degrees["mp"] = strategy.tensor_parallel_configs["tensor_parallel_degree"]
    for name in ("sharding", "dp", "mp", "pp") if strategy.sharding else ():
        if abs(degrees[name]) == 1 and (degree := strategy.sharding_configs[f"{name}_degree"]) > 1:
            degrees[name] = degree
    degrees = {name: n if name == "dp" else max(n, 1) for name, n in degrees.items()}
    if degrees["dp"] < 0:
        degrees["dp"] = max(size // math.prod(degrees[name] for name in SHORT_NAMES[1:]), 1)
    if math.prod(degrees.values()) != size:
        raise ValueError(f"fleet.init: the degrees {degrees} do not multiply to {size} ranks")
    if degrees["cp"] > 1:
        raise ValueError("fleet.init: there is no cp_degree; use sep_degree, or ContextParallel")
    order = list(dict.fromkeys([*hybrid["order"], *SHORT_NAMES]))
    if len(order) > len(AXES):
        raise ValueError(f"fleet.init: order may name only {SHORT_NAMES}, not {hybrid['order']}")
    names = dict(zip(SHORT_NAMES, AXES, strict=True))
    return CommunicateTopology([names[name] for name in order], [degrees[name] for name in order])


def _cast(
    strategy: DistributedStrategy,
    forward: Callable[..., object],
    /,
    *args: object,
    **kwargs: object,
) -> object:
    with casting(strategy):
        return forward(*args, **kwargs)


class Fleet(Timings):
    """The state of `fleet`. The module's functions are the methods of one of these."""

    def __init__(self) -> None:
        self._strategy = DistributedStrategy()
        self.util: Final[UtilBase] = UtilBase()
        self._role: RoleMakerBase | None = None
        self._optimizer: HybridParallelOptimizer | None = None
        self._scaler: yuloh.amp.GradScaler | None = None
        self._hosts: list[tuple[str, int]] = []  # each rank's host and device

    def init(
        self,
        role_maker: RoleMakerBase | None = None,
        is_collective: bool = False,
        strategy: DistributedStrategy | None = None,
        log_level: int | str = "INFO",
    ) -> Self:
        """Join the job, and make the groups that `strategy` asks for. All ranks call this.

        Examples:
            >>> from yuloh.distributed import fleet
            >>> _ = fleet.init(is_collective=True)
            >>> fleet.get_hybrid_communicate_group().get_data_parallel_world_size()
            1
        """
        if not isinstance(role_maker, RoleMakerBase | None):
            raise ValueError(f"fleet.init: {role_maker!r} is no role maker")
        if not isinstance(strategy, DistributedStrategy | None):
            raise TypeError(f"fleet.init: {strategy!r} is no DistributedStrategy")
        chosen, role = (
            strategy or DistributedStrategy(),
            role_maker or PaddleCloudRoleMaker(is_collective),
        )
        set_log_level(log_level)
        groups = HybridCommunicateGroup(_grid(chosen))
        self._strategy, self._role = copy.deepcopy(chosen), role
        self._hosts = gathered(
            (socket.gethostname(), _job.ParallelEnv().device_id), default_group(), "fleet.init"
        )
        seed = chosen.tensor_parallel_configs["tensor_init_seed"]
        if groups.get_model_parallel_world_size() > 1 and seed != -1:
            model_parallel_random_seed(seed)
        return self

    def get_hybrid_communicate_group(self) -> HybridCommunicateGroup:
        """Return this rank's groups."""
        if (groups := topology.current()) is None:
            raise RuntimeError("call fleet.init first")
        return groups

    def get_hybrid_parallel_topology(self) -> CommunicateTopology:
        """Return the grid of ranks."""
        return self.get_hybrid_communicate_group().topology()

    def distributed_model(self, model: nn.Layer) -> Wrapper:
        """Return `model` ready for training. For a `PipelineLayer` that is a `PipelineParallel`."""
        groups, strategy = self.get_hybrid_communicate_group(), self._strategy
        if strategy.sync_batch_norm:
            if groups.get_data_parallel_world_size() != groups.nranks:
                raise ValueError("distributed_model: sync_batch_norm needs data parallelism alone")
            model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
        if strategy.recompute:
            if not (names := strategy.recompute_configs["checkpoints"]):
                raise ValueError('distributed_model: recompute needs "checkpoints", of sublayers')
            for layer in map(model.get_sublayer, names):
                vars(layer)["forward"] = functools.partial(recompute, layer.forward)
        mode = groups.get_parallel_mode()
        if isinstance(model, PipelineLayer) or mode == ParallelMode.PIPELINE_PARALLEL:
            return PipelineParallel(model, groups, strategy)  # type: ignore[arg-type]  # it checks
        if mode != ParallelMode.DATA_PARALLEL or strategy.fp16_allreduce or local_ways(strategy):
            return MetaParallel(model, groups, strategy)
        fuses = strategy.fuse_all_reduce_ops
        if strategy.amp:
            vars(model)["forward"] = functools.partial(_cast, strategy, model.forward)
        return DataParallel(
            model, None, strategy.fuse_grad_size_in_MB * fuses,
            strategy.last_comm_group_size_MB * fuses, strategy.find_unused_parameters,
            groups.get_data_parallel_group(),
        )  # fmt: skip

    def distributed_optimizer(
        self, optimizer: Optimizer, strategy: DistributedStrategy | None = None
    ) -> HybridParallelOptimizer:
        """Return `optimizer` ready for training. A `strategy` replaces that of `init`.

        If `init` has not been called, this calls it.
        """
        if topology.current() is None:
            self.init(is_collective=True, strategy=strategy)
        groups = self.get_hybrid_communicate_group()
        if strategy is not None:
            self._strategy = copy.deepcopy(strategy)
        self._optimizer = HybridParallelOptimizer(optimizer, groups, self._strategy)
        return self._optimizer

    def distributed_scaler(self, scaler: S) -> S:
        """Return `scaler`, set from `amp_configs` if the strategy has `amp`.

        Any scaler skips a step on all ranks or none, if it is given the distributed optimizer.
        """
        if not isinstance(scaler, yuloh.amp.GradScaler):
            raise TypeError(f"distributed_scaler: {scaler!r} is no GradScaler")
        if self._strategy.amp and scaler.is_enable():
            settings = self._strategy.amp_configs
            state = {key: settings.get(key, value) for key, value in scaler.state_dict().items()}
            scaler.load_state_dict(state | {"scale": settings["init_loss_scaling"]})
        self._scaler = scaler
        return scaler

    def get_loss_scaling(self) -> float:
        """Return the present scale of the last `distributed_scaler`, or 1 without one."""
        state = {} if self._scaler is None else self._scaler.state_dict()
        return float(state["scale"].item()) if state else 1.0

    def minimize(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameter_list: Iterable[Tensor | str] | None = None,
        no_grad_set: Collection[Tensor | str] | None = None,
    ) -> tuple[list[object], surgery.Pairs]:
        """Call `minimize` on the last `distributed_optimizer`."""
        if self._optimizer is None:
            raise RuntimeError("minimize: call fleet.distributed_optimizer first")
        return self._optimizer.minimize(loss, startup_program, parameter_list, no_grad_set)

    def worker_index(self) -> int:
        """Return the number of this process in the job."""
        return _job.world_rank()

    def worker_num(self) -> int:
        """Return the number of processes in the job."""
        return _job.world_size()

    def is_first_worker(self) -> bool:
        """Return whether this is rank 0."""
        return self.worker_index() == 0

    def is_worker(self) -> bool:
        """Return whether this process trains, which all do once `init` has been called."""
        return self._role is not None

    def local_rank(self) -> int:
        """Return the number of this process on its host."""
        return _job.local_rank()

    def worker_endpoints(self, to_string: bool = False) -> list[str] | str:
        """Return the labels of the ranks, in a list or joined by commas."""
        labels = (self._role or RoleMakerBase())._endpoints
        return ",".join(labels) if to_string else list(labels)

    def world_device_ids(self) -> list[list[int]]:
        """Return the devices of the ranks of each host."""
        hosts = dict.fromkeys(host for host, _ in self._hosts)
        return [[device for at, device in self._hosts if at == host] for host in hosts]

    def local_device_ids(self) -> list[int]:
        """Return the devices of the ranks of this host."""
        return [device for host, device in self._hosts if host == socket.gethostname()]

    def node_num(self) -> int:
        """Return the number of hosts."""
        return len(self.world_device_ids()) or 1

    def barrier_worker(self) -> None:
        """Return once every rank has called this."""
        collectives.barrier()

    def all_reduce(self, input: ArrayLike, mode: str = "sum") -> extend.HostArray:
        """Return the "sum", "max" or "min" of every rank's numbers."""
        return self.util.all_reduce(input, mode)

    def _on_first(self, mode: int, write: Callable[[], object]) -> None:
        if mode:
            raise ValueError("mode is for parameter servers, which yuloh does not have")
        if self.is_first_worker():
            write()

    def save_persistables(
        self,
        executor: yuloh.static.Executor,
        dirname: str,
        main_program: yuloh.static.Program | None = None,
        mode: int = 0,
    ) -> None:
        """Do `distributed.io.save_persistables` on the first rank."""
        self._on_first(mode, lambda: io.save_persistables(executor, dirname, main_program))

    def save_inference_model(
        self,
        executor: yuloh.static.Executor,
        dirname: str,
        feeded_var_names: Sequence[str],
        target_vars: Sequence[Tensor],
        main_program: yuloh.static.Program | None = None,
        export_for_deployment: bool = True,
        mode: int = 0,
    ) -> None:
        """Do `static.save_inference_model` on the first rank, as "model" in the folder."""
        if not export_for_deployment:
            raise ValueError("save_inference_model: a saved model is always one for deployment")
        program = main_program or yuloh.static.default_main_program()
        feeds = [program.global_block().var(name) for name in feeded_var_names]
        write = functools.partial(yuloh.static.save_inference_model, program=program)
        prefix = os.path.join(dirname, "model")
        self._on_first(mode, lambda: write(prefix, feeds, list(target_vars), executor))

    def save(
        self,
        dirname: str,
        feed: Sequence[Tensor | str] = (),
        fetch: Sequence[Tensor | str] = (),
        *,
        mode: int = 0,
    ) -> None:
        """Save the main program: as a model from `feed` to `fetch`, or without them its state."""
        executor, block = (
            yuloh.static.Executor(),
            yuloh.static.default_main_program().global_block(),
        )
        if feed or fetch:
            names = [x if isinstance(x, str) else x.name for x in feed]
            targets = [block.var(x) if isinstance(x, str) else x for x in fetch]
            self.save_inference_model(executor, dirname, names, targets, mode=mode)
        else:
            self.save_persistables(executor, dirname, mode=mode)

    def init_worker(self, scopes: None = None) -> None:
        """Connect all groups now, and not at their first use. All ranks call this."""
        if scopes is not None:
            raise ValueError("init_worker: scopes are for parameter servers")
        self.get_hybrid_communicate_group()
        restart_process_group()

    def stop_worker(self) -> None:
        """Finish the communication that is under way, and release all groups' connections."""
        shutdown_process_group()
