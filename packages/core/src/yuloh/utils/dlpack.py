"""Share memory with other libraries by DLPack."""

from yuloh._tensor.exchange import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
