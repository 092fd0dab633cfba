"""Check that Paddle reads the sharded checkpoints of two ranks here, and the reverse.

Usage: python tools/check_sharded_checkpoints.py PYTHON_WITH_PADDLE
"""

import subprocess
import sys
import tempfile
from pathlib import Path

PRELUDE = """
import numpy as np, {0} as p, {0}.distributed as dist
X = np.arange(35, dtype="float32").reshape(5, 7)
"""
SAVE = """
mesh = dist.ProcessMesh([0, 1])
cut = [dist.shard_tensor(X, mesh, [dist.Shard(axis)]) for axis in (0, 1)]
state = {"a": {"rows": cut[0]}, "columns": cut[1].astype("bfloat16"), "whole": p.to_tensor(X)}
for _ in range(2):
    dist.save_state_dict(state | {"step": 3}, "ours")
"""
LOAD = """
state = {"a.rows": p.zeros([5, 7]), "columns": p.zeros([5, 7], "bfloat16")}
state["whole"] = p.zeros([5, 7])
dist.load_state_dict(state, FOLDER)
for x in *state.values(), *dist.load_merged_state_dict(FOLDER).values():
    assert isinstance(x, int) or (x.astype("float32").numpy() == X).all()
"""


def main(peer: str) -> None:
    """Run the three programs, each of which fails if a value is wrong."""
    ranks = [str(Path(sys.executable).with_name("mpiexec.gforker")), "-n", "2", sys.executable]
    back = 'dist.save_state_dict(state | {"whole": p.to_tensor(X)}, "theirs")'
    with tempfile.TemporaryDirectory() as folder:
        for command, name, text in [
            (ranks, "yuloh", SAVE),
            ([peer], "paddle", LOAD.replace("FOLDER", '"ours"') + back),
            ([sys.executable], "yuloh", LOAD.replace("FOLDER", '"theirs"')),
        ]:
            program = ["env", "UCX_TLS=self,sm", *command, "-c", PRELUDE.format(name) + text]
            subprocess.run(program, cwd=folder, check=True)
    print("Paddle and yuloh read each other's sharded checkpoints.")


if __name__ == "__main__":
    main(sys.argv[1])
