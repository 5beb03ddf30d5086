"""Choose a method of a `.pte` or `.bpte`, and read it."""

import struct
from dataclasses import replace

from firmware_model.executorch.companions import bundled_in, bundled_shapes, program_in
from firmware_model.executorch.lowering import Lowering
from firmware_model.executorch.method import Method
from firmware_model.executorch.program import ProgramFile
from firmware_model.runtime.table import Table
from npusim.errors import BadInput
from npusim.findings import Kind, note, verdict

_DAMAGE = struct.error, ValueError, LookupError, TypeError, OverflowError
_MOST_LISTED = 12


def read_pte(data: bytes, name: str | None, tensors: bytes | None) -> Method:
    """Return the method of that name, or the default one. `tensors` is a `.ptd`."""
    try:
        program = ProgramFile(Table.root(program_in(data)))
        name = _chosen(program, name)
        method = Lowering(program, name, tensors).lower()
        method = replace(method, bundled=bundled_in(data, name))
        _check_bundled(method)
        shapes = bundled_shapes(data, name)
    except _DAMAGE:
        raise BadInput("the program is damaged or cut short; copy or export it again") from None
    if name != (first := next(iter(program.plans))):
        detail = f"Arm's example runner executes a program's first method, {first[:60]!r}"
        finding = note(Kind.SETTINGS, detail, f"make your firmware load {name[:60]!r}")
        method = replace(method, findings=(*method.findings, finding))
    if shapes and shapes != [tensor.shape for tensor in method.inputs]:
        detail = "a bundled input has another shape or dim order than the method's, which "
        detail += "stops ExecuTorch's runner"
        finding = verdict(Kind.INPUTS, False, detail, "bundle a program with contiguous inputs")
        method = replace(method, findings=(*method.findings, finding))
    return method


def _chosen(program: ProgramFile, name: str | None) -> str:
    if (wanted := name or "forward") in program.plans:
        return wanted
    names = [each for each, plan in program.plans.items() if not plan.is_constant]
    if not name and len(names) <= 1:
        return names[0]
    listed = ", ".join(repr(each[:60]) for each in names[:_MOST_LISTED])
    raise BadInput(f"it has no method {wanted[:60]!r}; choose one of {listed} with --method")


def _check_bundled(method: Method) -> None:
    if vector := method.bundled:
        for given, tensors in (vector.inputs, method.inputs), (vector.expected, method.outputs):
            if given and [*map(len, given)] != [tensor.size_bytes for tensor in tensors]:
                raise BadInput("its test vectors do not fit its tensors; bundle it again")
