"""Finding the files of an exported model, and reading its program and its weights."""

from __future__ import annotations

import contextlib
import errno
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Final, NamedTuple

from yuloh._array import dtypes
from yuloh._array.protocol import HostArray
from yuloh._formats.exports import WEIGHTS_SUFFIX
from yuloh._formats.files import BAD_DOWNLOADS, FormatError, Source, damaged
from yuloh._formats.programs.legacy import read_legacy
from yuloh._formats.programs.model import Model, Parameter, TensorType
from yuloh._formats.programs.pir import read_pir
from yuloh._formats.programs.running import Runner
from yuloh._formats.records import read_record

PROGRAM_SUFFIXES: Final = (".json", ".pdmodel")


class Files(NamedTuple):
    """Where a program is, and its weights: in one file, or in a folder with a file for each."""

    program: Path
    weights: Path


@contextlib.contextmanager
def blaming(what: Path | str) -> Iterator[None]:
    """Begin the message of a `FormatError` with the file that it is about."""
    try:
        yield
    except FormatError as error:
        if isinstance(what, Path) and what.is_file():
            with what.open("rb") as file:
                head = file.read(32)
            for start, kind in BAD_DOWNLOADS.items():
                if head.startswith(start):
                    raise ValueError(f"{str(what)!r} is {kind}") from None
        raise ValueError(f"{repr(str(what)) if isinstance(what, Path) else what} {error}") from None


def _is_json(data: bytes) -> bool:
    if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        return True
    # A protocol buffer starts with a line feed too, and its next byte may be a brace.
    return data[:4096].replace(b"\0", b"").lstrip().startswith((b"{", b"[")) and not (
        data.startswith(b"\n") and data[2:4] == b"\x08\x00"
    )


def read_model(data: bytes) -> Model:
    """Return the program in the bytes of a file of either form."""
    model = read_pir(data) if _is_json(data) else read_legacy(data)
    names = [parameter.name for parameter in model.stored()]
    if len(set(names)) < len(names):
        raise damaged("two parameters have the same name")
    return model


def read_program(data: bytes) -> Runner:
    """Return the program in the bytes of a file, checked and ready to run."""
    runner = Runner(read_model(data))
    if not runner.outputs:
        raise FormatError("has no outputs: it is cut short, or was not exported for inference")
    return runner


def _weight(source: Source, parameter: Parameter) -> HostArray:
    array, declared = read_record(source), parameter.value.type
    found = TensorType(dtypes.FROM_NUMPY[array.dtype], array.shape)
    if not isinstance(declared, TensorType) or not (
        found.dtype is declared.dtype
        and len(found.shape) == len(declared.shape)
        and all(m in (n, -1) for n, m in zip(found.shape, declared.shape, strict=True))
    ):
        wanted = "no tensor"
        if isinstance(declared, TensorType):
            wanted = f"{declared.dtype.label}{list(declared.shape)}"
        raise FormatError(
            f"does not belong to its program: it has {found.dtype.label}{list(found.shape)} for "
            f"{parameter.name!r}, where the program has {wanted}"
        )
    return array


def read_weights(model: Model, file: IO[bytes] | bytes) -> dict[str, HostArray]:
    """Return the stored parameters of `model` by name."""
    source = Source(io.BytesIO(file) if isinstance(file, bytes) else file)
    weights = {parameter.name: _weight(source, parameter) for parameter in model.stored()}
    if source.left:
        raise FormatError(f"holds more than the {len(weights)} tensors that its program names")
    return weights


def _missing(what: str, path: Path) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, what, str(path))


def _read_separate(model: Model, folder: Path) -> dict[str, HostArray]:
    weights = {}
    for parameter in model.stored():
        if not parameter.name.strip(".") or any(mark in parameter.name for mark in "/\\:\0"):
            raise FormatError(f"cannot hold a parameter that is called {parameter.name!r}")
        with (path := folder / parameter.name).open("rb") as file, blaming(path):
            weights[parameter.name] = _weight(Source(file), parameter)
    return weights


def read_export(files: Files) -> tuple[Runner, dict[str, HostArray]]:
    """Return an exported program and its weights."""
    with blaming(files.program):
        runner = read_program(files.program.read_bytes())
    if not runner.model.stored():
        return runner, {}
    with blaming(files.weights):
        if files.weights.is_dir():
            return runner, _read_separate(runner.model, files.weights)
        if not files.weights.exists():
            if runner.model.stored()[0].name in os.listdir(files.program.parent):
                return runner, _read_separate(runner.model, files.program.parent)
            raise _missing("The weights of the model are missing", files.weights)
        with files.weights.open("rb") as file:
            return runner, read_weights(runner.model, file)


def find_files(
    path: str | os.PathLike[str], program: str | None = None, weights: str | None = None
) -> Files:
    """Return the files of the export that has the prefix `path`, or that is in the folder `path`.

    `program` and `weights` are the names of the files in a folder, if they are not the usual ones.
    """
    prefix = Path(path)
    named = [Path(f"{os.fspath(path)}{suffix}") for suffix in PROGRAM_SUFFIXES]
    if program is not None:
        given = prefix / program if prefix.is_dir() else prefix.with_name(program)
        named = [given, *(Path(f"{given}{suffix}") for suffix in PROGRAM_SUFFIXES)]
    elif prefix.is_dir():
        stems = (file.with_suffix("") for file in sorted(prefix.glob(f"*{WEIGHTS_SUFFIX}")))
        inside = {stem: [Path(f"{stem}{suffix}") for suffix in PROGRAM_SUFFIXES] for stem in stems}
        named += [prefix / f"__model__{suffix}" for suffix in ("", *PROGRAM_SUFFIXES)]
        named += next(iter(inside.values())) if len(inside) == 1 else []
    elif prefix.suffix in PROGRAM_SUFFIXES:
        named.append(prefix)
    found = next((file for file in named if file.is_file()), None)
    if found is None:
        raise _missing(f"There is no exported model, such as {named[0].name}, at", prefix)
    if weights is not None:
        return Files(found, found.with_name(weights))
    usual = [found.with_suffix(WEIGHTS_SUFFIX), found.with_name("__params__")]
    separate = found.stem == "__model__" or found.suffix not in PROGRAM_SUFFIXES
    fallback = found.parent if separate else usual[0]
    return Files(found, next((file for file in usual if file.is_file()), fallback))
