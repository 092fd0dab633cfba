"""Computing activations again in the backward pass, to save memory."""

from yuloh.distributed.fleet.recompute import recompute_sequential
from yuloh.incubate.distributed.fleet._hybrid import recompute_hybrid

__all__ = ["recompute_hybrid", "recompute_sequential"]
