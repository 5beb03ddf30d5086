"""Compile the kernels with numba, keep their machine code in npusim's cache, and load it.

numba's own cache is not used. It holds pickles that nothing checks for damage, and reading it
is slow, because numba must be imported and started.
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
# A function of numba's first takes places for its result and its exception. The wrapper that
# `cfunc` writes would call Python to report the exception, which the kernels never raise.
_WRAPPER = """
declare i32 @kernels(i8*, i8*, i8*)
define void @run(i8* %plan) {
    %unused = alloca i8, i32 16, align 8
    call i32 @kernels(i8* %unused, i8* %unused, i8* %plan)
    ret void
}
"""


class MachineCode:
    """The kernels of this process. Without a numba that works, there are none."""

    def __init__(self) -> None:
        self.runner: Runner | None = None
        self.worth_s = 0.0  # the time that they would have saved so far, or are going to save
        self._has_read = self._has_compiled = False

    def read(self) -> None:
        """Load the kernels if an earlier run compiled them."""
        if not self._has_read:
            self._has_read = True
            with suppress(Exception):
                for code in read_entry(_key()) or ():
                    self._load(code)

    def compile(self) -> None:
        """Load the kernels, and compile them first if no earlier run has."""
        if self.runner or self._has_compiled:
            return
        self._has_compiled = True
        with suppress(Exception):  # a numba that does not suit this numpy can raise anything
            self._load(cached_object())

    def _load(self, code: bytes) -> None:
        llvm = _llvm()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        if address := engine.get_function_address("run"):
            runner: Any = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
            runner.engine = engine  # the code is freed with it
            self.runner = runner


@cache
def machine_code() -> MachineCode:
    return MachineCode()


def cached_object() -> bytes:
    if not (entry := read_entry(key := _key())):
        write_entry(key, entry := [target_machine().emit_object(compiled_module())])
    return entry[0]


@cache
def compiled_module() -> Any:
    """Return the kernels as an LLVM module that needs nothing of numba or Python."""
    from numba import types

    from npusim.functional.fast.kernels import run

    def type_of(hint: Any) -> Any:
        if not hasattr(record := get_origin(hint) or hint, "_fields"):
            return types.int64
        return types.BaseTuple.from_types([*map(type_of, get_type_hints(record).values())], record)

    run.compile(arguments := (types.CPointer(type_of(Plan)),))
    module = _llvm().parse_assembly(run.inspect_llvm(arguments))
    function = module.get_function(run.overloads[arguments].fndesc.mangled_name)
    outside = [f for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if outside or len([*function.arguments]) != 3:
        raise RuntimeError("this numba compiles the kernels in an unknown way")
    function.name = "kernels"
    module.link_in(_llvm().parse_assembly(_WRAPPER))
    return module


def _key() -> str:
    numba = find_spec("numba")
    if numba is None:
        raise ModuleNotFoundError("numba")
    llvm = _llvm()
    software = numba.origin, np.__version__, llvm.llvm_version_info
    return cache_key("kernels", repr((software, llvm.get_process_triple(), _processor())))


def target_machine() -> Any:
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
