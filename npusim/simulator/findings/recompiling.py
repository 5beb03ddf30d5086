"""The advice to build a model again, for another NPU, memory mode or size."""

import shlex
from pathlib import Path

from npusim.arch.areas import Area
from npusim.arch.spec import U65, U85, Generation
from npusim.config.platform import DEDICATED_SRAM, Platform
from npusim.findings import Finding, Kind, verdict
from npusim.models.needs import needs_of
from npusim.models.vela_config import room_of
from npusim.models.workload import Workload

_GROWTH_ALLOWED = 1.02  # another plan has another command stream


def recompile(kind: Kind, detail: str, workload: Workload, board: Platform, *extra: str) -> Finding:
    """Return a failure whose fix is to compile the model again, with the command for that."""
    if board.spec is None:
        return verdict(kind, False, detail, "flash the uncompiled model")
    options = ["--system-config", _system_config(board.spec.generation, board.memory_mode)]
    options += ["--memory-mode", board.memory_mode, *board.vela_options]
    # The smallest plan needs no budget, unless that is the size of the fast memory.
    if budget_bytes := board.fast_memory_bytes if extra else _budget_bytes(workload, board):
        options += ["--arena-cache-size", str(budget_bytes)]
    if workload.file.kind == "pte":
        flags = shlex.join([*options, *extra])
        return verdict(kind, False, detail, f"export it again for {board.npu}, with {flags}")
    if workload.file.kind in ("ruhmi", "eon", "tvm"):
        tool = f"generate it again with {workload.file.kind.upper()}"
        return verdict(kind, False, detail, f"{tool}, for {board.npu} in {board.memory_mode}")
    if workload.file.kind in ("npz", "ambiq"):
        options += ["--output-format", "raw"]
    is_source = workload.went_through_vela and not workload.array
    is_model = is_source and Path(workload.source).suffix.lower() != ".toml"
    source = workload.source if is_model else "SOURCE.tflite"
    command = ["vela", source, "--accelerator-config", board.npu, "--config", "Arm/vela.ini"]
    return verdict(
        kind,
        False,
        detail,
        f"compile the source model for {board.name}",
        shlex.join([*command, *options, *extra]),
    )


def _system_config(generation: Generation, memory_mode: str) -> str:
    """Choose a system of Arm/vela.ini, whose U55 systems have no DRAM for Dedicated_Sram."""
    if generation == U85:
        return "Ethos_U85_SYS_DRAM_Mid"
    needs_dram = generation == U65 or memory_mode == DEDICATED_SRAM
    return "Ethos_U65_High_End" if needs_dram else "Ethos_U55_High_End_Embedded"


def _budget_bytes(workload: Workload, board: Platform) -> int | None:
    """Return the bytes that the board has left for Vela's tensors."""
    if not (room := room_of(board)):
        return board.fast_memory_bytes or 1024 * (board.stated_budget_kib or 0)
    arena = needs_of(workload, room.has_helium)[Area.ARENA]
    others = arena.needed_bytes - arena.tensor_bytes - arena.parts.get("fast scratch", 0)
    others += room.holds_model * len(workload.binary)
    return max(1024, (room.size_bytes - round(_GROWTH_ALLOWED * others)) // 1024 * 1024)
