"""The layer `FusedDropoutAdd`."""

from yuloh.incubate.nn._simple import FusedDropoutAdd

__all__ = ["FusedDropoutAdd"]
