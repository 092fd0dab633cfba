"""An `aoa_config`: statements that rename, transpose, join and split a checkpoint's tensors."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Final, NamedTuple, TypeAlias

import yuloh
from yuloh import Tensor, extend

Config: TypeAlias = Mapping[str, Sequence[str]]
Getter: TypeAlias = Callable[[], Tensor]

_NOTHING: Final = "_"
_FUSIONS: Final = ("fused_ffn", "fused_qkv")
_OPTIONS: Final = ("axis", "dtype", "num_heads", "num_key_value_groups", "permute", *_FUSIONS)
_NUMBER: Final = re.compile(r"\$(?:LAYER|EXPERT)_ID\b")
_COMMA: Final = re.compile(r",(?![^\[]*\])")  # not those inside a list


class _Statement(NamedTuple):
    text: str
    sources: list[str]
    targets: list[str]
    options: dict[str, str]


def _parsed(text: str) -> _Statement:
    left, arrow, right = text.partition("->")
    sources, items = ([w for x in _COMMA.split(side) if (w := x.strip())] for side in (left, right))
    targets = [item for item in items if "=" not in item and item not in _FUSIONS]
    pairs = (item.partition("=") for item in items if "=" in item or item in _FUSIONS)
    options = {key.strip(): value.strip(" '\"") for key, _, value in pairs}
    if not arrow or min(len(sources), len(targets)) != 1:
        raise ValueError(f"{text!r} must read 'a -> b', with several names on at most one side")
    if options.keys() - _OPTIONS or re.search(r"[$*]", _NUMBER.sub("", text)):
        raise ValueError(f"{text!r} may use only $LAYER_ID, $EXPERT_ID and {', '.join(_OPTIONS)}")
    return _Statement(text, sources, targets, options)


def _expanded(text: str, names: Iterable[str]) -> Iterator[str]:
    """Yield the statement for each layer and expert that its first such source exists for."""
    left = (name.removesuffix("^T") for name in _parsed(text).sources)
    template = next((name for name in left if _NUMBER.search(name)), None)
    if template is None:
        yield text
        return
    pattern = re.compile(r"(\d+)".join(map(re.escape, _NUMBER.split(template))))
    for match in filter(None, map(pattern.fullmatch, list(names))):
        filled = text
        for macro, number in zip(_NUMBER.findall(template), match.groups(), strict=True):
            filled = filled.replace(macro, number)
        yield filled


def _regrouped(tensors: list[Tensor], statement: _Statement) -> list[Tensor]:
    """Join `tensors`, or split the one. Fused attention has each key's queries before it."""
    options, count = statement.options, len(statement.targets)
    if len(tensors) == count:
        return tensors
    fused = options.keys() & _FUSIONS
    axis = range(tensors[0].ndim)[int(options.get("axis", 1 if fused else 0))]
    if "fused_qkv" not in options:
        return [yuloh.concat(tensors, axis)] if count == 1 else yuloh.split(tensors[0], count, axis)
    heads, groups = int(options["num_heads"]), int(options["num_key_value_groups"])
    grouped = [x.unflatten(axis, [groups, -1]) for x in tensors]
    if count == 1:
        parts = [yuloh.concat(grouped, axis + 1)]
    else:
        width = grouped[0].shape[axis + 1] // (heads // groups + 2)
        parts = yuloh.split(grouped[0], [-1, width, width], axis + 1)
    return [x.flatten(axis, axis + 1) for x in parts]


def _results(statement: _Statement, getters: list[Getter]) -> list[Tensor]:
    options = statement.options
    tensors = [
        get().T if name.endswith("^T") else get()
        for name, get in zip(statement.sources, getters, strict=True)
    ]
    try:
        results = _regrouped(tensors, statement)
        if "permute" in options:
            order = [int(axis) for axis in re.findall(r"-?\d+", options["permute"])]
            results = [x.transpose(order) if order else x.T for x in results]
        if "dtype" in options:
            results = [x.astype(extend.as_dtype(options["dtype"])) for x in results]
    except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
        raise ValueError(f"{statement.text!r} cannot be done: {error!r}") from error
    return [x.contiguous() for x in results]


def _getters(statement: _Statement, getters: list[Getter]) -> list[Getter]:
    """Return a getter for each target. The parts of a split are kept only until they are taken."""
    waiting: dict[int, Tensor] = {}

    def get(index: int) -> Tensor:
        if index not in waiting:
            waiting.update(enumerate(_results(statement, getters)))
        return waiting.pop(index)

    return [functools.partial(get, index) for index in range(len(statement.targets))]


class Renamed:
    """What `config` makes of `sources`, computed on demand.

    `tensors` has every name, and `results` those that no statement has used up. Names in `fresh`
    are to keep their values. `is_cut` says that ranks hold pieces of the model's tensors.
    """

    def __init__(self, config: Config, sources: Mapping[str, Getter], *, is_cut: bool) -> None:
        if set(config) != {"aoa_statements"} or isinstance(config["aoa_statements"], str):
            raise ValueError("aoa_config must have one key, 'aoa_statements', with a list of texts")
        self.tensors: Final = dict(sources)
        self.results: Final = dict(sources)
        self.fresh: Final[set[str]] = set()
        for general in config["aoa_statements"]:
            for statement in map(_parsed, _expanded(general, self.tensors)):
                if is_cut and "fused_ffn" in statement.options:
                    raise NotImplementedError("fused_ffn needs a model whose tensors are whole")
                self._apply(statement)

    def _apply(self, statement: _Statement) -> None:
        names = [name.removesuffix("^T") for name in statement.sources]
        if names == [_NOTHING]:
            self.fresh.update(statement.targets)
            return
        for name in names:
            self.results.pop(name, None)
        if statement.targets == [_NOTHING]:
            return
        if lacking := [name for name in names if name not in self.tensors]:
            raise KeyError(f"there is no {lacking[0]!r} for {statement.text!r}")
        getters = _getters(statement, [self.tensors[name] for name in names])
        made = dict(zip(statement.targets, getters, strict=True))
        self.tensors.update(made)
        self.results.update(made)
