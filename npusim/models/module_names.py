"""Find the `nn.Module` that each TOSA operator came from, in ExecuTorch's debug records.

A `.pte` has no names. Vela's database leads from a kernel to an operator's number, and the graph's
locations or `debug.json` lead from there to a module. The files are only lying nearby, so any that
is damaged or does not fit is ignored.
"""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from firmware_model.runtime.model import CONSTANTS, FIRST_INPUT, PAYLOAD, Operator, Subgraph
from npusim.config.limits import Limits
from npusim.errors import NpusimError
from npusim.formats.numpy_files import read_npy, unzip
from npusim.models.containers.tosa import CONSTANT_OPERATORS, read_tosa
from npusim.models.vela_database import command_origins, debug_table, read_origins
from npusim.models.workload import SourceLayer, Workload

_UNUSABLE = NpusimError, OSError, ValueError, LookupError, TypeError, RecursionError, csv.Error
_Row = dict[str, str]  # of Vela's table of the source's operators


def modules_of(tosa: bytes) -> dict[int, str]:
    """Return the module's path for each operator whose location gives one."""
    with suppress(NpusimError):
        return _located(read_tosa(tosa))
    return {}


def layers_beside(
    path: Path, workload: Workload, limits: Limits
) -> dict[tuple[bytes, int], SourceLayer]:
    """Name the layers of the program at `path` from the debug files in its folder."""
    for folder in path.parent / "output", path.parent:
        with suppress(*_UNUSABLE):
            if found := _layers(folder, path.parent, workload, limits):
                return found
    return {}


def _layers(
    vela_folder: Path, folder: Path, workload: Workload, limits: Limits
) -> dict[tuple[bytes, int], SourceLayer]:
    if not (database := vela_folder / "out_debug.xml").is_file():
        return {}
    text = limits.read(database).decode(errors="replace")
    [listed] = read_origins(text)
    raw = vela_folder / "out_vela.npz"
    members = unzip(limits.read(raw), limits) if raw.is_file() else None
    # Vela's files describe one delegate. If two have its kernels, it is not known which.
    [(main, call, stream, found)] = [
        (main, call, program.stream, origins)
        for main, call, program in workload.npu_calls
        if (origins := command_origins(listed, program))
        and (members is None or _is_build(members, main, call))
    ]
    if sum(bool(each and each.stream == stream) for each in workload.programs) > 1:
        return {}
    rows = [row for row in debug_table(text, "source") if not row["operator"].startswith("Const")]
    rows.sort(key=lambda row: int(row["ext_key"]))
    sizes = [main.tensors[i].size_bytes for i in (*call.inputs[FIRST_INPUT:], *call.outputs)]
    if not (modules := next(filter(None, _readings(folder, rows, sizes, limits)), None)):
        return {}
    return {
        (stream, offset): SourceLayer.of(number, operator, modules.get(number, ""))
        for offset, (number, operator) in found.items()
    }


def _is_build(members: dict[str, bytes], main: Subgraph, call: Operator) -> bool:
    return all(
        read_npy(members[key]).tobytes() == (main.tensors[call.inputs[position]].data or b"")
        for key, position in (("cmd_data", PAYLOAD), ("weight_data", CONSTANTS))
    )


def _readings(
    folder: Path, rows: Sequence[_Row], sizes: list[int], limits: Limits
) -> Iterator[dict[int, str]]:
    """The modules by operator, from each file that describes the operators in `rows`."""
    graphs = sorted(folder.glob("*.tosa"), key=lambda each: (each.name != "out.tosa", each.name))
    for path in filter(Path.is_file, graphs):
        with suppress(*_UNUSABLE):
            graph = read_tosa(limits.read(path))
            if _is_source(graph, rows, sizes):
                yield _located(graph)
    if (path := folder / "debug.json").is_file():
        records = json.loads(limits.read(path))
        if _pair_up(rows, [each["tosa_info"]["operator_name"] for each in records]):
            yield {
                int(row["ext_key"]): module
                for row, record in zip(rows, records, strict=True)
                if (module := _module(record))
            }


def _is_source(graph: Subgraph, rows: Sequence[_Row], sizes: list[int]) -> bool:
    own = {n: op for n, op in enumerate(graph.operators) if op.name not in CONSTANT_OPERATORS}
    return (
        sizes == [graph.tensors[index].size_bytes for index in (*graph.inputs, *graph.outputs)]
        and list(own) == [int(row["ext_key"]) for row in rows]
        and _pair_up(rows, [operator.name for operator in own.values()])
        and all(
            graph.tensors[operator.outputs[0]].shape[1:]
            == tuple(int(row[key]) for key in ("ofm_h", "ofm_w", "ofm_d"))
            for row, operator in zip(rows, own.values(), strict=True)
            if operator.name == "CONV2D"
        )
    )


def _pair_up(rows: Sequence[_Row], operators: Sequence[str]) -> bool:
    """Vela has its own names for the types, and each must always stand for the same one."""
    pairs = set(zip((row["operator"] for row in rows), operators, strict=False))
    return len(rows) == len(operators) and len(pairs) == len(dict(pairs)) == len(set(operators))


def _located(graph: Subgraph) -> dict[int, str]:
    found = {}
    for number, operator in enumerate(graph.operators):
        with suppress(ValueError, RecursionError):  # other tools write other locations
            if operator.options and (module := _module(json.loads(operator.options))):
                found[number] = module
    return found


def _module(record: Any) -> str:
    """The stack's last entry is the innermost module. The model itself has an empty path."""
    match record:
        case {"torch_info": {"nn_module_stack": dict(stack)}}:
            match list(stack.values()):
                case [*_, [str(path), _]]:
                    return path[:200]
    return ""
