"""Define operations and kinds of arrays. This is all of the engine that other packages may use.

Examples:
    >>> from yuloh import extend
    >>> CUBE = extend.Elementwise(
    ...     "cube",
    ...     dtype=extend.promote,
    ...     scalar=lambda m, x: x * x * x,
    ...     grads=[lambda g, x: 3 * g * x * x],
    ... )
    >>> x = yuloh.to_tensor([2.0], stop_gradient=False)
    >>> [float(g) for g in yuloh.grad(CUBE(x), x)]
    [12.0]
"""

from yuloh._array.dims import below, deferred, differ, is_open, open_dim
from yuloh._array.dtypes import DTypeLike, DTypeName, as_dtype
from yuloh._array.places import Place, PlaceLike, as_place
from yuloh._array.protocol import Array, ArrayType, HostArray, Spec, array_type
from yuloh._engine.backward import after_backward, on_gradient
from yuloh._engine.basics import Reduction, as_type
from yuloh._engine.composite import Composite, composite, fused
from yuloh._engine.compound import CompoundArray, Form, assemble, compound_of, parts_of
from yuloh._engine.derived import derived, frozen
from yuloh._engine.elementwise import Elementwise
from yuloh._engine.errors import check_choice
from yuloh._engine.grads import read_grad
from yuloh._engine.kernels import register_kernel
from yuloh._engine.modes import eagerly, interception, is_tracing
from yuloh._engine.mutation import inplace, rebind, write, write_by
from yuloh._engine.op import Op, Primitive
from yuloh._engine.promotion import Signature, int_to_float, only, promote, to_bool
from yuloh._engine.public import finish, public
from yuloh._engine.tape import Call, record
from yuloh._engine.tensor import (
    CustomArray,
    SpreadArray,
    from_host,
    shape_of,
    to_host,
    types_of,
    wrap,
)
from yuloh._engine.views import View, reshaped, stretched
from yuloh._formats.export.rules import export_rule, foreign
from yuloh._job import job_position
from yuloh._ops.lengths import numbers_of
from yuloh._ops.lookup import in_range
from yuloh._ops.nn.geometry import Padding, padding_for, parsed_padding, per_axis
from yuloh._ops.reduction import widened
from yuloh.extend._checks import expect

__all__ = [
    "Array",
    "ArrayType",
    "Call",
    "Composite",
    "CompoundArray",
    "CustomArray",
    "DTypeLike",
    "DTypeName",
    "Elementwise",
    "Form",
    "HostArray",
    "Op",
    "Padding",
    "Place",
    "PlaceLike",
    "Primitive",
    "Reduction",
    "Signature",
    "Spec",
    "SpreadArray",
    "View",
    "after_backward",
    "array_type",
    "as_dtype",
    "as_place",
    "as_type",
    "assemble",
    "below",
    "check_choice",
    "composite",
    "compound_of",
    "deferred",
    "derived",
    "differ",
    "eagerly",
    "expect",
    "export_rule",
    "finish",
    "foreign",
    "from_host",
    "frozen",
    "fused",
    "in_range",
    "inplace",
    "int_to_float",
    "interception",
    "is_open",
    "is_tracing",
    "job_position",
    "numbers_of",
    "on_gradient",
    "only",
    "open_dim",
    "padding_for",
    "parsed_padding",
    "parts_of",
    "per_axis",
    "promote",
    "public",
    "read_grad",
    "rebind",
    "record",
    "register_kernel",
    "reshaped",
    "shape_of",
    "stretched",
    "to_bool",
    "to_host",
    "types_of",
    "widened",
    "wrap",
    "write",
    "write_by",
]
