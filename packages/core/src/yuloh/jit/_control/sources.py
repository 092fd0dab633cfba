"""From a function to its rewritten form, by way of its source. Lines keep their numbers."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import linecache
import types
from collections.abc import Iterator
from typing import Final, NamedTuple

from yuloh.jit._control.exits import placed
from yuloh.jit._control.rewriting import RUNTIME, Function, can_rewrite, rewrite
from yuloh.jit._settings import report, settings

_NO_CLASS: Final = "_"  # private names are not mangled in a class of this name


class Rewritten(NamedTuple):
    """A function's new code, and its text."""

    code: types.CodeType
    tree: Function


def _definitions(node: ast.AST, owner: str) -> Iterator[tuple[Function, str]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield child, owner
        yield from _definitions(child, child.name if isinstance(child, ast.ClassDef) else owner)


@functools.lru_cache(32)
def _by_line(text: str) -> dict[int, list[tuple[Function, str]]]:
    """Return the functions that begin on each line, with the names of their classes."""
    found: dict[int, list[tuple[Function, str]]] = {}
    for node, owner in _definitions(ast.parse(text), _NO_CLASS):
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        found.setdefault(first, []).append((node, owner))
    return found


def _bare(node: Function) -> Function:
    """Return a copy without what is evaluated where the function is defined."""
    node = copy.deepcopy(node)
    args = node.args
    args.defaults, args.kw_defaults = [], [None] * len(args.kwonlyargs)
    for arg in ast.walk(args):
        if isinstance(arg, ast.arg):
            arg.annotation = None
    if isinstance(node, ast.FunctionDef):
        node.decorator_list, node.returns = [], None
    return node


def _compiled(node: Function, owner: str, like: types.CodeType) -> types.CodeType:
    """Return the code of `node`, with the same variables from outside as `like`."""
    free = ", ".join(dict.fromkeys([RUNTIME, *like.co_freevars]))
    module = ast.parse(f"def outer({free}):\n class {owner}: pass")
    outer: ast.FunctionDef = module.body[0]  # type: ignore[assignment]  # as written above
    holder: ast.ClassDef = outer.body[0]  # type: ignore[assignment]
    holder.body = [node if isinstance(node, ast.FunctionDef) else placed(ast.Expr(node), node)]
    if owner not in like.co_freevars:  # the function must not mistake this class for its own
        outer.body.insert(0, placed(ast.Global([owner]), node))
    flags = like.co_flags & __future__.annotations.compiler_flag
    code: types.CodeType = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    for _ in ("outer", "class", "function"):
        code = [const for const in code.co_consts if isinstance(const, types.CodeType)][-1]
    return code.replace(co_qualname=like.co_qualname)


def _essence(code: types.CodeType) -> tuple[object, ...]:
    constants = [c for c in code.co_consts if not isinstance(c, types.CodeType | frozenset)]
    return code.co_name, set(code.co_names), set(code.co_varnames), sorted(map(repr, constants))


def _is_source_of(code: types.CodeType, compiled: types.CodeType, alone: bool) -> bool:
    """Return whether the file still holds this function. Several lambdas may share a line."""
    if any(name.startswith("@py") for name in code.co_names + code.co_varnames):
        return code.co_name == compiled.co_name  # pytest has rewritten its assertions
    same_place = list(code.co_positions())[-1] == list(compiled.co_positions())[-1]
    return _essence(code) == _essence(compiled) and (alone or same_place)


@functools.lru_cache(4096)
def _rewritten(code: types.CodeType, path: str, only_calls: bool) -> Rewritten | None:
    try:
        candidates = _by_line("".join(linecache.getlines(path))).get(code.co_firstlineno, [])
        for original, owner in candidates:
            node = _bare(original)
            if _is_source_of(code, _compiled(node, owner, code), len(candidates) == 1):
                if not can_rewrite(node):
                    return None
                rewrite(node, only_calls=only_calls)
                if settings.code_level > 0 and not only_calls:
                    report(ast.unparse(node), settings.code_to_stdout)
                return Rewritten(_compiled(node, owner, code), node)
    except SyntaxError:  # the file is not what the function was compiled from
        return None
    return None


def rewritten(function: types.FunctionType, *, only_calls: bool = False) -> Rewritten | None:
    """Return the new code of `function`, or None if its source is missing or must stay as it is."""
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)
    return _rewritten(code, code.co_filename, only_calls)  # equal code may be from another file


def with_code(
    function: types.FunctionType, code: types.CodeType, runtime: types.ModuleType
) -> types.FunctionType:
    """Return a function with this `code`, and the globals, cells and defaults of `function`."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells[RUNTIME] = types.CellType(runtime)
    closure = tuple(cells.get(name) or types.CellType() for name in code.co_freevars)
    new = types.FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    new.__kwdefaults__ = function.__kwdefaults__
    return new
