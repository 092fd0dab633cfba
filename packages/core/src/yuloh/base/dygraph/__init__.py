"""Eager mode under its older name."""

from yuloh.base.dygraph.base import enabled, guard, no_grad

__all__ = ["enabled", "guard", "no_grad"]
