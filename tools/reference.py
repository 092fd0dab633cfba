"""The API reference as Markdown, from the signatures and docstrings of the imported packages.

Many names are made at run time, such as the in-place operations and the methods of `Tensor`, so a
tool that reads the source would miss them. An object with several names is described at the first.
"""

import doctest
import functools
import importlib
import inspect
import re
import typing
from collections.abc import Iterator, Sequence
from types import ModuleType

from workspace import SOURCES, public_modules

WIDTH = 72
# These hold Paddle's older paths to things that have shorter ones, and their helpers.
LEFT_OUT = re.compile(r"yuloh\.(base|framework|functional|hapi|tensor|nn\.layer)(\.|$)")


class Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def annotation(value: object) -> object:
    if value is inspect.Parameter.empty:
        return value
    text = value if isinstance(value, str) else inspect.formatannotation(value)
    return Verbatim(re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Z_])", "", text))


def signature(name: str, function: object) -> str:
    """Return a call's form, on one line if it fits, or else with its parameters wrapped."""
    try:
        found = inspect.signature(function) if callable(function) else None
    except ValueError:  # a class that inherits a built-in's constructor
        found = None
    if found is None:
        return name
    parameters = [
        parameter.replace(annotation=annotation(parameter.annotation))
        for parameter in found.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    result = annotation(found.return_annotation)
    end = ")" if inspect.isclass(function) or result is found.empty else f") -> {result}"
    inside = re.sub(
        r"<(?:function |class ')?([\w.]+)[^>]*>", r"\1", str(inspect.Signature(parameters))
    )[1:-1]
    if len(name + inside + end) < WIDTH:
        return f"{name}({inside}{end}"
    lines = [""]
    for part in re.split(r"(?<=,) (?=\*|/|\w+:)", inside):
        if lines[-1] and len(lines[-1]) + len(part) > WIDTH - 5:
            lines.append("")
        lines[-1] += f" {part}"
    return "\n   ".join([f"{name}(", *lines]) + f"\n{end}"


def prose(text: str) -> str:
    """Return a docstring with its examples fenced."""
    parts = []
    for part in doctest.DocTestParser().parse(text):
        if isinstance(part, str):
            parts.append(re.sub(r"(?m)^\s*Examples:$", "", part))
        else:
            source = part.source.rstrip().replace("\n", "\n... ")
            parts.append(f"\n```pycon\n>>> {source}\n{part.want}```\n")
    return re.sub(r"```\n\s*```pycon\n", "", "".join(parts))


def entry(level: int, anchor: str, label: str, value: object) -> str:
    function = getattr(value, "__func__", value)
    if isinstance(value, property | functools.cached_property):
        getter = value.fget if isinstance(value, property) else value.func
        result = getattr(getter, "__annotations__", {}).get("return")
        forms = [f"{label}: {annotation(result)}" if result else label]
    else:
        overloads: Sequence[object] = (
            typing.get_overloads(function) if inspect.isfunction(function) else []
        )
        start = f"class {label}" if inspect.isclass(value) else label
        forms = [signature(start, form) for form in overloads or [function]]
    heading = f"{'#' * level} `{label}` {{#{anchor}}}"
    return "\n".join([heading, "\n```python", *forms, "```\n", prose(inspect.getdoc(value) or "")])


def ours(value: object) -> bool:
    return str(getattr(value, "__module__", "")).startswith("yuloh")


def exported(module: ModuleType) -> Iterator[tuple[str, object]]:
    """Yield the module's functions and classes, without those that it imports for its own use."""
    listed = getattr(module, "__all__", None)
    for name in sorted(listed or dir(module), key=str.lower):
        value = None if name.startswith("_") else getattr(module, name)
        if not ours(value) or not callable(value) or inspect.ismodule(value):
            continue
        if listed or hasattr(module, "__path__") or value.__module__ == module.__name__:
            yield name, value


def members(kind: type, described: set[type]) -> Iterator[tuple[str, object]]:
    """Yield a class's methods and properties, with those of bases that have no entry."""
    found: dict[str, object] = {}
    for base in kind.__mro__:
        if base is not kind and base in described:
            break
        if ours(base):
            found = {**vars(base), **found}
    for name, value in sorted(found.items()):
        if not name.startswith("_") and (inspect.isroutine(value) or isinstance(value, property)):
            yield name, value


def pages() -> dict[str, str]:
    """Return the text of each page, by the name of its module; `Tensor` has one of its own."""
    names = [name for source in SOURCES for name in public_modules(source)]
    names = [name for name in names if name.startswith("yuloh") and not LEFT_OUT.match(name)]
    modules = [importlib.import_module(n) for n in sorted(names, key=lambda n: (n.count("."), n))]
    contents = {module.__name__: list(exported(module)) for module in modules}
    tensor = dict(contents["yuloh"])["Tensor"]
    homes = {id(tensor): ("yuloh.Tensor", "Tensor")}
    contents["yuloh.Tensor"] = [("Tensor", tensor)]
    for page, items in contents.items():
        # An object's own name goes before its aliases.
        for name, value in sorted(items, key=lambda i: i[0] != getattr(i[1], "__name__", "")):
            homes.setdefault(id(value), (page, name))
    classes = {v for items in contents.values() for _, v in items if isinstance(v, type)}

    def link(label: str, value: object) -> str:
        page, name = homes[id(value)]
        return f"[`{label}`]({page}.md#{name})"

    def describe(name: str, value: object) -> Iterator[str]:
        yield entry(2, name, name, value)
        if not isinstance(value, type):
            return
        if bases := [link(base.__name__, base) for base in value.__mro__[1:] if base in classes]:
            yield f"Inherits from {', '.join(bases)}."
        inside = list(members(value, classes))
        if shared := [link(label, item) for label, item in inside if id(item) in homes]:
            yield f"These functions are methods too: {', '.join(shared)}."
        for label, item in inside:
            if id(item) not in homes:
                yield entry(3, f"{name}.{label}", label, item)

    texts = {}
    for page, items in sorted(contents.items()):
        own = [(name, value) for name, value in items if homes[id(value)] == (page, name)]
        if not own:
            continue
        summary = "" if page == "yuloh.Tensor" else importlib.import_module(page).__doc__
        parts = [f"# {page}", prose(inspect.cleandoc(summary or ""))]
        parts += [part for name, value in own for part in describe(name, value)]
        if others := [link(n, v) for n, v in items if homes[id(v)] != (page, n)]:
            parts += ["## Described under another name", ", ".join(others)]
        texts[page] = "\n\n".join(parts)
    return texts
