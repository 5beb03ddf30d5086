"""What a check concludes, and the words that several checks use."""

import shlex
from pathlib import Path

from firmware_model.findings import Finding, Kind, verdict
from npusim.arch.spec import U55, U65
from npusim.config.platform import Platform
from npusim.program.operations import Dma, Kernel
from npusim.program.stream import Program
from npusim.workload.loader import Workload
from npusim.workload.vela_config import sram_budget_kib

COPY_AGAIN = "copy the file again, or compile it again: it is damaged or miscompiled"

_SYSTEM_CONFIGS = {U55: "Ethos_U55_High_End_Embedded", U65: "Ethos_U65_High_End"}


def recompile(name: Kind, detail: str, workload: Workload, board: Platform, *extra: str) -> Finding:
    """A failure that another build of the model puts right."""
    if board.spec is None:
        return verdict(name, False, detail, "flash the uncompiled model")
    system = _SYSTEM_CONFIGS.get(board.spec.family, "Ethos_U85_SYS_DRAM_Mid")
    options = ["--system-config", system, "--memory-mode", board.memory_mode]
    if budget_kib := sram_budget_kib(board):
        options += ["--arena-cache-size", str(1024 * budget_kib)]
    if workload.file.kind == "pte":
        flags = shlex.join([*options, *extra])
        return verdict(name, False, detail, f"export it again for {board.npu}, with {flags}")
    if workload.file.kind == "npz":
        options += ["--output-format", "raw"]
    is_source = workload.binary != workload.file.data and not workload.file.from_c_array
    is_model = is_source and Path(workload.source).suffix.lower() != ".toml"
    source = workload.source if is_model else "SOURCE.tflite"
    command = ["vela", source, "--accelerator-config", board.npu, "--config", "Arm/vela.ini"]
    return verdict(
        name,
        False,
        detail,
        f"compile the source model for {board.name}",
        shlex.join([*command, *options, *extra]),
    )


def place(workload: Workload, program: Program, operation: Kernel | Dma) -> str:
    """An operation by its offset in the stream and, where that is known, its layer."""
    text = f"{'DMA' if isinstance(operation, Dma) else operation.name} at offset {operation.offset}"
    number = workload.programs.index(program)
    text += f" of stream {number}" if len(workload.programs) > 1 else ""
    if layer := workload.layers.get((program.stream, operation.offset)):
        source = f"layer {layer.number}, {quoted(layer.name)}" if layer.number >= 0 else layer.name
        return f"{text} ({source})"
    graph, operator = workload.model.npu_operators[number]
    if len(workload.programs) > 1 and operator.outputs:
        return f"{text} (which gives {quoted(graph.tensors[operator.outputs[0]].name)})"
    return text


def quoted(tensor_name: str) -> str:
    """Converters join the names of fused operators with ";"."""
    return f"'{tensor_name.split(';')[0][-80:]}'"


def first_of(problems: list[str]) -> str:
    return problems[0] + (f"; and {len(problems) - 1:,} more" if len(problems) > 1 else "")
