"""`python -m yuloh.distributed.launch`. The attribute of this name is the function."""

from yuloh.distributed._launch.launcher import launch

__all__ = ["launch"]
