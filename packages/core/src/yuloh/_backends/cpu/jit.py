"""From LLVM IR to code in this process."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Final, TypeVarTuple, cast

from llvmlite import binding as llvm

from yuloh._backends import disk_cache
from yuloh._backends.cpu.ir import Module
from yuloh._backends.cpu.target import Target, target

Ts = TypeVarTuple("Ts")
# Constants beside the code need no register for their address. That takes LLVM's newer linker.
_NEAR_CODE: Final = {"reloc": "pic", "codemodel": "small"} if sys.platform == "linux" else {}
_lock: Final = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@functools.cache
def _machine(cpu: Target) -> llvm.TargetMachine:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=cpu.cpu, features=cpu.features, opt=2, jit=True, **_NEAR_CODE
    )


def object_code(source: str, cpu: Target) -> bytes:
    """Return `source` compiled for `cpu`."""
    machine = _machine(cpu)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The vectors and the schedule are explicit, so a few passes do all that there is to do.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_new_gvn_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
    return bytes(machine.emit_object(module))


class _Loader:
    """One linker for all kernels. Their code stays for the life of the process."""

    def __init__(self) -> None:
        self._linker = llvm.create_lljit_compiler(use_jit_link=bool(_NEAR_CODE))
        self._libraries: dict[str, llvm.ResourceTracker] = {}

    def addresses(self, what: str, source: Callable[[], str], names: Sequence[str]) -> list[int]:
        cpu = target()
        identity = (
            f"{llvm.llvm_version_info} {llvm.get_process_triple()} {cpu} {_NEAR_CODE}\n{what}"
        )
        key = hashlib.sha256(identity.encode()).hexdigest()[:40]
        if key not in self._libraries:
            code = disk_cache.read(key)
            if code is None:
                code = object_code(source(), cpu)
                disk_cache.write(key, code)
            library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name in names:
                library.export_symbol(name)
            self._libraries[key] = library.link(self._linker, key)
        return [self._libraries[key][name] for name in names]


_loader: Final = functools.cache(_Loader)
_sources: Final[dict[int, Callable[[], str]]] = {}


def _load(what: str, source: Callable[[], str], names: Sequence[str]) -> list[int]:
    with _lock:
        target()
        return _loader().addresses(what, source, names)


def addresses(module: Module, *names: str) -> list[int]:
    """Return where the functions `names` of `module` are, compiling it unless the cache has it."""
    source = str(module)
    return _load(source, lambda: source, names)


@functools.cache
def _generators() -> str | None:
    """Return a digest of the code that writes kernels, unless that is installed without files."""
    try:
        texts = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    except OSError:
        return None
    return hashlib.sha256(b"".join(texts)).hexdigest() if texts else None


def kernel(write: Callable[[*Ts], Module]) -> Callable[[*Ts], int]:
    """Make a function of this package that writes a kernel return its address.

    The `repr` of the arguments is its key in the cache, which saves writing it in later processes.
    """

    @functools.cache
    def address(*args: *Ts) -> int:
        def source() -> str:
            return str(write(*args))

        digest = _generators()
        what = source() if digest is None else f"{digest} {write.__name__}{args!r}"
        [found] = _load(what, source, ["kernel"])
        _sources[found] = source
        return found

    return cast("Callable[[*Ts], int]", address)  # the stub of `cache` forgets the parameters


def source_at(address: int) -> str:
    """Return the LLVM source of the `kernel` at `address`."""
    return _sources[address]()
