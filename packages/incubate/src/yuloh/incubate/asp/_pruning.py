"""Pruning a model's weights, and keeping them pruned while it trains."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, Literal, TypeAlias

import numpy as np
from typing_extensions import override

import yuloh
from yuloh import Tensor, nn, static
from yuloh.extend import HostArray, as_type, check_choice, eagerly, widened, write
from yuloh.extend.training import StateDict, master_of, scope_of, updating
from yuloh.incubate.asp._masks import MaskAlgo, create_mask
from yuloh.incubate.optimizer._wrapper import ProgramWrapper
from yuloh.optimizer import Optimizer

# Takes the weight, m, n, the algorithm and the weight's name. Returns the new weight and its mask.
Pruner: TypeAlias = Callable[[HostArray, int, int, MaskAlgo, str], tuple[HostArray, HostArray]]
AlgoName: TypeAlias = Literal["mask_1d", "mask_2d_greedy", "mask_2d_best"]


def _by_inputs(
    weight: HostArray, m: int, n: int, algorithm: MaskAlgo, name: str
) -> tuple[HostArray, HostArray]:
    """Thin the axis that a product sums over."""
    if weight.shape[1 if weight.ndim == 4 else 0] < m:
        warnings.warn(f"{name} has fewer than {m} inputs, so it is not pruned", stacklevel=4)
        return weight, np.ones_like(weight)
    mask = create_mask(weight.T, algorithm, n, m).T
    return weight * mask, mask


_pruners: Final[dict[str, Pruner]] = dict.fromkeys(["fc", "linear", "conv2d"], _by_inputs)
_excluded: Final[weakref.WeakKeyDictionary[static.Program, list[str]]] = weakref.WeakKeyDictionary()


def _mask_of(param: Tensor) -> Tensor:
    """Return the mask of `param`, which stays one tensor so that graphs see a later pruning."""
    if (mask := vars(param).get("_asp_mask")) is None:
        with eagerly():
            mask = vars(param)["_asp_mask"] = yuloh.ones_like(param, "bool")
    return mask


def _pruner_of(param: Tensor, program: static.Program) -> Pruner | None:
    name = param.name
    if any(f"{name}.".startswith(f"{part}.") for part in _excluded.get(program, ())):
        return None
    owner, _, own = name.rpartition(".")
    names = (name, owner, owner.rpartition("_")[0]) if own.startswith("w_") else (name,)
    return next((_pruners[key] for key in names if key in _pruners), None)


def _prune(
    params: Iterable[Tensor],
    program: static.Program,
    n: int,
    m: int,
    algorithm: MaskAlgo,
    keep: bool,
) -> dict[str, HostArray]:
    found = {}
    with eagerly(), yuloh.no_grad():
        for param in params:
            if (pruner := _pruner_of(param, program)) is not None:
                weight, mask = pruner(widened(param).numpy(), m, n, algorithm, param.name)
                write(param, yuloh.to_tensor(weight, param.dtype, param.place))
                if keep:
                    write(_mask_of(param), yuloh.to_tensor(mask != 0, place=param.place))
                found[param.name] = mask
    return found


class OptimizerWithSparsityGuarantee(ProgramWrapper):
    """An optimizer after each of whose updates the pruned weights are zero again."""

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__(optimizer, "asp")

    def _masked(self, params: list[Tensor]) -> list[Tensor]:
        program = static.default_main_program()
        return [p for p in params if "_asp_mask" in vars(p) or _pruner_of(p, program)]

    @override
    def _after(self, params: list[Tensor]) -> None:
        with updating():
            for param in self._masked(params):
                master = master_of(self, param)
                write(master, yuloh.where(_mask_of(param), master, 0.0))
                if master is not param:
                    write(param, as_type(master, param.dtype))

    def _masks(self) -> dict[str, Tensor]:
        params = self._masked(self._parameter_list)
        places = self._keeper.places(params)
        return {f"asp_mask.{place}": _mask_of(p) for p, place in zip(params, places, strict=True)}

    @override
    def state_dict(self) -> StateDict:
        """Return the state of the inner optimizer, with the masks."""
        return super().state_dict() | self._masks()

    @override
    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a saved state."""
        masks, rest = self._masks(), dict(state_dict)
        saved = {key: rest.pop(key) for key in state_dict if key.startswith("asp_mask.")}
        for key, value in saved.items():
            if key not in masks or list(value.shape) != masks[key].shape:
                raise ValueError(f"set_state_dict: {key} fits no weight that can be pruned")
        super().set_state_dict(rest)
        with eagerly():
            for key, value in saved.items():
                write(masks[key], yuloh.to_tensor(value, "bool", masks[key].place))


