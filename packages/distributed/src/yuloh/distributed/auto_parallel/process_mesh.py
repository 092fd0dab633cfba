"""Meshes."""

from yuloh.distributed.auto_parallel._mesh import ProcessMesh, get_current_process_mesh

__all__ = ["ProcessMesh", "get_current_process_mesh"]
