"""Paddle's switches for compiling a program. Every program is compiled here, in one way."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Final

from yuloh.static._program import Program


class _ReduceStrategy(enum.Enum):
    """How several devices would combine their gradients."""

    AllReduce = 0
    Reduce = 1


@dataclass(kw_only=True)
class BuildStrategy:
    """Hints for `CompiledProgram`, none of which changes a result.

    The compiler always fuses and reuses memory, whatever the switches say. `debug_graphviz_path`
    names a file for the printed program. The switches that ask for several trainers are refused.
    """

    ReduceStrategy: ClassVar[type[_ReduceStrategy]] = _ReduceStrategy

    allow_cuda_graph_capture: bool = False
    async_mode: bool = False
    bkcl_comm_num: int = 1
    build_cinn_pass: bool = False
    cache_runtime_context: bool = False
    debug_graphviz_path: str = ""
    enable_addto: bool = False
    enable_auto_fusion: bool = False
    enable_backward_optimizer_op_deps: bool = True
    enable_inplace: bool = True
    fuse_adamw: bool = False
    fuse_all_optimizer_ops: bool = False
    fuse_all_reduce_ops: bool = True
    fuse_bn_act_ops: bool = False
    fuse_bn_add_act_ops: bool = True
    fuse_broadcast_ops: bool = True
    fuse_dot_product_attention: bool = False
    fuse_elewise_add_act_ops: bool = False
    fuse_gemm_epilogue: bool = False
    fuse_relu_depthwise_conv: bool = False
    fuse_resunit: bool = False
    fused_attention: bool = False
    fused_feedforward: bool = False
    hierarchical_allreduce_inter_nranks: int = 0
    memory_optimize: bool | None = None
    nccl_comm_num: int = 1
    num_trainers: int = 1
    reduce_strategy: _ReduceStrategy = _ReduceStrategy.AllReduce
    sequential_run: bool = False
    sync_batch_norm: bool = False
    trainer_id: int = 0
    trainers_endpoints: Sequence[str] = ()
    use_hierarchical_allreduce: bool = False


class CompiledProgram:
    """A program with hints, which `Executor.run` takes as it takes the program itself."""

    def __init__(
        self, program_or_graph: Program, build_strategy: BuildStrategy | None = None
    ) -> None:
        if not isinstance(program_or_graph, Program):
            kind = type(program_or_graph).__name__
            raise TypeError(f"CompiledProgram: expected a Program, not {kind}")
        strategy = build_strategy or BuildStrategy()
        if strategy.num_trainers > 1 or strategy.trainer_id or len(strategy.trainers_endpoints) > 1:
            raise ValueError(
                "CompiledProgram: a program runs in one process; see yuloh.distributed for more"
            )
        self._program: Final = program_or_graph
        if strategy.debug_graphviz_path:
            Path(strategy.debug_graphviz_path).write_text(str(program_or_graph), encoding="utf-8")
