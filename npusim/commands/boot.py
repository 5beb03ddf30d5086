"""`npusim.boot`"""

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from npusim.commands.arguments import File, Name, Overrides, checked
from npusim.config.limits import Limits
from npusim.emulation.debugger import listening
from npusim.emulation.image import Image
from npusim.emulation.session import Launch
from npusim.emulation.systems import System
from npusim.errors import BadInput, blaming
from npusim.files import Outputs, protect
from npusim.findings import Kind, note
from npusim.formats.c_files import in_form_of, read_binary
from npusim.studies.boot.board import board_for, parsed_settings
from npusim.studies.boot.records import Booted
from npusim.studies.boot.run import boot_image
from npusim.studies.document import write_json

_NUMBER = r"\s*(0[xX][0-9a-fA-F_]{1,20}|\d{1,12})\s*"
Placed = Name | list[Name] | tuple[Name, ...]


@checked
def boot(
    firmware: File,
    platform: Name | None = None,
    npu: str | None = None,
    settings: Overrides | None = None,
    *,
    data: Placed = (),
    dump: Placed = (),
    timeout_s: Annotated[float, Field(gt=0, le=1e9)] | None = None,
    semihosting_dir: File | None = None,
    command_line: str = "",
    gdb: Annotated[int, Field(ge=1, le=65535)] | None = None,
    uart: File | None = None,
    json: File | None = None,
    trace: File | None = None,
    html: File | None = None,
    show: Callable[[bytes], None] | None = None,
    keyboard: int | None = None,
) -> Booted:
    """Run an ELF file on QEMU's Cortex-M55, with npusim's NPU.

    `show` is given the UART's bytes as they come, and the file descriptor `keyboard` feeds it.
    """
    loads = [_split(each, "--data", "FILE@ADDRESS") for each in _listed(data)]
    dumps = [_split(each, "--dump", "FILE@ADDRESS,BYTES") for each in _listed(dump)]
    if semihosting_dir and not semihosting_dir.is_dir():
        raise BadInput(f"--semihosting-dir {semihosting_dir}: no such folder")
    options = {"platform.preset": platform, "platform.npu": npu}
    paths = {"--json": json, "--uart": uart, "--trace": trace, "--html": html}
    with Outputs(paths) as outputs, ExitStack() as stack:
        for number, (path, _) in enumerate(dumps, 1):
            outputs.claim("--dump" + f" {number}" * (len(dumps) > 1), path)
        if keyboard is not None:
            protect(keyboard)
        changes, limits = parsed_settings(options | (settings or {}))
        elf = limits.read(firmware)
        with blaming(firmware):
            system, board = board_for(image := Image(elf), changes)
        for path, (address, size_bytes) in dumps:
            _check_place(system, f"--dump {path}", address, size_bytes)
        server = stack.enter_context(listening(gdb)) if gdb else None
        launch = Launch(
            image,
            system,
            board,
            limits,
            [_load(system, limits, path, address) for path, [address] in loads],
            [(address, size_bytes) for _, (address, size_bytes) in dumps],
            timeout_s,
            semihosting_dir,
            command_line or firmware.name,
            [firmware, *(path for path, _ in loads)],
            show,
            keyboard,
            server,
        )
        with blaming(firmware):
            booted = boot_image(firmware.stem, launch)
        for (path, _), content in zip(dumps, booted.dumps, strict=False):
            outputs.write(path, in_form_of(path, content))
        if uart:
            outputs.write(uart, booted.console)
        if trace:
            from npusim.report.boot import boot_tracks
            from npusim.report.trace.perfetto import TRACE_SLICES, perfetto_trace

            outputs.write(trace, perfetto_trace(tracks := boot_tracks(booted, TRACE_SLICES)))
            cuts = (note(Kind.TIMING, f"to keep the trace small, {each}") for each in tracks.notes)
            booted = replace(booted, findings=[*booted.findings, *cuts])
        if html:
            from npusim.report.page.boot import boot_page

            outputs.write(html, boot_page(booted).encode())
        write_json(outputs, json, booted)
    return booted


def _listed(given: str | list[str] | tuple[str, ...]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _split(text: str, option: str, form: str) -> tuple[Path, list[int]]:
    found = re.fullmatch("(.+)@" + ",".join([_NUMBER] * (1 + form.count(","))), text, re.DOTALL)
    if not found:
        raise BadInput(f"{option} {text:.200}: write {form}, with an address such as 0x90000000")
    path, *numbers = found.groups()
    return Path(path), list(map(_number, numbers))


def _number(text: str) -> int:
    digits = text.replace("_", "").lower()
    return int(digits[2:] or "0", 16) if digits.startswith("0x") else int(digits)


def _load(system: System, limits: Limits, path: Path, address: int) -> tuple[int, bytes]:
    content = read_binary(path, limits)
    _check_place(system, f"--data {path}", address, len(content))
    return address, content


def _check_place(system: System, what: str, address: int, size_bytes: int) -> None:
    if not system.window(address, size_bytes):
        raise BadInput(
            f"{what}: {system.name} has no memory for {size_bytes:,} bytes at 0x{address:08x}"
        )
