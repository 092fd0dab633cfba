"""Rewriting a function's control flow as calls of `_flow`, which decide as the code runs."""

from __future__ import annotations

import ast
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Final, TypeAlias

from yuloh.jit._control.exits import PREFIX, SCOPES, Exits, load, placed, within

Function: TypeAlias = ast.FunctionDef | ast.Lambda
RUNTIME: Final = f"{PREFIX}flow"
_COMPARISONS: Final[dict[type, str]] = {
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip


def _runtime(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(load(RUNTIME), name, ast.Load()), list(args), [])


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _later(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(_parameters(), value)


def _binds(*nodes: ast.AST) -> bool:
    """Return whether an expression assigns, which it could not do from within a lambda."""
    return any(isinstance(part, ast.NamedExpr) for node in nodes for part in within(node))


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that `nodes` bind in the function that they are part of."""
    names: set[str | None] = set()
    for root in nodes:
        for node in within(root, (*SCOPES, ast.comprehension)):
            match node:
                case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                    names.add(name)
                case ast.comprehension(ifs=tests):
                    names |= _assigned(tests)
                case ast.alias(name=name, asname=other):
                    names.add(other or name.partition(".")[0])
                case ast.MatchMapping(rest=rest):
                    names.add(rest)
                case (
                    ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef()
                    | ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar()
                ):  # fmt: skip
                    names.add(node.name)
    return {name for name in names if name}


def _reads(root: ast.AST) -> Counter[str]:
    reads = Counter[str]()
    for node in ast.walk(root):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            reads[node.id] += 1
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            reads[node.target.id] += 1
    return reads


class _Calls(ast.NodeTransformer):
    """Passes every callee through the runtime, which rewrites it in its turn."""

    def __init__(self, function: Function) -> None:
        self._first = next((a.arg for a in (*function.args.posonlyargs, *function.args.args)), None)

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        if isinstance(node, SCOPES):  # it is rewritten when it is called
            return node
        new = super().visit(node)
        return [placed(part, node) for part in new] if isinstance(new, list) else placed(new, node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if not (isinstance(node.func, ast.Name) and node.func.id == "super"):
            node.func = placed(_runtime("callee", node.func), node.func)
        elif not node.args and self._first:  # the short form works only in the method itself
            node.args = [load("__class__"), load(self._first)]
        return node


class _Flow(_Calls):
    """Makes a function of each block, which shares the variables that it sets with the outside."""

    def __init__(self, function: Function, stops: dict[ast.AST, str]) -> None:
        super().__init__(function)
        self._stops, self._numbers, self._loops = stops, itertools.count(1), 0
        body = function.body if isinstance(function.body, list) else []
        nodes = [node for statement in body for node in within(statement)]
        self._globals = {n for node in nodes if isinstance(node, ast.Global) for n in node.names}
        self._outer = {n for node in nodes if isinstance(node, ast.Nonlocal) for n in node.names}
        self._locals = _assigned(body) - self._globals - self._outer
        self._reads = _reads(function) + Counter(stops.values())

    def declarations(self) -> list[ast.stmt]:
        """Return what must come first in the function, now that its blocks are functions."""
        kind = ast.Constant(None)
        own = [ast.AnnAssign(ast.Name(n, ast.Store()), kind, None, 1) for n in sorted(self._locals)]
        return [*self._declared(self._outer), *own]

    def _declared(self, shared: set[str]) -> list[ast.stmt]:
        found = {ast.Global: self._globals, ast.Nonlocal: shared - self._globals}
        return [kind(sorted(names)) for kind, names in found.items() if names]

    def _function(self, kind: str, body: Sequence[ast.stmt], *parameters: str) -> ast.FunctionDef:
        shared = self._declared(_assigned(body) | self._outer)
        done: list[ast.stmt] = []
        for statement in body:
            new = self.visit(statement)
            done += new if isinstance(new, list) else [new]  # type: ignore[list-item]  # a statement
        name = f"{PREFIX}{kind}_{next(self._numbers)}"
        return ast.FunctionDef(name, _parameters(*parameters), shared + (done or [ast.Pass()]), [])

    def _temporaries(self, node: ast.stmt, repeats: bool) -> ast.expr:
        """Return the variables that `node` sets and that nothing after it reads."""
        reads = self._reads if repeats else self._reads - _reads(node)
        names = sorted(name for name in _assigned([node]) & self._locals if not reads[name])
        return ast.Tuple([ast.Constant(name) for name in names], ast.Load())

    def _test(self, node: ast.expr) -> ast.expr:
        """Rewrite an expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and not _binds(node):
            name = "all_true" if isinstance(node.op, ast.And) else "any_true"
            return placed(_runtime(name, *(_later(self._test(v)) for v in node.values)), node)
        return self._expression(node)

    def _expression(self, node: ast.expr) -> ast.expr:
        return self.visit(node)  # type: ignore[return-value]  # an expression stays one

    def _stop(self, node: ast.AST) -> ast.expr:
        return _later(load(self._stops[node]) if node in self._stops else ast.Constant(False))

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        temporaries = self._temporaries(node, self._loops > 0)
        blocks = self._function("then", node.body), self._function("else", node.orelse)
        names = [load(block.name) for block in blocks]
        return [*blocks, ast.Expr(_runtime("choose", self._test(node.test), *names, temporaries))]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        temporaries, shared = self._temporaries(node, False), _assigned([node.test])
        test = self._function("test", [])
        test.body = [*self._declared(shared), placed(ast.Return(self._test(node.test)), node.test)]
        self._loops += 1
        body = self._function("round", node.body)
        self._loops -= 1
        call = _runtime("repeat", load(test.name), load(body.name), self._stop(node), temporaries)
        return [test, body, ast.Expr(call)]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        temporaries, item = self._temporaries(node, False), f"{PREFIX}item"
        first = placed(ast.Assign([node.target], load(item)), node)
        self._loops += 1
        body = self._function("round", [first, *node.body], item)
        self._loops -= 1
        items = self._expression(node.iter)
        call = _runtime("iterate", items, load(body.name), self._stop(node), temporaries)
        return [body, ast.Expr(call)]

    def visit_Assert(self, node: ast.Assert) -> ast.AST | list[ast.stmt]:
        error = ast.Call(load("AssertionError"), [node.msg] if node.msg else [], [])
        check = ast.If(node.test, [ast.Pass()], [ast.Raise(error, None)])
        return self.visit(placed(check, node)) if __debug__ else ast.Pass()

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        self.generic_visit(node)
        node.exc = node.exc and _runtime("raised", node.exc)
        return node

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        self.generic_visit(node)
        if node.handlers:
            node.body = [ast.With([ast.withitem(_runtime("handling"), None)], node.body)]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is None:
            return ast.Pass()
        return ast.Assign([self._expression(node.target)], self._expression(node.value))

    def visit_Global(self, _: ast.stmt) -> ast.stmt:
        return ast.Pass()

    def visit_Nonlocal(self, _: ast.stmt) -> ast.stmt:
        return ast.Pass()

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        if _binds(node):
            return node
        first, name = node.generators[0], f"{PREFIX}items"
        items, first.iter = first.iter, load(name)
        return _runtime("collect", items, ast.Lambda(_parameters(name), node))

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        return self.visit_ListComp(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        name = "and_" if isinstance(node.op, ast.And) else "or_"
        return node if _binds(node) else _runtime(name, *map(_later, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _runtime("not_", self._test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if _binds(node.body, node.orelse):
            return self.generic_visit(node)
        values = [_later(self._expression(value)) for value in (node.body, node.orelse)]
        return _runtime("choose", self._test(node.test), *values)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if _binds(*node.comparators[1:]) or any(type(op) not in _COMPARISONS for op in node.ops):
            return node
        names = ast.Constant(" ".join(_COMPARISONS[type(op)] for op in node.ops))
        second, *rest = node.comparators
        return _runtime("compare", names, node.left, second, *map(_later, rest))


def can_rewrite(function: Function) -> bool:
    """Return whether `function` would do the same after rewriting."""
    body = function.body if isinstance(function.body, list) else [function.body]
    for node in (node for part in body for node in within(part)):
        if isinstance(node, ast.Name) and node.id in ("locals", "eval", "exec"):
            return False
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await | ast.TryStar):
            return False
        last = node.finalbody if isinstance(node, ast.Try) else ()
        if any(
            isinstance(n, ast.Return | ast.Break | ast.Continue) for s in last for n in within(s)
        ):
            return False  # that swallows an exception
    return True


def rewrite(function: Function, *, only_calls: bool) -> None:
    """Rewrite `function` in place."""
    if isinstance(function, ast.Lambda):
        visitor = _Calls(function) if only_calls else _Flow(function, {})
        function.body = visitor.visit(function.body)  # type: ignore[assignment]  # an expression
        return
    exits, first = Exits(), list[ast.stmt]()
    if only_calls:
        visitor = _Calls(function)
    else:
        function.body = exits.function(function.body)
        visitor = _Flow(function, exits.stops)
        first = [placed(statement, function) for statement in visitor.declarations()]
    block = ast.Module(function.body, [])
    visitor.generic_visit(block)
    function.body = [*first, *block.body]
