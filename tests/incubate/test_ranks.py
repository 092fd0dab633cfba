"""What needs several processes."""

import numpy as np

import yuloh
from distributed.ranks import on_ranks
from yuloh import distributed, incubate
from yuloh.incubate.distributed.utils.io import dist_save


@on_ranks(2)
def test_lamb_follows_the_sum_of_gradients():
    w = yuloh.nn.Parameter(yuloh.to_tensor([1.0, 1.0]))
    lamb = incubate.DistributedFusedLamb(0.1, 0, parameters=[w])
    lamb.apply_gradients([(w, yuloh.to_tensor([[3.0, 1.0], [-1.0, -2.0]][distributed.get_rank()]))])
    np.testing.assert_allclose(w.numpy(), [0.9, 1.1], 1e-5)


@on_ranks(2)
def test_saving(tmp_path):
    rank = distributed.get_rank()
    state = {f"m{rank}": yuloh.full([1], rank), "master_weights": {f"w{rank}": yuloh.ones([1])}}
    dist_save.save(state, tmp_path / f"{rank}.pdopt", gather_to=1, state_type="opt")
    dist_save.save_for_auto_inference(tmp_path / "net", yuloh.nn.Linear(2, 3))
    distributed.barrier()
    whole = yuloh.load(tmp_path / "1.pdopt")
    assert (whole["m0"].item(), whole["m1"].item(), list(whole["master_weights"])) == (
        0,
        1,
        ["w0", "w1"],
    )
    assert not (tmp_path / "0.pdopt").exists()
    layout = yuloh.load(tmp_path / f"net_dist{rank}.pdattr")["weight"]
    assert layout == {"process_shape": [2, 1], "process_group": [0, 1], "dims_mapping": [-1, -1]}
