"""Compile the kernels with numba, keep their machine code in npusim's cache, and load it.

numba's own cache is not used. It holds pickles that nothing checks for damage, and reading it
takes ten times as long, because numba must be imported and started.
"""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeAlias, get_origin, get_type_hints

import numpy as np

from npusim.disk_cache import cache_key, read_entry, write_entry
from npusim.functional.fast.plan import Plan

Runner: TypeAlias = Callable[[ctypes.c_void_p], None]  # takes the address of a plan
_ENTRY = "npusim_run"


class MachineCode:
    """The kernels of this process. Without a numba that works, there are none."""

    def __init__(self) -> None:
        self.runner: Runner | None = None
        self._has_read = self._has_compiled = False

    def read(self) -> None:
        """Load the kernels if an earlier run compiled them."""
        if not self._has_read:
            self._has_read = True
            with suppress(Exception):
                self._load(read_entry(_key()))

    def compile(self) -> None:
        """Load the kernels, whatever it takes."""
        if self.runner or self._has_compiled:
            return
        self._has_compiled = True
        with suppress(Exception):  # a numba that does not suit this numpy can raise anything
            key = _key()
            if not (entry := read_entry(key)):
                write_entry(key, entry := [_target().emit_object(compiled_module())])
            self._load(entry)

    def _load(self, entry: list[bytes] | None) -> None:
        if entry:
            llvm = _llvm()
            self._engine = engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
            engine.add_object_file(llvm.ObjectFileRef.from_data(entry[0]))
            engine.finalize_object()
            if address := engine.get_function_address(_ENTRY):
                self.runner = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)


@cache
def machine_code() -> MachineCode:
    return MachineCode()


@cache
def compiled_module() -> Any:
    """Return the kernels as an LLVM module that needs nothing of numba or Python."""
    from numba import cfunc, types

    from npusim.functional.fast import kernels

    def type_of(hint: Any) -> Any:
        if not hasattr(record := get_origin(hint) or hint, "_fields"):
            return types.int64
        return types.BaseTuple.from_types([*map(type_of, get_type_hints(record).values())], record)

    function = cfunc(types.void(types.CPointer(type_of(Plan))), **kernels.OPTIONS)(kernels.run)
    module = _llvm().parse_assembly(function.inspect_llvm())
    outside = (each.name for each in module.functions if each.is_declaration)
    if missing := [name for name in outside if not name.startswith("llvm.")]:
        raise RuntimeError(f"the kernels call {missing}")
    module.get_function(function.native_name).name = _ENTRY
    return module


def _key() -> str:
    numba = find_spec("numba")
    if numba is None:
        raise ModuleNotFoundError("numba")
    llvm = _llvm()
    software = numba.origin, np.__version__, llvm.llvm_version_info
    return cache_key("kernels", repr((software, llvm.get_process_triple(), _processor())))


def _target() -> Any:
    llvm = _llvm()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, jit=True)


def _processor() -> tuple[str, str]:
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()


@cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding
