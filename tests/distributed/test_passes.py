"""Named rewritings of programs."""

import numpy as np
import pytest

from yuloh import static
from yuloh.distributed import passes


def test_mixed_precision_passes():
    with static.program_guard(program := static.Program()):
        x = static.data("x", [1, 1])
        y = x @ x
    chosen = [passes.new_pass(f"auto_parallel_{n}", {"dtype": "bfloat16"}) for n in ("amp", "fp16")]
    manager = passes.PassManager(chosen)
    assert manager.apply([program], [None]).passes == chosen[:1]
    [result] = static.Executor().run(program, {"x": np.float32([[1.001]])}, [y])
    assert result == 1  # bfloat16 has nothing between 1 and 1.0078
    with pytest.raises(ValueError, match="cannot follow"):
        chosen[1].apply([program], [None], manager.context)
    with pytest.raises(ValueError, match="no 'fuse_optimizer'"):
        passes.new_pass("fuse_optimizer")
    with pytest.raises(ValueError, match="not 'loss'"):
        passes.new_pass("auto_parallel_amp", {"loss": y})
