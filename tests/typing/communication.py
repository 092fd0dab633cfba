"""What a type checker must infer for distributed training."""

from typing import assert_type

import yuloh
import yuloh.distributed as dist
from yuloh import nn
from yuloh.distributed import fleet, rpc


def calls(x: yuloh.Tensor, layer: nn.Linear, adam: yuloh.optimizer.Adam) -> None:
    assert_type(dist.new_group([0]), dist.Group)
    assert_type(dist.all_reduce(x, dist.ReduceOp.MAX, sync_op=False), dist.Task)
    assert_type(rpc.rpc_async("worker", nn.Linear).wait(), nn.Linear)
    assert_type(fleet.utils.recompute(layer.forward, x), yuloh.Tensor)
    assert_type(fleet.get_hybrid_communicate_group().get_model_parallel_group(), dist.Group)
    assert_type(yuloh.DataParallel(layer), dist.DataParallel)
    scaler = yuloh.amp.GradScaler()
    sharded = dist.sharding.group_sharded_parallel(layer, adam, "os", scaler)
    assert_type(sharded[2], yuloh.amp.GradScaler)
    scaler.step(sharded[1])
