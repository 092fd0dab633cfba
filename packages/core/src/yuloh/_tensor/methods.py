"""The operations that are also methods, one line each."""

from typing import Final

from yuloh._engine.tensor import TensorBase
from yuloh._ops import affine as _affine
from yuloh._ops import arithmetic as _arithmetic
from yuloh._ops import bessel as _bessel
from yuloh._ops import bounds as _bounds
from yuloh._ops import calculus as _calculus
from yuloh._ops import comparison as _comparison
from yuloh._ops import complex_parts as _complex_parts
from yuloh._ops import contraction as _contraction
from yuloh._ops import creation as _creation
from yuloh._ops import diagonal_views as _diagonal_views
from yuloh._ops import discrete_sampling as _discrete_sampling
from yuloh._ops import exponentials as _exponentials
from yuloh._ops import floats as _floats
from yuloh._ops import gamma as _gamma
from yuloh._ops import gathering as _gathering
from yuloh._ops import histograms as _histograms
from yuloh._ops import index_updates as _index_updates
from yuloh._ops import joining as _joining
from yuloh._ops import logic as _logic
from yuloh._ops import masking as _masking
from yuloh._ops import matmul as _matmul
from yuloh._ops import matrices as _matrices
from yuloh._ops import measures as _measures
from yuloh._ops import memory_views as _memory_views
from yuloh._ops import norms as _norms
from yuloh._ops import predicates as _predicates
from yuloh._ops import products as _products
from yuloh._ops import reduction as _reduction
from yuloh._ops import repeating as _repeating
from yuloh._ops import rounding as _rounding
from yuloh._ops import sampling as _sampling
from yuloh._ops import scans as _scans
from yuloh._ops import scattering as _scattering
from yuloh._ops import searching as _searching
from yuloh._ops import selection as _selection
from yuloh._ops import shaping as _shaping
from yuloh._ops import similar as _similar
from yuloh._ops import slicing as _slicing
from yuloh._ops import softmax as _softmax
from yuloh._ops import sorting as _sorting
from yuloh._ops import special as _special
from yuloh._ops import splitting as _splitting
from yuloh._ops import statistics as _statistics
from yuloh._ops import trigonometry as _trigonometry
from yuloh._ops import uniqueness as _uniqueness
from yuloh._ops.linalg import covariance as _linalg_covariance
from yuloh._ops.linalg import eigen as _linalg_eigen
from yuloh._ops.linalg import factors as _linalg_factors
from yuloh._ops.linalg import functions as _linalg_functions
from yuloh._ops.linalg import singular as _linalg_singular
from yuloh._ops.linalg import systems as _linalg_systems
from yuloh._ops.spectral import short_time as _spectral_short_time
from yuloh._tensor import assignment as _assignment
from yuloh._tensor import conversion as _conversion
from yuloh._tensor import devices as _devices
from yuloh._tensor import gradients as _gradients
from yuloh._tensor import memory as _memory
from yuloh._tensor import numeric_types as _numeric_types
from yuloh._tensor import sparsity as _sparsity
from yuloh._tensor import values as _values


