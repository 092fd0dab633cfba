"""Automatic parallelism and its checkpoints. As one module they share their starts of ranks."""

import pytest

pytest.register_assert_rewrite("distributed.mesh")

from distributed.mesh.checkpoints import *  # noqa: E402, F403
from distributed.mesh.tensors import *  # noqa: E402, F403
from distributed.mesh.training import *  # noqa: E402, F403
