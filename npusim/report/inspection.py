"""The tables of `npusim inspect`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich.console import Console

from npusim.report.cells import plain
from npusim.report.console import checks_table, print_fixes, show, table, table_without
from npusim.report.wording import shape_text, shortened, size_text
from npusim.studies.inspection import Inspection

_OTHER_COLUMNS_WIDTH = 54
_KINDS = {
    "tflite": "TFLite",
    "pte": "ExecuTorch",
    "npz": "Vela raw output",
    "tosa": "TOSA graph",
    "ruhmi": "RUHMI command stream",
    "eon": "EON model",
    "tvm": "TVM command stream",
    "ambiq": "Ambiq command stream",
}


def print_inspection(console: Console, inspection: Inspection) -> None:
    show(console, checks_table(inspection.checks))
    print_fixes(console, inspection.checks)
    for found in inspection.models:
        _print_model(console, found)


def _print_model(console: Console, found: dict[str, Any]) -> None:
    show(console, table(found["name"], (), _facts(found)))
    name_width = max(12, console.width - _OTHER_COLUMNS_WIDTH)
    tensors = (
        (
            role,
            shortened(tensor["name"], name_width),
            shape_text(tensor["shape"]),
            tensor["dtype"],
            *((f"{tensor['scale']:.6g}", tensor["zero_point"]) if tensor["scale"] else ("", "")),
        )
        for role in ("input", "output")
        for tensor in found.get(f"{role}s", ())
    )
    show(console, table("Tensors", ("", "name", "shape", "type", "scale>", "zero point>"), tensors))
    operators = (
        (
            number,
            each["operator"],
            each["unit"] or "",
            shortened(each["name"], name_width),
            ", ".join(map(shape_text, each["shapes"])),
        )
        for number, each in enumerate(found.get("operators", ()))
    )
    hidden = ["unit"] * (not found["compiled_for"])
    headers = "#>", "operator", "unit", "output", "shape"
    show(console, table_without(hidden, "Operators", headers, list(operators)))
    for number, stream in enumerate(found.get("streams", ())):
        show(console, table(f"Command stream {number}", (), _stream_facts(stream)))
        if "commands" in stream:
            console.out(plain("\n".join(map(_command, stream["commands"]))) + "\n")


def _facts(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    wrapped = " in a C array" if found["from_c_array"] else ""
    yield "file", f"{_KINDS[found['kind']]}{wrapped}, {size_text(found['size_bytes'])}"
    yield "compiled for", found["compiled_for"] or "no NPU yet; `npusim run` compiles it"
    if units := Counter(each["unit"] for each in found.get("operators", ()) if each["unit"]):
        yield "operators", ", ".join(f"{n:,} on the {unit.upper()}" for unit, n in units.items())
    if "arena_bytes" in found:
        yield (
            "arena",
            size_text(found["arena_bytes"]) + ("" if found["streams"] else " on the CPU alone"),
        )
    if found.get("fast_scratch_bytes"):
        yield "fast scratch", f"{size_text(found['fast_scratch_bytes'])}, so Dedicated_Sram"


def _stream_facts(stream: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "npu" in stream:
        yield "NPU", f"{stream['npu']}, architecture {stream['architecture']}"
        yield "size", f"{size_text(stream['size_bytes'])} of commands, {stream['macs']:,} MACs"
        yield "operations", ", ".join(f"{n} {name}" for name, n in stream["operations"].items())
        for region in stream["regions"]:
            yield (
                f"region {region['region']}",
                f"{region['holds']}, {size_text(region['size_bytes'])}",
            )
    if stream["fault"]:
        yield "fault", stream["fault"]


def _command(line: dict[str, Any]) -> str:
    data = "" if line["data"] is None else f"0x{line['data']:08x}"
    text = f"{line['offset']:7}  {line['command']:28} {line['parameter']:5}  {data}".rstrip()
    return f"{text}\n{'':11}{line['meaning']}" if line["meaning"] else text
