"""Learning on graphs: message passing, segment reductions, reindexing and neighbour sampling."""

from yuloh.geometric._messages import send_u_recv, send_ue_recv, send_uv
from yuloh.geometric._reindexing import reindex_graph, reindex_heter_graph
from yuloh.geometric._sampling import sample_neighbors, weighted_sample_neighbors
from yuloh.geometric._segments import segment_max, segment_mean, segment_min, segment_sum

__all__ = [
    "reindex_graph",
    "reindex_heter_graph",
    "sample_neighbors",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_sum",
    "send_u_recv",
    "send_ue_recv",
    "send_uv",
    "weighted_sample_neighbors",
]
