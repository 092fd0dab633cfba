"""From LLVM IR to code in this process."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
import threading
import zlib
from collections.abc import Sequence
from typing import Final

from llvmlite import binding as llvm

from yuloh._backends import disk_cache
from yuloh._backends.cpu.ir import Module
from yuloh._backends.cpu.target import Target, target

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

    def addresses(self, source: str, names: Sequence[str]) -> list[int]:
        cpu = target()
        identity = (
            f"{llvm.llvm_version_info} {llvm.get_process_triple()} {cpu} {_NEAR_CODE}\n{source}"
        )
        key = hashlib.sha256(identity.encode()).hexdigest()[:40]
        if key not in self._libraries:
            code = disk_cache.read(key)
            if code is None:
                code = object_code(source, cpu)
                disk_cache.write(key, code)
            library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name in names:
                library.export_symbol(name)
            self._libraries[key] = library.link(self._linker, key)
        return [self._libraries[key][name] for name in names]


_loader: Final = functools.cache(_Loader)
_sources: Final[dict[int, bytes]] = {}


def addresses(module: Module, *names: str) -> list[int]:
    """Return where the functions `names` of `module` are, compiling it unless the cache has it."""
    with _lock:
        target()
        source = str(module)
        found = _loader().addresses(source, names)
        _sources[found[0]] = zlib.compress(source.encode(), 1)
        return found


def source_at(address: int) -> str:
    """Return the LLVM source of the module whose first function is at `address`."""
    return zlib.decompress(_sources[address]).decode()