class ASPHelper:
    """The functions of this module, under the names that Paddle's programs also use."""

    MASK_APPENDDED_NAME: Final = "asp_mask"
    PADDLE_WEIGHT_SUFFIX: Final = "w_"

    @staticmethod
    def decorate(optimizer: Optimizer) -> OptimizerWithSparsityGuarantee:
        """Return `optimizer`, made to keep pruned weights at zero."""
        return OptimizerWithSparsityGuarantee(optimizer)

    @staticmethod
    def set_excluded_layers(
        param_names: Iterable[str], main_program: static.Program | None = None
    ) -> None:
        """Leave alone these weights, or those of the layers with these `full_name`s."""
        names = [param_names] if isinstance(param_names, str) else param_names
        _excluded.setdefault(main_program or static.default_main_program(), []).extend(names)

    @staticmethod
    def reset_excluded_layers(main_program: static.Program | None = None) -> None:
        """Undo `set_excluded_layers`, for one program or for all."""
        for program in list(_excluded) if main_program is None else [main_program]:
            _excluded.pop(program, None)

    @staticmethod
    def prune_model_by_layer(
        place: object,  # noqa: ARG004  # a mask goes where its weight is
        layer: nn.Layer,
        n: int = 2,
        m: int = 4,
        mask_algo: MaskAlgo = MaskAlgo.MASK_1D,
        with_mask: bool = True,
    ) -> dict[str, HostArray]:
        """Do `prune_model` to a layer."""
        return _prune(layer.parameters(), static.default_main_program(), n, m, mask_algo, with_mask)

    @staticmethod
    def prune_model_by_program(
        place: object,  # noqa: ARG004
        main_program: static.Program | None = None,
        n: int = 2,
        m: int = 4,
        mask_algo: MaskAlgo = MaskAlgo.MASK_1D,
        with_mask: bool = True,
    ) -> dict[str, HostArray]:
        """Do `prune_model` to a program."""
        program = main_program or static.default_main_program()
        return _prune(program.all_parameters(), program, n, m, mask_algo, with_mask)


decorate: Final = ASPHelper.decorate
set_excluded_layers: Final = ASPHelper.set_excluded_layers
reset_excluded_layers: Final = ASPHelper.reset_excluded_layers


def prune_model(
    model: nn.Layer | static.Program,
    n: int = 2,
    m: int = 4,
    mask_algo: AlgoName = "mask_1d",
    with_mask: bool = True,
) -> dict[str, HostArray]:
    """Zero `n` of each `m` input weights of linear layers and convolutions, and return the masks.

    With `with_mask`, an optimizer from `decorate` keeps them at zero.

    Examples:
        >>> layer = yuloh.nn.Linear(8, 3)
        >>> masks = yuloh.incubate.asp.prune_model(layer)
        >>> yuloh.incubate.asp.calculate_density(layer.weight)
        0.5
    """
    check_choice("prune_model: mask_algo", mask_algo, [algo.name.lower() for algo in MaskAlgo])
    algorithm = MaskAlgo[mask_algo.upper()]
    if isinstance(model, nn.Layer):
        return ASPHelper.prune_model_by_layer(None, model, n, m, algorithm, with_mask)
    if not isinstance(model, static.Program):
        raise TypeError(f"prune_model: expected a Layer or a Program, not {type(model).__name__}")
    return ASPHelper.prune_model_by_program(None, model, n, m, algorithm, with_mask)


def add_supported_layer(
    layer: nn.Layer | type[nn.Layer] | str, pruning_func: Pruner | None = None
) -> None:
    """Prune the weights of this kind of layer too, or the weight or the layer with this name.

    `pruning_func(weight, m, n, algorithm, name)` returns the new weight and its mask.
    """
    if not isinstance(layer, str):
        kind = layer if isinstance(layer, type) else type(layer)
        layer = scope_of(kind.__name__)
    _pruners[layer] = pruning_func or _by_inputs
