"""Named rewritings of `static.Program`s: two for mixed precision, and those that you register.

Examples:
    >>> from yuloh.distributed import passes
    >>> narrow = passes.new_pass("auto_parallel_amp", {"dtype": "bfloat16"})
    >>> passes.PassManager([narrow]).names
    ['auto_parallel_amp']
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Final, Self, TypeVar

from yuloh.amp import Level
from yuloh.static import Program, amp

__all__ = ["PassBase", "PassContext", "PassManager", "new_pass", "register_pass"]

P = TypeVar("P", bound="type[PassBase]")
_registered: Final[dict[str, type[PassBase]]] = {}


class _Attributes:
    def __init__(self) -> None:
        self._attrs: dict[str, object] = {}

    def set_attr(self, key: str, value: object) -> Self:
        """Keep `value` under `key`."""
        self._attrs[key] = value
        return self

    def get_attr(self, key: str, default: object = None) -> Any:  # whatever was set
        """Return what was set under `key`, or else `default`."""
        return self._attrs.get(key, default)


class PassContext(_Attributes):
    """The passes that have been applied, and what they leave for later ones."""

    def __init__(self) -> None:
        super().__init__()
        self._applied: list[PassBase] = []

    @property
    def passes(self) -> list[PassBase]:
        """The passes so far, in order."""
        return list(self._applied)


class PassBase(_Attributes, abc.ABC):
    """A rewriting. A subclass defines `_apply_single_impl`, and may define `_check_conflict`."""

    name: ClassVar[str]

    @abc.abstractmethod
    def _apply_single_impl(
        self, main_program: Program, startup_program: Program | None, context: PassContext
    ) -> None:
        """Change one program."""

    def _check_conflict(self, other_pass: PassBase) -> bool:  # noqa: ARG002
        """Return whether this pass may follow `other_pass`."""
        return True

    def apply(
        self,
        main_programs: Sequence[Program],
        startup_programs: Sequence[Program | None],
        context: PassContext | None = None,
    ) -> PassContext:
        """Change each of the programs, and return the context with this pass added."""
        context = context or PassContext()
        if clashes := [done.name for done in context.passes if not self._check_conflict(done)]:
            raise ValueError(f"the pass {self.name!r} cannot follow {clashes[0]!r}")
        for main, startup in list(zip(main_programs, startup_programs, strict=True)):
            self._apply_single_impl(main, startup, context)
        context._applied.append(self)
        return context


def register_pass(name: str) -> Callable[[P], P]:
    """Return a decorator that makes a subclass of `PassBase` known to `new_pass`."""

    def register(kind: P) -> P:
        kind.name, _registered[name] = name, kind
        return kind

    return register


def new_pass(name: str, pass_attrs: Mapping[str, object] | None = None) -> PassBase:
    """Return the pass of this name, with these attributes."""
    if name not in _registered:
        raise ValueError(
            f"new_pass: there is no {name!r}, only {sorted(_registered)}. Fusion and the reuse of "
            "memory need no pass."
        )
    made = _registered[name]()
    for key, value in (pass_attrs or {}).items():
        made.set_attr(key, value)
    return made


class PassManager:
    """Passes in order. With `auto_solve_conflict`, one that cannot follow another is left out."""

    def __init__(
        self,
        passes: Sequence[PassBase],
        context: PassContext | None = None,
        auto_solve_conflict: bool = True,
    ) -> None:
        self._context, self._passes = context or PassContext(), list[PassBase]()
        for each in passes:
            earlier = (*self._context.passes, *self._passes)
            if not auto_solve_conflict or all(map(each._check_conflict, earlier)):
                self._passes.append(each)

    @property
    def context(self) -> PassContext:
        """The context that the passes share."""
        return self._context

    @property
    def passes(self) -> tuple[PassBase, ...]:
        """The passes that `apply` runs."""
        return tuple(self._passes)

    @property
    def names(self) -> list[str]:
        """Their names."""
        return [each.name for each in self._passes]

    def apply(
        self, main_programs: Sequence[Program], startup_programs: Sequence[Program | None]
    ) -> PassContext:
        """Run each pass on the programs, and return the context."""
        for each in self._passes:
            each.apply(main_programs, startup_programs, self._context)
        return self._context


_LISTS: Final = ("custom_white_list", "custom_black_list", "custom_black_varnames")


@register_pass("auto_parallel_amp")
class _Narrowing(PassBase):
    """Runs products and convolutions in 16 bits. It does not scale the loss."""

    _level: ClassVar[Level] = "O1"

    def set_attr(self, key: str, value: object) -> Self:
        if key not in (known := ("dtype", "use_fp16_guard", *_LISTS)):
            raise ValueError(f"the pass {self.name!r} reads {list(known)}, and not {key!r}")
        return super().set_attr(key, value)

    def _check_conflict(self, other_pass: PassBase) -> bool:
        return not isinstance(other_pass, _Narrowing)

    def _apply_single_impl(
        self,
        main_program: Program,
        startup_program: Program | None,  # noqa: ARG002  # parameters stay float32
        context: PassContext,  # noqa: ARG002
    ) -> None:
        lists = amp.AutoMixedPrecisionLists(*map(self.get_attr, _LISTS))
        guarded, dtype = self.get_attr("use_fp16_guard", False), self.get_attr("dtype", "float16")
        amp.cast_model_to_fp16(main_program, lists, guarded, dtype, self._level)


@register_pass("auto_parallel_fp16")
class _NarrowingAll(_Narrowing):
    """Runs every step that is not on the black list in 16 bits."""

    _level: ClassVar[Level] = "O2"
