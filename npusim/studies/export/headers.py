"""The three C headers of an export. No name in them comes from the user's files."""

from collections.abc import Iterator, Sequence

import numpy as np

from firmware_model.runtime.tensor import Tensor
from firmware_model.tflm.spec import TFLITE_MICRO
from firmware_model.tflm.support import RESOLVER_METHODS
from npusim.arch.areas import ALIGNMENT_BYTES
from npusim.arrays import Array
from npusim.formats.c_files import EXPORTED_INPUT, EXPORTED_OUTPUT, EXPORTED_TENSORS
from npusim.formats.c_source import array, comment, defines, harmless, header
from npusim.inputs.fit import usable_quantization
from npusim.result.outputs import crc32_of
from npusim.studies.export.records import Kit

_PLACEMENT = "NPUSIM_MODEL_ATTRIBUTE"
_LONGEST_NAME = 60


def model_header(kit: Kit) -> str:
    workload = kit.workload
    parts = [
        comment(f"Define {_PLACEMENT} to put the model in a section that the NPU can read.")
        + f"\n#ifndef {_PLACEMENT}\n#define {_PLACEMENT}\n#endif",
        *_stored("npusim_model", workload.binary),
    ]
    if tensors := workload.file.selection.tensors:
        parts += [comment("The program's .ptd file."), *_stored(EXPORTED_TENSORS, tensors)]
    return header("NPUSIM_MODEL_H", f"The model {title(kit)}. Written by npusim.", *parts)


def vector_header(kit: Kit) -> str:
    model = kit.workload.model
    return header(
        "NPUSIM_TEST_VECTOR_H",
        f"Inputs for {title(kit)}, and the outputs that they give in the first inference after "
        "a reset. Written by npusim.",
        *_tensors(EXPORTED_INPUT, model.inputs, kit.inputs),
        *_tensors(EXPORTED_OUTPUT, model.outputs, kit.outputs),
    )


def config_header(kit: Kit) -> str:
    memory: dict[str, object] = {
        "NPUSIM_ARENA_BYTES": kit.arena_bytes,
        "NPUSIM_ARENA_ALIGNMENT": ALIGNMENT_BYTES,
        "NPUSIM_FAST_SCRATCH_BYTES": kit.fast_scratch_bytes,
    }
    memory |= {f"NPUSIM_{pool}_BYTES": size_bytes for pool, size_bytes in kit.pools.items()}
    build = {"NPUSIM_NPU": kit.platform.npu, "NPUSIM_MEMORY_MODE": kit.platform.memory_mode}
    if method := kit.workload.model.method:
        build["NPUSIM_METHOD"] = method
    operators = {
        "NPUSIM_OPERATOR_COUNT": len(kit.operators),
        "NPUSIM_OPERATORS": _string(",".join(kit.operators)),
    }
    parts = [
        defines((name, _string(text)) for name, text in build.items()),
        comment("The least memory that works. The fast scratch is the driver's own buffer.")
        + f"\n{defines(memory.items())}",
        defines(operators.items()),
    ]
    if kit.workload.runtime is TFLITE_MICRO:
        calls = (f"        (resolver).{RESOLVER_METHODS[name]}();" for name in kit.operators)
        lines = "#define NPUSIM_REGISTER_OPERATORS(resolver)", "    do {", *calls, "    } while (0)"
        parts.append(" \\\n".join(lines))
    about = f"What the firmware must provide for {title(kit)}. Written by npusim."
    return header("NPUSIM_CONFIG_H", about, *parts, has_arrays=False)


def title(kit: Kit) -> str:
    name = harmless(kit.workload.name[:_LONGEST_NAME])
    return f"'{name}' on {harmless(kit.platform.name)} ({kit.platform.npu})"


def _stored(name: str, binary: bytes) -> list[str]:
    values = array(name, np.frombuffer(binary, np.uint8), f"{_PLACEMENT} static ")
    return [defines([(f"{name.upper()}_BYTES", len(binary))]), values]


def _tensors(stem: str, tensors: Sequence[Tensor], arrays: Sequence[Array]) -> Iterator[str]:
    names = [f"{stem}_{index}" for index in range(len(tensors))]
    lists = {
        "COUNT": len(names),
        "ARRAYS": ", ".join(names),
        "SIZES": ", ".join(str(values.nbytes) for values in arrays),
    }
    yield defines((f"{stem.upper()}_{key}", value) for key, value in lists.items())
    for name, tensor, values in zip(names, tensors, arrays, strict=True):
        facts = {"BYTES": str(values.nbytes), "CRC32": f"0x{crc32_of(values)}u"}
        if (scaled := usable_quantization(tensor)) and len(scaled.scales) == 1:
            facts |= {"SCALE": f"{scaled.scale:.8e}f", "ZERO_POINT": f"({scaled.zero_point})"}
        shape = " x ".join(map(str, tensor.shape)) or "a scalar"
        about = comment(f"'{tensor.name[:_LONGEST_NAME]}': {tensor.dtype}, {shape}")
        macros = defines((f"{name.upper()}_{key}", value) for key, value in facts.items())
        yield f"{about}\n{macros}\n{array(name, values)}"


def _string(text: str) -> str:
    """A literal with exactly these bytes."""
    characters = ((byte, chr(byte)) for byte in text.encode(errors="replace"))
    return '"' + "".join(c if harmless(c) == c else f"\\{byte:03o}" for byte, c in characters) + '"'
