"""How a parameter is to be made, and the making of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from yuloh._array.dtypes import DTypeLike, as_dtype, default_float
from yuloh._array.places import PlaceLike, as_place
from yuloh._engine.modes import modes
from yuloh._engine.programs import building
from yuloh._engine.public import public
from yuloh._ops.arguments import IntsLike, as_ints
from yuloh.nn._parameter import Parameter, unset
from yuloh.nn.initializer._base import Initializer, defaults
from yuloh.nn.initializer._fixed import Constant
from yuloh.nn.initializer._random import XavierUniform
from yuloh.utils import unique_name

# None and True ask for the defaults, and False for no parameter. A text is a name.
ParamAttrLike: TypeAlias = "ParamAttr | Initializer | str | bool | None"
WantedAttr: TypeAlias = "ParamAttr | Initializer | str | Literal[True] | None"


class ParamAttr:
    """The name, first values and treatment by optimizers of a parameter that a layer will make.

    `learning_rate` multiplies the optimizer's rate, and `regularizer` replaces its weight decay.

    Examples:
        >>> yuloh.nn.Linear(2, 2, yuloh.ParamAttr(trainable=False)).weight.stop_gradient
        True
    """

    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: object = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"ParamAttr: name must be a string, not {type(name).__name__}")
        if name == "":
            raise ValueError("ParamAttr: name must not be empty")
        if not (initializer is None or callable(initializer)):
            raise TypeError(f"ParamAttr: {initializer!r} is not an initializer")
        self.name: str | None = name
        self.initializer: Initializer | None = initializer
        self.learning_rate: float = float(learning_rate)
        self.regularizer: object = regularizer
        self.trainable: bool = trainable
        self.do_model_average: bool = do_model_average
        self.need_clip: bool = need_clip

    @staticmethod
    def _to_attr(arg: ParamAttrLike) -> ParamAttr | Literal[False]:
        """Return what any of the short forms stands for. Programs for Paddle call this."""
        if arg is False or isinstance(arg, ParamAttr):
            return arg
        if arg is None or arg is True:
            return ParamAttr()
        if isinstance(arg, str):
            return ParamAttr(arg)
        if isinstance(arg, Initializer):
            return ParamAttr(initializer=arg)
        if type(arg).__module__.startswith("yuloh.regularizer"):  # importing it would be circular
            return ParamAttr(regularizer=arg)
        raise TypeError(f"expected a ParamAttr, an initializer, a name or False, not {arg!r}")


def make_parameter(
    owner: str,
    shape: IntsLike,
    attr: ParamAttrLike,
    dtype: DTypeLike | None,
    is_bias: bool,
    default_initializer: Initializer | None,
    device: PlaceLike | None,
) -> Parameter | None:
    """Return a parameter whose generated name begins with `owner`, unless `attr` is False."""
    attr = ParamAttr._to_attr(attr)
    if attr is False:
        return None
    lengths, kind = as_ints(shape, "shape"), as_dtype(dtype or default_float())
    if min(lengths, default=0) < 0:
        raise ValueError(f"the shape {list(lengths)} of a parameter has a negative length")
    name, program = (
        attr.name or unique_name.generate(f"{owner}.{'b' if is_bias else 'w'}"),
        building(),
    )
    known = program and program.find_persistent(name)
    if program is not None and isinstance(known, Parameter):  # in a program a name is one variable
        if known._type.spec != (lengths, kind):
            raise ValueError(f"{name!r} is {known._type} already, not {kind.label}{list(lengths)}")
        program.keep(known)
        return known
    parameter = Parameter(
        unset(lengths, kind, as_place(device)),
        bool(attr.trainable),
        name=name,
        optimize_attr={"learning_rate": attr.learning_rate},
        regularizer=attr.regularizer,
        do_model_average=attr.do_model_average,
        need_clip=attr.need_clip,
    )
    # Optimizers key their state by name. Separate programs may each have their own.
    if attr.name and modes.tracer is None and not unique_name.claim(attr.name, parameter):
        raise ValueError(
            f"another parameter is called {attr.name!r} already. Choose another name, or build "
            "under yuloh.utils.unique_name.guard()."
        )
    usual = Constant() if is_bias or not kind.inexact else XavierUniform()
    everywhere = defaults.bias if is_bias else defaults.weight
    initializer = attr.initializer or everywhere or default_initializer or usual
    initializer(parameter, None)
    if program is not None:
        program.keep(parameter, lambda values: initializer(values, None))
    return parameter


@public
def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike,
    name: str | None = None,
    attr: WantedAttr = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """Return a parameter that belongs to no layer. It starts Xavier-uniform, or zero if a bias.

    Examples:
        >>> yuloh.create_parameter([2], "float32", is_bias=True).tolist()
        [0.0, 0.0]
    """
    owner = name or unique_name.generate("create_parameter")
    attr = ParamAttr(name) if attr is None else attr
    parameter = make_parameter(owner, shape, attr, dtype, is_bias, default_initializer, None)
    if parameter is None:
        raise ValueError("attr=False asks for no parameter")
    return parameter
