"""Computing activations again in the backward pass, to save memory."""

from yuloh.incubate.distributed.fleet._recompute import recompute_hybrid, recompute_sequential

__all__ = ["recompute_hybrid", "recompute_sequential"]
