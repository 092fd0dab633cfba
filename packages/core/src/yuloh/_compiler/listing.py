"""Steps as text, for people who want to see what the compiler made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from yuloh._compiler.expressions import Expr, walk
from yuloh._compiler.memory import Buffer, Ref
from yuloh._compiler.steps import HostCall, Loop, Step


class Listing:
    """Writes steps, and gives each buffer one name in all of them."""

    def __init__(self, inputs: Iterable[Ref] = ()) -> None:
        self._names: dict[Buffer, str] = {}
        self._counts: Counter[str] = Counter()
        for ref in inputs:
            self._name(ref.buffer)

    def _name(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            self._names[buffer] = f"{buffer.role}{self._counts[buffer.role]}"
            self._counts[buffer.role] += 1
        return self._names[buffer]

    def _ref(self, ref: Ref) -> str:
        contents = ref.buffer.contents
        if contents is not None and contents.size == 1:
            return str(contents.ravel()[0])
        start = f"+{ref.offset}" if ref.offset else ""
        return f"{self._name(ref.buffer)}{start}{list(ref.strides)}"

    def described(self, refs: Iterable[Ref]) -> str:
        """Return `refs` with their dtypes and shapes."""
        return ", ".join(f"{self._ref(ref)}: {ref.dtype.label}{list(ref.shape)}" for ref in refs)

    def _loop(self, loop: Loop) -> list[str]:
        lines = [f"for each of {list(loop.shape)}:"]
        roots = [store.expr for store in loop.stores]
        parts = walk(roots)
        uses = Counter([*roots, *(arg for part in parts for arg in part.args)])
        texts: dict[Expr, str] = {}
        for part in parts:
            name = {"cast": part.dtype.label, "fold": f"{part.value}_row"}.get(part.op, part.op)
            if not part.args:
                texts[part] = str(part.value) if part.ref is None else self._ref(part.ref)
                continue
            text = f"{name}({', '.join(texts[arg] for arg in part.args)})"
            if uses[part] > 1 or len(text) > 60:
                lines.append(f"  v{len(lines)} = {text}")
                text = f"v{len(lines) - 1}"
            texts[part] = text
        for target, expr, combine in loop.stores:
            lines.append(f"  {self._ref(target)} {combine or ''}= {texts[expr]}")
        return lines

    def lines(self, step: Step) -> list[str]:
        """Return the text of one step. The list after a buffer's name is its strides."""
        if isinstance(step, Loop):
            return self._loop(step)
        name = f"host {step.op.name}" if isinstance(step, HostCall) else str(step)
        lines = [f"{self.described(step.writes)} = {name}({self.described(step.reads)})"]
        if not isinstance(step, HostCall) and step.epilogue is not None:
            lines += [f"  {line}" for line in self._loop(step.epilogue)]
        return lines

    def text(self, steps: Iterable[Step]) -> str:
        """Return the text of `steps`."""
        return "\n".join(line for step in steps for line in self.lines(step))
