"""Which model a predictor runs, and where."""

from __future__ import annotations

import copy
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeAlias

from yuloh._array.places import CPU, Place, as_place
from yuloh._array.protocol import HostArray
from yuloh._formats.programs.loading import (
    Files,
    blaming,
    find_files,
    read_export,
    read_program,
    read_weights,
)
from yuloh._formats.programs.precision import narrowed
from yuloh._formats.programs.running import Runner
from yuloh.device import cuda
from yuloh.inference._kinds import SIXTEEN_BITS, PrecisionType
from yuloh.inference._tuning import Tuning

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass
class NativeConfig:
    """The plainest facts of a `Config`."""

    model_dir: str
    prog_file: str
    param_file: str
    use_gpu: bool
    device: int


class Config(Tuning):
    """The settings of a predictor.

    It takes the files of the program and of the weights; or a folder, and the prefix of the files
    in it; or a folder or a prefix alone; or another `Config`, to copy.
    """

    Precision: ClassVar[type[PrecisionType]] = PrecisionType

    def __init__(
        self, model: PathLike | Config | None = None, params_file: PathLike | None = None
    ) -> None:
        super().__init__()
        self._folder = self._program = self._weights = ""
        self._buffers: tuple[bytes, bytes] | None = None
        self._gpu: int | None = None
        self._pool_mb = 100
        self._precision = PrecisionType.Float32
        self._excluded: set[str] = set()
        self._included: set[str] = set()
        self._narrow_borders = False
        self._compiled = True
        if isinstance(model, Config):
            vars(self).update(copy.deepcopy(vars(model)))
        elif model is not None:
            self.set_model(model, params_file)

    def set_model(self, model: PathLike, params_file: PathLike | None = None) -> None:
        """Name the model's files, in one of the ways that the constructor takes."""
        self._folder = self._program = self._weights = ""
        self._buffers = None
        if params_file is None:
            self._folder = os.fspath(model)
        elif Path(model).is_dir():
            self._program, self._weights = map(str, find_files(Path(model, params_file)))
        else:
            self._program, self._weights = os.fspath(model), os.fspath(params_file)

    def set_prog_file(self, path: PathLike) -> None:
        """Name the file of the program."""
        self._program, self._buffers = os.fspath(path), None

    def set_params_file(self, path: PathLike) -> None:
        """Name the file of the weights."""
        self._weights = os.fspath(path)

    def set_model_buffer(
        self, program: bytes | str, program_size: int, params: bytes, params_size: int
    ) -> None:
        """Give the contents of the two files, and how many bytes of each count."""
        data = program.encode() if isinstance(program, str) else bytes(program)
        if not (0 <= program_size <= len(data) and 0 <= params_size <= len(params)):
            raise ValueError("set_model_buffer: a size is negative, or larger than its buffer")
        self._buffers = data[:program_size], bytes(params[:params_size])

    def model_dir(self) -> str:
        """Return the folder or the prefix of the model, if it was named by one."""
        return self._folder

    def prog_file(self) -> str:
        """Return the file of the program, if it was named."""
        return self._program

    def params_file(self) -> str:
        """Return the file of the weights, if it was named."""
        return self._weights

    def model_from_memory(self) -> bool:
        """Return whether the model comes from `set_model_buffer`."""
        return self._buffers is not None

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int, device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:  # fmt: skip
        """Run on a GPU, which must exist. The pool's size has no effect: it grows as needed."""
        if not 0 <= device_id < (count := cuda.device_count()):
            raise RuntimeError(
                f"enable_use_gpu: there is no GPU {device_id}, as this process sees {count}"
            )
        if precision_mode == PrecisionType.Int8:
            raise ValueError("enable_use_gpu: there are no int8 kernels; use Half or Bfloat16")
        self._gpu, self._pool_mb = device_id, memory_pool_init_size_mb
        self._precision = PrecisionType(precision_mode)

    def disable_gpu(self) -> None:
        """Run on the CPU, which is the default."""
        self._gpu, self._precision = None, PrecisionType.Float32

    def use_gpu(self) -> bool:
        """Return whether the model runs on a GPU."""
        return self._gpu is not None

    def gpu_device_id(self) -> int:
        """Return the number of the GPU."""
        return self._gpu or 0

    def memory_pool_init_size_mb(self) -> int:
        """Return the size that `enable_use_gpu` was given."""
        return self._pool_mb

    def fraction_of_gpu_memory_for_pool(self) -> float:
        """Return that size as a share of the GPU's memory, or 0 on the CPU."""
        if self._gpu is None:
            return 0.0
        return (self._pool_mb << 20) / cuda.get_device_properties(self._gpu).total_memory

    def exp_disable_mixed_precision_ops(self, operators: Collection[str]) -> None:
        """Keep these operators in float32 when a GPU is used with 16-bit precision."""
        self._excluded = set(operators)

    def exp_enable_mixed_precision_ops(self, operators: Collection[str]) -> None:
        """Do these operators in 16 bits too when a GPU is used with that precision."""
        self._included = set(operators)

    def enable_low_precision_io(self, x: bool = True) -> None:
        """Make inputs and outputs 16-bit too when a GPU is used with that precision."""
        self._narrow_borders = x

    def switch_ir_optim(self, x: bool = True) -> None:
        """Compile the model, which is the default, or run it operator by operator."""
        self._compiled = bool(x)

    def ir_optim(self) -> bool:
        """Return whether the model is compiled."""
        return self._compiled

    def to_native_config(self) -> NativeConfig:
        """Return the files and the device."""
        return NativeConfig(
            self._folder, self._program, self._weights, self.use_gpu(), self.gpu_device_id()
        )

    def summary(self) -> str:
        """Return the settings as lines of text."""
        source = "memory" if self._buffers else self._program or self._folder
        rows = {"model": source, "weights": self._weights, "device": self._place().label}
        rows |= {"precision": self._precision.name, "ir_optim": str(self._compiled)}
        rows |= {switch: f"{value} (no effect)" for switch, value in self._tuning.items()}
        return "\n".join(f"{key:30} {value}" for key, value in rows.items())

    def _place(self) -> Place:
        return CPU if self._gpu is None else as_place(f"gpu:{self._gpu}")

    def _read(self) -> tuple[Runner, dict[str, HostArray]]:
        if self._buffers is not None:
            with blaming("the buffer of the program"):
                runner = read_program(self._buffers[0])
            with blaming("the buffer of the weights"):
                return runner, read_weights(runner.model, self._buffers[1])
        if not (self._program or self._folder):
            raise ValueError("the Config names no model; use set_model or set_model_buffer")
        return read_export(named_files(self._program or self._folder, self._weights))

    def _load(self) -> tuple[Runner, dict[str, HostArray]]:
        runner, weights = self._read()
        if self._precision not in SIXTEEN_BITS:
            return runner, weights
        model, weights = narrowed(
            runner.model, weights, SIXTEEN_BITS[self._precision], excluded=self._excluded,
            included=self._included, borders=self._narrow_borders,
        )  # fmt: skip
        return Runner(model), weights


def named_files(model: PathLike, weights: PathLike) -> Files:
    """Return the files that a user means. Programs often name the form that is not there."""
    path = Path(model)
    if path.is_file():
        found = find_files(path.parent, path.name)
    else:
        found = find_files(path.with_suffix("") if path.suffix in (".json", ".pdmodel") else path)
    return found._replace(weights=Path(weights)) if weights else found
