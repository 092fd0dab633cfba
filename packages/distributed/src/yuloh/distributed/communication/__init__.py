"""The modules under which Paddle keeps groups, reductions and the stream forms of collectives."""

from yuloh.distributed.communication import group, reduce, stream

__all__ = ["group", "reduce", "stream"]
