from typing import assert_type

from yuloh import Tensor, geometric, sparse


def check(x: Tensor) -> None:
    assert_type(x.to_sparse_csr().values(), Tensor)
    assert_type(x.nnz(), int)
    assert_type(sparse.nn.SubmConv3D(1, 1, 3)(x), Tensor)
    assert_type(geometric.sample_neighbors(x, x, x), tuple[Tensor, Tensor])
    found = geometric.weighted_sample_neighbors(x, x, x, x, eids=x, return_eids=True)
    assert_type(found, tuple[Tensor, Tensor, Tensor])
