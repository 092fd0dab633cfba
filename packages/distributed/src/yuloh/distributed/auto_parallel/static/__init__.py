"""Training loops over compiled steps."""

from yuloh.distributed.auto_parallel.static import engine

__all__ = ["engine"]
