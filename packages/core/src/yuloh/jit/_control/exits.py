"""Turning `return`, `break` and `continue` into flags, so that every block runs to its end."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple, TypeVar

N = TypeVar("N", bound=ast.AST)
PREFIX: Final = "_yuloh_"  # of every name that the rewriting adds
RESULT: Final = f"{PREFIX}result"
RETURNED: Final = f"{PREFIX}returned"
SKIP: Final = f"{PREFIX}skip"
SCOPES: Final = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_LOOPS: Final = (ast.For, ast.While)


def within(node: ast.AST, stops: tuple[type, ...] = SCOPES) -> Iterator[ast.AST]:
    """Yield `node` and what is in it, but not what is in nodes of the types `stops`."""
    yield node
    if not isinstance(node, stops):
        for child in ast.iter_child_nodes(node):
            yield from within(child, stops)


def placed(new: N, old: ast.AST) -> N:
    """Return `new`, whose parts without a position are put at the first line of `old`."""
    for node in ast.walk(new):
        if "lineno" in node._attributes and not hasattr(node, "lineno"):
            line, column = getattr(old, "lineno", 1), getattr(old, "col_offset", 0)
            end = old.end_col_offset if getattr(old, "end_lineno", None) == line else column  # type: ignore[attr-defined]
            vars(node).update(lineno=line, end_lineno=line, col_offset=column, end_col_offset=end)
    return new


def load(name: str) -> ast.Name:
    """Return the expression that reads `name`."""
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr | bool) -> ast.stmt:
    value = ast.Constant(value) if isinstance(value, bool) else value
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _unless(flag: str, body: list[ast.stmt]) -> ast.stmt:
    # Setting the flag again tells the other path that nothing after it will run.
    return ast.If(ast.UnaryOp(ast.Not(), load(flag)), body, [_assign(flag, True)])


def _returns(node: ast.AST) -> bool:
    return any(isinstance(part, ast.Return) for part in within(node))


def _jumps(node: ast.AST, kinds: tuple[type, ...] = (ast.Break, ast.Continue)) -> bool:
    """Return whether `node` holds a jump of the loop that it is in."""
    return any(
        isinstance(part, kinds)
        or (isinstance(part, _LOOPS) and any(_jumps(s, kinds) for s in part.orelse))
        for part in within(node, (*SCOPES, *_LOOPS))
    )


def _never_ends(block: Sequence[ast.stmt]) -> bool:
    """Return whether no path gets to the end of `block`."""
    match block[-1] if block else None:
        case ast.Return() | ast.Break() | ast.Continue() | ast.Raise():
            return True
        case ast.If(body=body, orelse=orelse):
            return _never_ends(body) and _never_ends(orelse)
        case ast.While(test=ast.Constant(value=value), body=body) if value:
            return not any(_jumps(statement, (ast.Break,)) for statement in body)
    return False


class _Loop(NamedTuple):
    skip: str  # is set for the rest of a round
    stop: str  # is set for good


class Exits:
    """Rewrites the body of one function. `stops` has the flag that ends a loop early."""

    def __init__(self) -> None:
        self.stops: Final[dict[ast.AST, str]] = {}
        self._numbers = itertools.count(1)

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """Return `body` with no jump but one last `return`."""
        last = body[-1]
        if isinstance(last, ast.Return) and not any(map(_returns, body[:-1])):
            return [*self._block(body[:-1], ()), last]
        if not any(map(_returns, body)):
            return self._block(body, ())
        ending: list[ast.stmt] = [] if _never_ends(body) else [placed(ast.Return(None), last)]
        return [
            placed(_assign(RETURNED, False), body[0]),
            *self._block([*body, *ending], ()),
            placed(ast.Return(load(RESULT)), last),
        ]

    def _block(self, block: list[ast.stmt], loops: tuple[_Loop, ...]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for index, statement in enumerate(block):
            rest, leaves = block[index + 1 :], _returns(statement) or _jumps(statement)
            if leaves and isinstance(statement, ast.If):
                going_on = [b for b in (statement.body, statement.orelse) if not _never_ends(b)]
                if len(going_on) == 1:  # one branch is all that a graph then needs
                    going_on[0] += rest
                    rest = []
            dead_end = _never_ends([statement])
            done += [placed(new, statement) for new in self._statement(statement, loops)]
            if leaves:
                if rest and not dead_end:
                    flag = loops[-1].skip if loops else RETURNED
                    done.append(placed(_unless(flag, self._block(rest, loops)), rest[0]))
                break
        return done

    def _statement(self, node: ast.stmt, loops: tuple[_Loop, ...]) -> list[ast.stmt]:
        if isinstance(node, ast.Return):
            flags = [RETURNED, *itertools.chain(*loops)]
            result = _assign(RESULT, node.value or ast.Constant(None))
            return [result, *(_assign(flag, True) for flag in flags)]
        if isinstance(node, ast.Break | ast.Continue):
            ended = loops[-1] if isinstance(node, ast.Break) else loops[-1][:1]
            return [_assign(flag, True) for flag in ended]
        if isinstance(node, _LOOPS):
            return self._loop(node, loops)
        if isinstance(node, SCOPES):
            return [node]
        guarded = isinstance(node, ast.Try) and any(_returns(s) or _jumps(s) for s in node.body)
        for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for field in ("body", "orelse", "finalbody"):
                if block := getattr(holder, field, None):
                    setattr(holder, field, self._block(block, loops))
        if guarded and isinstance(node, ast.Try) and node.orelse:
            node.orelse = [_unless(loops[-1].skip if loops else RETURNED, node.orelse)]
        return [node]

    def _loop(self, node: ast.For | ast.While, loops: tuple[_Loop, ...]) -> list[ast.stmt]:
        number = next(self._numbers)
        loop = _Loop(f"{SKIP}_{number}", f"{PREFIX}stop_{number}")
        stops = any(_returns(s) or _jumps(s, (ast.Break,)) for s in node.body)
        skips = stops or any(map(_jumps, node.body))
        after, node.orelse = self._block(node.orelse, loops), []
        node.body = [_assign(loop.skip, False)] * skips + self._block(node.body, (*loops, loop))
        if not stops:
            return [node, *after]
        self.stops[node] = loop.stop
        return [_assign(loop.stop, False), node, *([_unless(loop.stop, after)] if after else [])]