class Methods(TensorBase):
    """Signatures, overloads and docstrings follow from the functions."""

    __slots__ = ()

    add_n: Final = _affine.add_n
    increment: Final = _affine.increment
    lerp: Final = _affine.lerp
    lerp_: Final = _affine.lerp_
    scale: Final = _affine.scale
    scale_: Final = _affine.scale_

    abs: Final = _arithmetic.abs
    abs_: Final = _arithmetic.abs_
    add: Final = _arithmetic.add
    add_: Final = _arithmetic.add_
    conj: Final = _arithmetic.conj
    div: Final = _arithmetic.div
    div_: Final = _arithmetic.div_
    divide: Final = _arithmetic.divide
    divide_: Final = _arithmetic.divide_
    exp: Final = _arithmetic.exp
    exp_: Final = _arithmetic.exp_
    log: Final = _arithmetic.log
    log_: Final = _arithmetic.log_
    maximum: Final = _arithmetic.maximum
    minimum: Final = _arithmetic.minimum
    mul: Final = _arithmetic.mul
    mul_: Final = _arithmetic.multiply_
    multiply: Final = _arithmetic.multiply
    multiply_: Final = _arithmetic.multiply_
    neg: Final = _arithmetic.neg
    neg_: Final = _arithmetic.neg_
    negative: Final = _arithmetic.negative
    pow: Final = _arithmetic.pow
    pow_: Final = _arithmetic.pow_
    reciprocal: Final = _arithmetic.reciprocal
    reciprocal_: Final = _arithmetic.reciprocal_
    rsqrt: Final = _arithmetic.rsqrt
    rsqrt_: Final = _arithmetic.rsqrt_
    sgn: Final = _arithmetic.sgn
    sign: Final = _arithmetic.sign
    sqrt: Final = _arithmetic.sqrt
    sqrt_: Final = _arithmetic.sqrt_
    square: Final = _arithmetic.square
    square_: Final = _arithmetic.square_
    sub: Final = _arithmetic.sub
    sub_: Final = _arithmetic.sub_
    subtract: Final = _arithmetic.subtract
    subtract_: Final = _arithmetic.subtract_
    true_divide: Final = _arithmetic.true_divide

    i0: Final = _bessel.i0
    i0_: Final = _bessel.i0_
    i0e: Final = _bessel.i0e
    i1: Final = _bessel.i1
    i1e: Final = _bessel.i1e

    clamp: Final = _bounds.clamp
    clamp_: Final = _bounds.clip_
    clip: Final = _bounds.clip
    clip_: Final = _bounds.clip_
    fmax: Final = _bounds.fmax
    fmin: Final = _bounds.fmin
    nan_to_num: Final = _bounds.nan_to_num
    nan_to_num_: Final = _bounds.nan_to_num_

    cumulative_trapezoid: Final = _calculus.cumulative_trapezoid
    diff: Final = _calculus.diff
    trapezoid: Final = _calculus.trapezoid

    eq: Final = _comparison.eq
    equal: Final = _comparison.equal
    equal_: Final = _comparison.equal_
    ge: Final = _comparison.ge
    greater: Final = _comparison.greater
    greater_equal: Final = _comparison.greater_equal
    greater_equal_: Final = _comparison.greater_equal_
    greater_than: Final = _comparison.greater_than
    greater_than_: Final = _comparison.greater_than_
    gt: Final = _comparison.gt
    le: Final = _comparison.le
    less: Final = _comparison.less
    less_: Final = _comparison.less_
    less_equal: Final = _comparison.less_equal
    less_equal_: Final = _comparison.less_equal_
    less_than: Final = _comparison.less_than
    less_than_: Final = _comparison.less_than_
    lt: Final = _comparison.lt
    ne: Final = _comparison.ne
    not_equal: Final = _comparison.not_equal
    not_equal_: Final = _comparison.not_equal_

    angle: Final = _complex_parts.angle
    imag: Final = _complex_parts.imag
    polar: Final = _complex_parts.polar
    real: Final = _complex_parts.real

    tensordot: Final = _contraction.tensordot

    astype: Final = _creation.cast
    cast: Final = _creation.cast
    cast_: Final = _creation.cast_
    clone: Final = _creation.clone
    fill_: Final = _creation.fill_
    zero_: Final = _creation.zero_

    diagonal: Final = _diagonal_views.diagonal
    diagonal_scatter: Final = _diagonal_views.diagonal_scatter
    fill_diagonal_: Final = _diagonal_views.fill_diagonal_
    fill_diagonal_tensor: Final = _diagonal_views.fill_diagonal_tensor
    fill_diagonal_tensor_: Final = _diagonal_views.fill_diagonal_tensor_

    bernoulli_: Final = _discrete_sampling.bernoulli_
    geometric_: Final = _discrete_sampling.geometric_
    multinomial: Final = _discrete_sampling.multinomial
    random_: Final = _discrete_sampling.random_
    top_p_sampling: Final = _discrete_sampling.top_p_sampling

    expm1: Final = _exponentials.expm1
    expm1_: Final = _exponentials.expm1_
    log10: Final = _exponentials.log10
    log10_: Final = _exponentials.log10_
    log1p: Final = _exponentials.log1p
    log1p_: Final = _exponentials.log1p_
    log2: Final = _exponentials.log2
    log2_: Final = _exponentials.log2_
    logaddexp: Final = _exponentials.logaddexp

    copysign: Final = _floats.copysign
    copysign_: Final = _floats.copysign_
    frexp: Final = _floats.frexp
    heaviside: Final = _floats.heaviside
    ldexp: Final = _floats.ldexp
    ldexp_: Final = _floats.ldexp_
    nextafter: Final = _floats.nextafter

    digamma: Final = _gamma.digamma
    digamma_: Final = _gamma.digamma_
    gammainc: Final = _gamma.gammainc
    gammainc_: Final = _gamma.gammainc_
    gammaincc: Final = _gamma.gammaincc
    gammaincc_: Final = _gamma.gammaincc_
    gammaln: Final = _gamma.gammaln
    gammaln_: Final = _gamma.gammaln_
    lgamma: Final = _gamma.lgamma
    lgamma_: Final = _gamma.lgamma_
    multigammaln: Final = _gamma.multigammaln
    multigammaln_: Final = _gamma.multigammaln_
    polygamma: Final = _gamma.polygamma
    polygamma_: Final = _gamma.polygamma_

    gather: Final = _gathering.gather
    gather_nd: Final = _gathering.gather_nd
    index_sample: Final = _gathering.index_sample
    index_select: Final = _gathering.index_select
    multiplex: Final = _gathering.multiplex
    shard_index: Final = _gathering.shard_index
    take: Final = _gathering.take
    take_along_axis: Final = _gathering.take_along_axis
    take_along_dim: Final = _gathering.take_along_dim

    bincount: Final = _histograms.bincount
    histogram: Final = _histograms.histogram
    histogram_bin_edges: Final = _histograms.histogram_bin_edges
    histogramdd: Final = _histograms.histogramdd

    index_add: Final = _index_updates.index_add
    index_add_: Final = _index_updates.index_add_
    index_fill: Final = _index_updates.index_fill
    index_fill_: Final = _index_updates.index_fill_
    index_put: Final = _index_updates.index_put
    index_put_: Final = _index_updates.index_put_

    atleast_1d: Final = _joining.atleast_1d
    atleast_2d: Final = _joining.atleast_2d
    atleast_3d: Final = _joining.atleast_3d
    block_diag: Final = _joining.block_diag
    combinations: Final = _joining.combinations

    corrcoef: Final = _linalg_covariance.corrcoef
    cov: Final = _linalg_covariance.cov

    eig: Final = _linalg_eigen.eig
    eigvals: Final = _linalg_eigen.eigvals
    eigvalsh: Final = _linalg_eigen.eigvalsh

    cholesky: Final = _linalg_factors.cholesky
    cholesky_inverse: Final = _linalg_factors.cholesky_inverse
    cholesky_solve: Final = _linalg_factors.cholesky_solve
    householder_product: Final = _linalg_factors.householder_product
    lu: Final = _linalg_factors.lu
    lu_unpack: Final = _linalg_factors.lu_unpack
    ormqr: Final = _linalg_factors.ormqr
    qr: Final = _linalg_factors.qr

    matrix_power: Final = _linalg_functions.matrix_power
    slogdet: Final = _linalg_functions.slogdet

    lstsq: Final = _linalg_singular.lstsq
    pca_lowrank: Final = _linalg_singular.pca_lowrank
    svd_lowrank: Final = _linalg_singular.svd_lowrank

    inverse: Final = _linalg_systems.inv
    pinv: Final = _linalg_systems.pinv
    solve: Final = _linalg_systems.solve

    bitwise_and: Final = _logic.bitwise_and
    bitwise_and_: Final = _logic.bitwise_and_
    bitwise_invert: Final = _logic.bitwise_invert
    bitwise_invert_: Final = _logic.bitwise_invert_
    bitwise_left_shift: Final = _logic.bitwise_left_shift
    bitwise_left_shift_: Final = _logic.bitwise_left_shift_
    bitwise_not: Final = _logic.bitwise_not
    bitwise_not_: Final = _logic.bitwise_not_
    bitwise_or: Final = _logic.bitwise_or
    bitwise_or_: Final = _logic.bitwise_or_
    bitwise_right_shift: Final = _logic.bitwise_right_shift
    bitwise_right_shift_: Final = _logic.bitwise_right_shift_
    bitwise_xor: Final = _logic.bitwise_xor
    bitwise_xor_: Final = _logic.bitwise_xor_
    logical_and: Final = _logic.logical_and
    logical_and_: Final = _logic.logical_and_
    logical_not: Final = _logic.logical_not
    logical_not_: Final = _logic.logical_not_
    logical_or: Final = _logic.logical_or
    logical_or_: Final = _logic.logical_or_
    logical_xor: Final = _logic.logical_xor
    logical_xor_: Final = _logic.logical_xor_

    argwhere: Final = _masking.argwhere
    masked_fill: Final = _masking.masked_fill
    masked_fill_: Final = _masking.masked_fill_
    masked_scatter: Final = _masking.masked_scatter
    masked_scatter_: Final = _masking.masked_scatter_
    masked_select: Final = _masking.masked_select
    nonzero: Final = _masking.nonzero

    matmul: Final = _matmul.matmul

    diag: Final = _matrices.diag
    diag_embed: Final = _matrices.diag_embed
    diagflat: Final = _matrices.diagflat
    tril: Final = _matrices.tril
    tril_: Final = _matrices.tril_
    triu: Final = _matrices.triu
    triu_: Final = _matrices.triu_
    vander: Final = _matrices.vander

    broadcast_shape: Final = _measures.broadcast_shape
    broadcast_shapes: Final = _measures.broadcast_shapes
    is_empty: Final = _measures.is_empty
    numel: Final = _measures.numel
    rank: Final = _measures.rank

    as_complex: Final = _memory_views.as_complex
    as_real: Final = _memory_views.as_real
    as_strided: Final = _memory_views.as_strided
    resize_: Final = _memory_views.resize_
    set_: Final = _memory_views.set_
    unfold: Final = _memory_views.unfold
    view: Final = _memory_views.view
    view_as: Final = _memory_views.view_as
    view_as_complex: Final = _memory_views.view_as_complex
    view_as_real: Final = _memory_views.view_as_real

    cdist: Final = _norms.cdist
    cond: Final = _norms.cond
    dist: Final = _norms.dist
    norm: Final = _norms.norm
    renorm: Final = _norms.renorm
    renorm_: Final = _norms.renorm_

    allclose: Final = _predicates.allclose
    equal_all: Final = _predicates.equal_all
    isclose: Final = _predicates.isclose
    isfinite: Final = _predicates.isfinite
    isinf: Final = _predicates.isinf
    isnan: Final = _predicates.isnan
    isneginf: Final = _predicates.isneginf
    isposinf: Final = _predicates.isposinf
    isreal: Final = _predicates.isreal
    signbit: Final = _predicates.signbit

    addmm: Final = _products.addmm
    addmm_: Final = _products.addmm_
    baddbmm: Final = _products.baddbmm
    baddbmm_: Final = _products.baddbmm_
    bmm: Final = _products.bmm
    cross: Final = _products.cross
    dot: Final = _products.dot
    inner: Final = _products.inner
    kron: Final = _products.kron
    mm: Final = _products.mm
    multi_dot: Final = _products.multi_dot
    mv: Final = _products.mv
    outer: Final = _products.outer

    all: Final = _reduction.all
    amax: Final = _reduction.amax
    amin: Final = _reduction.amin
    any: Final = _reduction.any
    count_nonzero: Final = _reduction.count_nonzero
    logsumexp: Final = _reduction.logsumexp
    max: Final = _reduction.max
    mean: Final = _reduction.mean
    min: Final = _reduction.min
    nanmean: Final = _reduction.nanmean
    nansum: Final = _reduction.nansum
    sum: Final = _reduction.sum
    trace: Final = _reduction.trace

    broadcast_tensors: Final = _repeating.broadcast_tensors
    broadcast_to: Final = _repeating.broadcast_to
    expand: Final = _repeating.expand
    expand_as: Final = _repeating.expand_as
    flip: Final = _repeating.flip
    reduce_as: Final = _repeating.reduce_as
    repeat: Final = _repeating.repeat
    repeat_interleave: Final = _repeating.repeat_interleave
    reverse: Final = _repeating.reverse
    roll: Final = _repeating.roll
    rot90: Final = _repeating.rot90
    tile: Final = _repeating.tile

    ceil: Final = _rounding.ceil
    ceil_: Final = _rounding.ceil_
    floor: Final = _rounding.floor
    floor_: Final = _rounding.floor_
    floor_divide: Final = _rounding.floor_divide
    floor_divide_: Final = _rounding.floor_divide_
    floor_mod: Final = _rounding.floor_mod
    floor_mod_: Final = _rounding.floor_mod_
    frac: Final = _rounding.frac
    frac_: Final = _rounding.frac_
    gcd: Final = _rounding.gcd
    gcd_: Final = _rounding.gcd_
    lcm: Final = _rounding.lcm
    lcm_: Final = _rounding.lcm_
    mod: Final = _rounding.mod
    mod_: Final = _rounding.mod_
    remainder: Final = _rounding.remainder
    remainder_: Final = _rounding.remainder_
    round: Final = _rounding.round
    round_: Final = _rounding.round_
    trunc: Final = _rounding.trunc
    trunc_: Final = _rounding.trunc_

    cauchy_: Final = _sampling.cauchy_
    exponential_: Final = _sampling.exponential_
    log_normal_: Final = _sampling.log_normal_
    normal_: Final = _sampling.normal_
    uniform_: Final = _sampling.uniform_

    cummax: Final = _scans.cummax
    cummin: Final = _scans.cummin
    cumprod: Final = _scans.cumprod
    cumprod_: Final = _scans.cumprod_
    cumsum: Final = _scans.cumsum
    cumsum_: Final = _scans.cumsum_
    logcumsumexp: Final = _scans.logcumsumexp
    prod: Final = _scans.prod

    put_along_axis: Final = _scattering.put_along_axis
    put_along_axis_: Final = _scattering.put_along_axis_
    scatter: Final = _scattering.scatter
    scatter_: Final = _scattering.scatter_
    scatter_add: Final = _scattering.scatter_add
    scatter_add_: Final = _scattering.scatter_add_
    scatter_nd: Final = _scattering.scatter_nd
    scatter_nd_add: Final = _scattering.scatter_nd_add
    scatter_reduce: Final = _scattering.scatter_reduce
    select_scatter: Final = _scattering.select_scatter
    slice_scatter: Final = _scattering.slice_scatter

    bucketize: Final = _searching.bucketize
    isin: Final = _searching.isin

    where: Final = _selection.where
    where_: Final = _selection.where_

    flatten: Final = _shaping.flatten
    flatten_: Final = _shaping.flatten_
    matrix_transpose: Final = _shaping.matrix_transpose
    moveaxis: Final = _shaping.moveaxis
    permute: Final = _shaping.permute
    ravel: Final = _shaping.ravel
    reshape: Final = _shaping.reshape
    reshape_: Final = _shaping.reshape_
    squeeze: Final = _shaping.squeeze
    squeeze_: Final = _shaping.squeeze_
    swapaxes: Final = _shaping.swapaxes
    swapdims: Final = _shaping.swapdims
    t: Final = _shaping.t
    t_: Final = _shaping.t_
    transpose: Final = _shaping.transpose
    transpose_: Final = _shaping.transpose_
    unflatten: Final = _shaping.unflatten
    unsqueeze: Final = _shaping.unsqueeze
    unsqueeze_: Final = _shaping.unsqueeze_

    create_tensor: Final = _similar.create_tensor
    new_empty: Final = _similar.new_empty
    new_full: Final = _similar.new_full
    new_ones: Final = _similar.new_ones
    new_zeros: Final = _similar.new_zeros

    concat: Final = _slicing.concat
    stack: Final = _slicing.stack

    softmax: Final = _softmax.softmax

    argmax: Final = _sorting.argmax
    argmin: Final = _sorting.argmin
    argsort: Final = _sorting.argsort
    kthvalue: Final = _sorting.kthvalue
    mode: Final = _sorting.mode
    msort: Final = _sorting.msort
    sort: Final = _sorting.sort
    topk: Final = _sorting.topk

    erf: Final = _special.erf
    erfinv: Final = _special.erfinv
    erfinv_: Final = _special.erfinv_
    logit: Final = _special.logit
    logit_: Final = _special.logit_
    sigmoid: Final = _special.sigmoid
    sigmoid_: Final = _special.sigmoid_

    istft: Final = _spectral_short_time.istft
    stft: Final = _spectral_short_time.stft

    chunk: Final = _splitting.chunk
    dsplit: Final = _splitting.dsplit
    hsplit: Final = _splitting.hsplit
    narrow: Final = _splitting.narrow
    slice: Final = _splitting.slice
    split: Final = _splitting.split
    split_with_sizes: Final = _splitting.split_with_sizes
    strided_slice: Final = _splitting.strided_slice
    tensor_split: Final = _splitting.tensor_split
    unbind: Final = _splitting.unbind
    unstack: Final = _splitting.unstack
    vsplit: Final = _splitting.vsplit

    median: Final = _statistics.median
    nanmedian: Final = _statistics.nanmedian
    nanquantile: Final = _statistics.nanquantile
    quantile: Final = _statistics.quantile
    std: Final = _statistics.std
    var: Final = _statistics.var

    acos: Final = _trigonometry.acos
    acos_: Final = _trigonometry.acos_
    acosh: Final = _trigonometry.acosh
    acosh_: Final = _trigonometry.acosh_
    asin: Final = _trigonometry.asin
    asin_: Final = _trigonometry.asin_
    asinh: Final = _trigonometry.asinh
    asinh_: Final = _trigonometry.asinh_
    atan: Final = _trigonometry.atan
    atan2: Final = _trigonometry.atan2
    atan_: Final = _trigonometry.atan_
    atanh: Final = _trigonometry.atanh
    atanh_: Final = _trigonometry.atanh_
    cos: Final = _trigonometry.cos
    cos_: Final = _trigonometry.cos_
    cosh: Final = _trigonometry.cosh
    cosh_: Final = _trigonometry.cosh_
    deg2rad: Final = _trigonometry.deg2rad
    hypot: Final = _trigonometry.hypot
    hypot_: Final = _trigonometry.hypot_
    rad2deg: Final = _trigonometry.rad2deg
    sin: Final = _trigonometry.sin
    sin_: Final = _trigonometry.sin_
    sinc: Final = _trigonometry.sinc
    sinc_: Final = _trigonometry.sinc_
    sinh: Final = _trigonometry.sinh
    sinh_: Final = _trigonometry.sinh_
    stanh: Final = _trigonometry.stanh
    tan: Final = _trigonometry.tan
    tan_: Final = _trigonometry.tan_
    tanh: Final = _trigonometry.tanh
    tanh_: Final = _trigonometry.tanh_

    unique: Final = _uniqueness.unique
    unique_consecutive: Final = _uniqueness.unique_consecutive

    apply: Final = _assignment.apply
    apply_: Final = _assignment.apply_
    copy_: Final = _assignment.copy_
    get_tensor: Final = _assignment.get_tensor
    is_same_shape: Final = _assignment.is_same_shape
    reconstruct_from_: Final = _assignment.reconstruct_from_
    set_tensor: Final = _assignment.set_tensor
    set_value: Final = _assignment.set_value
    value: Final = _assignment.value

    _to: Final = _conversion.to
    bfloat16: Final = _conversion.to_bfloat16
    bool: Final = _conversion.to_bool
    byte: Final = _conversion.to_uint8
    cdouble: Final = _conversion.to_complex128
    cfloat: Final = _conversion.to_complex64
    char: Final = _conversion.to_int8
    complex128: Final = _conversion.to_complex128
    complex64: Final = _conversion.to_complex64
    cpu: Final = _conversion.cpu
    cuda: Final = _conversion.cuda
    double: Final = _conversion.to_float64
    float: Final = _conversion.to_float32
    float16: Final = _conversion.to_float16
    float32: Final = _conversion.to_float32
    float64: Final = _conversion.to_float64
    half: Final = _conversion.to_float16
    int: Final = _conversion.to_int32
    int16: Final = _conversion.to_int16
    int32: Final = _conversion.to_int32
    int64: Final = _conversion.to_int64
    int8: Final = _conversion.to_int8
    long: Final = _conversion.to_int64
    pin_memory: Final = _conversion.pin_memory
    short: Final = _conversion.to_int16
    to: Final = _conversion.to
    type_as: Final = _conversion.type_as
    uint8: Final = _conversion.to_uint8

    get_device: Final = _devices.get_device

    backward: Final = _gradients.backward
    clear_grad: Final = _gradients.clear_gradient
    clear_gradient: Final = _gradients.clear_gradient
    detach: Final = _gradients.detach
    detach_: Final = _gradients.detach_
    gradient: Final = _gradients.gradient
    register_hook: Final = _gradients.register_hook
    requires_grad_: Final = _gradients.requires_grad_
    retain_grads: Final = _gradients.retain_grads

    _is_shared_buffer_with: Final = _memory.shares_storage
    contiguous: Final = _memory.contiguous
    data_ptr: Final = _memory.data_ptr
    dense_dim: Final = _memory.dense_dim
    dim: Final = _memory.dim
    element_size: Final = _memory.element_size
    get_strides: Final = _memory.get_strides
    is_contiguous: Final = _memory.is_contiguous
    is_dense: Final = _memory.is_dense
    is_dist: Final = _memory.is_dist
    is_selected_rows: Final = _memory.is_selected_rows
    is_sparse: Final = _memory.is_sparse
    is_sparse_coo: Final = _memory.is_sparse_coo
    is_sparse_csr: Final = _memory.is_sparse_csr
    ndimension: Final = _memory.dim
    sparse_dim: Final = _memory.sparse_dim
    stride: Final = _memory.stride
    to_dense: Final = _memory.to_dense

    is_complex: Final = _numeric_types.is_complex
    is_floating_point: Final = _numeric_types.is_floating_point
    is_integer: Final = _numeric_types.is_integer
    is_tensor: Final = _numeric_types.is_tensor

    coalesce: Final = _sparsity.coalesce
    cols: Final = _sparsity.cols
    crows: Final = _sparsity.crows
    indices: Final = _sparsity.indices
    is_coalesced: Final = _sparsity.is_coalesced
    nnz: Final = _sparsity.nnz
    rows: Final = _sparsity.rows
    to_sparse_coo: Final = _sparsity.to_sparse_coo
    to_sparse_csr: Final = _sparsity.to_sparse_csr
    values: Final = _sparsity.values

    item: Final = _values.item
    numpy: Final = _values.numpy
    tolist: Final = _values.tolist
