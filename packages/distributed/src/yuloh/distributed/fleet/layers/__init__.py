"""Layers that are cut among ranks."""

from yuloh.distributed.fleet.layers import mpu

__all__ = ["mpu"]
