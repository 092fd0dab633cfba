"""The base class of all layers."""

from __future__ import annotations

import importlib
import re
import textwrap
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, ParamSpec, Protocol, Self, TypeAlias, TypeVar, cast, overload

from yuloh._array import dtypes
from yuloh._array.dtypes import DType, DTypeLike, DTypeName, as_dtype, default_float
from yuloh._array.places import CPU, CUDAPlace, Place, PlaceLike, as_place
from yuloh._engine.grads import ZEROS, grad_state, set_grad_state, set_wants_grad
from yuloh._engine.modes import tracing
from yuloh._engine.views import detached
from yuloh._formats.shards import ShardedWeight
from yuloh._ops.arguments import IntsLike
from yuloh._ops.creation import zeros
from yuloh._tensor import Tensor
from yuloh.nn._conventions import blamed
from yuloh.nn._loading import IncompatibleKeys, StateDict, convert, load, match
from yuloh.nn._members import HookRemoveHelper
from yuloh.nn._param_attr import ParamAttrLike, WantedAttr, make_parameter
from yuloh.nn._parameter import Parameter
from yuloh.nn._tree import Tree
from yuloh.nn.initializer import Initializer
from yuloh.utils import unique_name

__all__ = ["Layer", "Module"]

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
# What a hook takes and returns depends on the layer's `forward`, which the base class cannot see.
Hook: TypeAlias = Callable[..., Any]
States: TypeAlias = OrderedDict[str, Tensor]
LayerTypes: TypeAlias = "type[Layer] | Sequence[type[Layer]] | None"


class _Forwards(Protocol[P, R_co]):
    def forward(self, *inputs: P.args, **kwargs: P.kwargs) -> R_co: ...

    _forward_pre_hooks: OrderedDict[int, Hook]
    _forward_post_hooks: OrderedDict[int, Hook]

    def _call_with_hooks(self, inputs: tuple[object, ...], kwargs: dict[str, object]) -> Any: ...


class _Helper:
    """A layer's `_helper`: a `LayerHelper` whose module loads only if it is needed."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        helpers = importlib.import_module("yuloh.base.layer_helper")
        return getattr(helpers.LayerHelper("layer", name="layer"), name)

    @staticmethod
    def get_default_dtype() -> DTypeName:
        return default_float().label


def scope_of(name: str) -> str:
    """Return what the names of a layer's parameters begin with, given the name of its class."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


class Layer(Tree):
    """A part of a network: parameters, other layers, and a `forward` that uses them.

    Attributes that are parameters, layers or tensors are found by `parameters`, `state_dict` and
    the like. Calling a layer runs `forward` between its hooks.

    Examples:
        >>> class Scale(yuloh.nn.Layer):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.factor = yuloh.nn.Parameter(yuloh.full([1], 3.0))
        ...
        ...     def forward(self, x):
        ...         return x * self.factor
        >>> Scale()(yuloh.ones([2])).tolist(), list(Scale().state_dict())
        ([3.0, 3.0], ['factor'])
    """

    _helper = _Helper()

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self.training: bool = True
        self._full_name = unique_name.generate(name_scope or scope_of(type(self).__name__))
        self._dtype = dtype
        self._cast_to_low_precision = True
        self._forward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._forward_post_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._state_dict_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._hooks_with_kwargs: dict[int, bool] = {}
        self._hooks_always_called: dict[int, bool] = {}

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:  # lets a subclass take any arguments
        """Compute the layer's result. Each subclass defines this."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self: _Forwards[P, R], *inputs: P.args, **kwargs: P.kwargs) -> R:
        if self._forward_pre_hooks or self._forward_post_hooks:
            result: R = self._call_with_hooks(inputs, kwargs)
            return result
        return self.forward(*inputs, **kwargs)

    def _call_with_hooks(self, inputs: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        result, waiting = None, dict(self._forward_post_hooks)

        def finish(key: int) -> object:
            extra = (kwargs,) if key in self._hooks_with_kwargs else ()
            changed = waiting.pop(key)(self, inputs, *extra, result)
            return result if changed is None else changed

        try:
            for key, hook in list(self._forward_pre_hooks.items()):
                if key in self._hooks_with_kwargs:
                    inputs, kwargs = hook(self, inputs, kwargs) or (inputs, kwargs)
                elif (changed := hook(self, inputs)) is not None:
                    inputs = changed if isinstance(changed, tuple) else (changed,)
            result = self.forward(*inputs, **kwargs)
            for key in list(waiting):
                result = finish(key)
        except Exception as error:
            for key in [key for key in waiting if key in self._hooks_always_called]:
                try:
                    result = finish(key)
                except Exception as later:
                    error.add_note(f"A hook with always_call then raised {later!r}")
            raise
        return result

    def backward(self, *inputs: object) -> NoReturn:  # noqa: ARG002
        """Refuse: gradients follow from `forward`. Use `PyLayer` to write one by hand."""
        raise ValueError("a layer has no backward of its own; call backward() on the loss")

    def _register(
        self, hooks: OrderedDict[int, Hook], hook: Hook, first: bool, keywords: bool, always: bool
    ) -> HookRemoveHelper:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
        flags = [self._hooks_with_kwargs, self._hooks_always_called]
        handle = HookRemoveHelper(hooks, extra_hook_dict=flags)
        hooks[handle._hook_id] = hook
        hooks.move_to_end(handle._hook_id, last=not first)
        for table, wanted in zip(flags, (keywords, always), strict=True):
            if wanted:
                table[handle._hook_id] = True
        return handle

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs)` before `forward`. What it returns replaces the inputs.

        With `with_kwargs` it is also given the keywords, and returns None or (inputs, keywords).
        """
        return self._register(self._forward_pre_hooks, hook, prepend, with_kwargs, False)

    def register_forward_post_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookRemoveHelper:
        """Call `hook(layer, inputs, result)` after `forward`. What it returns replaces the result.

        With `with_kwargs` the keywords follow the inputs. `always_call` runs it after errors too.
        """
        return self._register(self._forward_post_hooks, hook, prepend, with_kwargs, always_call)

    register_forward_hook = register_forward_post_hook

    def register_state_dict_hook(self, hook: Callable[[States], States | None]) -> HookRemoveHelper:
        """Show each state dict to `hook`, which may change it or return another."""
        return self._register(self._state_dict_hooks, hook, False, False, False)

    def full_name(self) -> str:
        """Return the numbered name, such as `linear_0`, that begins its parameters' names."""
        return self._full_name

    @overload
    def create_parameter(
        self, shape: IntsLike, attr: WantedAttr = ..., dtype: DTypeLike | None = ...,
        is_bias: bool = ..., default_initializer: Initializer | None = ...,
        device: PlaceLike | None = ...,
    ) -> Parameter: ...  # fmt: skip
    @overload
    def create_parameter(
        self, shape: IntsLike, attr: ParamAttrLike, dtype: DTypeLike | None = ...,
        is_bias: bool = ..., default_initializer: Initializer | None = ...,
        device: PlaceLike | None = ...,
    ) -> Parameter | None: ...  # fmt: skip
    @blamed
    def create_parameter(
        self,
        shape: IntsLike,
        attr: ParamAttrLike = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: PlaceLike | None = None,
    ) -> Parameter | None:
        """Return a new parameter named after this layer, or None if `attr` is False.

        Without an initializer a weight starts Xavier-uniform, and a bias at zero.
        """
        owner = self._full_name
        return make_parameter(owner, shape, attr, dtype, is_bias, default_initializer, device)

    def _create_weight(
        self,
        shape: IntsLike,
        attr: ParamAttrLike,
        initializer: Initializer | None = None,
        dtype: DTypeLike | None = None,
        device: PlaceLike | None = None,
    ) -> Parameter:
        """Return a parameter that the layer cannot do without."""
        if attr is False:
            raise ValueError(f"{type(self).__name__}: the weight's attr must not be False")
        return self.create_parameter(shape, attr, dtype, False, initializer, device)

    def create_tensor(
        self,
        name: str | None = None,
        persistable: bool | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """Return an empty tensor named after this layer, for `yuloh.assign` to fill."""
        with tracing(None):
            tensor = zeros([0], dtype)
        tensor.name = f"{self._full_name}.{name or unique_name.generate('_generated_var')}"
        tensor.persistable = bool(persistable)
        return tensor

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and below, which dropout and batch normalisation follow."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, not {mode!r}")
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        return self

    def eval(self) -> Self:
        """Clear `training` here and below. Gradients are still recorded."""
        for layer in self.sublayers(include_self=True):  # an override of `train` may call this
            layer.training = False
        return self

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Set the gradient of each parameter that has one to zeros, or else to None."""
        for parameter in self.parameters():
            if grad_state(parameter) is not None:
                set_grad_state(parameter, ZEROS if set_to_zero else None)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Do `clear_gradients`, leaving None by default."""
        self.clear_gradients(not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw all the parameters."""
        for parameter in self.parameters():
            set_wants_grad(parameter, requires_grad)
        return self

    def _collect(
        self, into: States, deep: bool, prefix: str, everything: bool, hooks: bool
    ) -> States:
        hidden = () if everything else self._non_persistable_buffer_names_set
        buffers = [item for item in self._buffers.items() if item[0] not in hidden]
        for name, tensor in (*self._parameters.items(), *buffers):
            if tensor is not None:
                into[prefix + name] = tensor
        for name, layer in self._sub_layers.items() if deep else ():
            if layer is not None:
                into = layer._collect(into, deep, f"{prefix}{name}.", everything, hooks)
        for hook in self._state_dict_hooks.values() if hooks else ():
            changed = hook(into)
            into = into if changed is None else changed
        return into

    def state_dict(
        self,
        destination: States | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
        *,
        prefix: str = "",
    ) -> States:
        """Return the live parameters and persistable buffers, keyed by their dotted paths.

        Without `keep_vars` they are detached. `prefix` is another name for the prefix.
        """
        into = OrderedDict() if destination is None else destination
        prefix += structured_name_prefix
        return _kept(self._collect(into, include_sublayers, prefix, False, use_hook), keep_vars)

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, ShardedWeight]:
        """Return the state with each tensor's place in the whole model's, for sharded checkpoints.

        A layer that holds only this rank's piece of a weight overrides this.
        """
        own = self.state_dict(None, False, structured_name_prefix, use_hook=False)
        found = {key: ShardedWeight.whole(key, tensor) for key, tensor in own.items()}
        for name, layer in self._sub_layers.items():
            if layer is not None:
                found |= layer.sharded_state_dict(f"{structured_name_prefix}{name}.")
        return found

    def full(
        self, aoa_config: Mapping[str, Sequence[str]] | None = None, **kwargs: Any
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the name and the whole of each tensor of the state, gathered one at a time.

        Every rank of the job calls this, or of the group that is given as `process_group`.
        `aoa_config` renames and rearranges the tensors, as for `distributed.load_state_dict`.
        """
        weights = self.sharded_state_dict()
        if (
            kwargs
            or aoa_config is not None
            or not all(weight.is_whole for weight in weights.values())
        ):
            checkpoint = importlib.import_module("yuloh.distributed.checkpoint")
            whole = checkpoint.full_weights(weights, aoa_config=aoa_config, **kwargs)
            return cast("Iterator[tuple[str, Tensor]]", whole)
        return ((key, weights[key].local_tensor.detach()) for key in sorted(weights))

    def to_static_state_dict(
        self,
        destination: States | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> States:
        """Do `state_dict`, with the buffers that are not persistable too."""
        into = OrderedDict() if destination is None else destination
        prefix = structured_name_prefix
        return _kept(self._collect(into, include_sublayers, prefix, True, use_hook), keep_vars)

    def set_state_dict(
        self, state_dict: StateDict, use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy values in, and return the keys that were missing and those that were unexpected.

        An entry of the wrong shape is skipped with a warning, and is in both lists. One of the
        wrong dtype raises, and nothing is loaded. Without `use_structured_name` the keys are
        generated names such as `linear_0.w_0`.
        """
        own = self._collect(OrderedDict(), True, "", False, False)
        found = match(own if use_structured_name else {t.name: t for t in own.values()}, state_dict)
        load(found)
        for key in found.keys.missing_keys:
            reason = found.misfits.get(key, f"{key} is not found in the provided dict")
            warnings.warn(f"Skip loading for {key}. {reason}.", stacklevel=2)
        return found.keys.missing_keys, found.keys.unexpected_keys

    set_dict = set_state_dict
    load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: StateDict, strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values in. If `strict`, load nothing and raise unless keys and shapes all match.

        With `assign` the layer shares the given tensors' memory and takes their dtype.
        """
        found = match(self._collect(OrderedDict(), True, "", False, False), state_dict)
        if strict and any(found.keys):
            lines = [f"load_state_dict: the state dict does not fit {type(self).__name__}."]
            for label, keys in zip(("Missing", "Unexpected"), found.keys, strict=True):
                if absent := [key for key in keys if key not in found.misfits]:
                    lines.append(f"{label} key(s): {', '.join(map(repr, absent))}")
            raise RuntimeError("\n  ".join([*lines, *found.misfits.values()]))
        load(found, assign=assign)
        return found.keys

    def get_extra_state(self) -> object:
        """Return state that is not tensors. Only a subclass that has some defines it."""
        raise RuntimeError(f"{type(self).__name__} has no extra state")

    def _convert(
        self,
        dtype: DType | None,
        place: Place | None = None,
        excluded: LayerTypes = None,
        *,
        floats_only: bool = True,
    ) -> Self:
        kinds = (excluded,) if isinstance(excluded, type) else tuple(excluded or ())
        for layer in self.sublayers(include_self=True):
            if isinstance(layer, kinds):
                continue
            for tensor in (*layer._parameters.values(), *layer._buffers.values()):
                if tensor is not None:
                    wanted = dtype if tensor.dtype.kind == "float" or not floats_only else None
                    convert(tensor, wanted or tensor.dtype, place or tensor.place)
            layer._dtype = dtype or layer._dtype
        return self

    def to(
        self,
        device: PlaceLike | DType | Tensor | None = None,
        dtype: DTypeLike | None = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Move all parameters and buffers to `device`, and give the floats among them `dtype`.

        A dtype, or a tensor to match, may come first. The copies are complete on return, which
        satisfies any `blocking` and `non_blocking`.
        """
        if not all(isinstance(flag, bool | None) for flag in (blocking, non_blocking)):
            raise TypeError("to: blocking and non_blocking must be True, False or None")
        if isinstance(device, Tensor):
            dtype = dtype or device.dtype
            device = device.place
        elif isinstance(device, DType) or device in {kind.label for kind in DType}:
            device, dtype = None, as_dtype(device)  # type: ignore[arg-type]  # not a place
        place = None if device is None else as_place(device)
        return self._convert(None if dtype is None else as_dtype(dtype), place)

    def astype(self, dtype: DTypeLike | None = None) -> Self:
        """Give all parameters and buffers `dtype`, integers too."""
        if dtype is None:
            raise ValueError("astype: a dtype is needed")
        return self._convert(as_dtype(dtype), floats_only=False)

    def cpu(self) -> Self:
        """Move all parameters and buffers to main memory."""
        return self._convert(None, CPU)

    def cuda(self, device: PlaceLike | int | None = None) -> Self:
        """Move all parameters and buffers to a card, the first by default."""
        place = CUDAPlace(device or 0) if isinstance(device, int | None) else as_place(device)
        return self._convert(None, place)

    def double(self) -> Self:
        """Make all floats float64."""
        return self._convert(dtypes.float64)

    def half(self) -> Self:
        """Make all floats float16, those of batch normalisation too."""
        return self._convert(dtypes.float16)

    def _halved(self, dtype: DType, excluded: LayerTypes) -> Self:
        if excluded is None:
            excluded = [type(layer) for layer in self.modules() if layer._keeps_precision]
        return self._convert(dtype, None, excluded)

    _keeps_precision: bool = False

    def float16(self, excluded_layers: LayerTypes = None) -> Self:
        """Make floats float16, except in `excluded_layers`: batch normalisation by default."""
        return self._halved(dtypes.float16, excluded_layers)

    def bfloat16(self, excluded_layers: LayerTypes = None) -> Self:
        """Make floats bfloat16, except in `excluded_layers`: batch normalisation by default."""
        return self._halved(dtypes.bfloat16, excluded_layers)

    def extra_repr(self) -> str:
        """Return the settings to show when the layer is printed."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        if len(lines) > 1 or self._sub_layers:
            lines += [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
            lines = ["\n", textwrap.indent("\n".join(lines), "  "), "\n"]
        return f"{type(self).__name__}({''.join(lines)})"

    # These two come last, because they hide the built-in names from the rest of the class.
    def float(self, excluded_layers: LayerTypes = None) -> Self:
        """Make all floats float32, except in `excluded_layers`."""
        return self._convert(dtypes.float32, None, excluded_layers)

    def type(self, dst_type: DTypeLike) -> Self:
        """Do `astype`."""
        return self.astype(dst_type)


Module = Layer


def _kept(states: States, keep_vars: bool) -> States:
    if not keep_vars:
        states.update({key: detached(tensor) for key, tensor in states.items()})
    return states
