"""`npusim boot`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from npusim.cli import options, remark
from npusim.cli.serial_terminal import keyboard, live, to_terminal
from npusim.files import STANDARD_STREAM


def command(
    firmware: Annotated[
        Path, Argument(metavar="FIRMWARE", help="An ELF file (.elf, .axf).", readable=False)
    ],
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    assignments: options.SetOption = None,
    data: Annotated[
        list[str] | None, Option(metavar="FILE@ADDRESS", help="Load a file before reset.")
    ] = None,
    dump: Annotated[
        list[str] | None, Option(metavar="FILE@ADDRESS,BYTES", help="Save memory at the end.")
    ] = None,
    timeout_s: Annotated[
        float | None, Option(metavar="X", help="Give up after this much wall time.")
    ] = None,
    semihosting_dir: Annotated[
        Path | None, Option(metavar="DIR", help="The only folder whose files the firmware may use.")
    ] = None,
    command_line: Annotated[
        str | None, Option(metavar="TEXT", help="What semihosting gives as the command line.")
    ] = None,
    gdb: Annotated[
        int | None, Option(metavar="PORT", help="Wait at reset for gdb, on this loopback port.")
    ] = None,
    uart: Annotated[Path | None, Option(metavar="FILE", help="Also write the log here.")] = None,
    json_path: options.JsonOption = None,
    trace: options.TraceOption = None,
    html: options.HtmlOption = None,
) -> None:
    """Run real firmware, with QEMU as the CPU and npusim as the NPU."""
    from npusim.commands.boot import boot
    from npusim.report.boot import print_booted

    is_quiet = STANDARD_STREAM in (json_path, trace, html)
    # The log reaches standard output as it comes, so it is not written there again at the end.
    is_log_only = uart == STANDARD_STREAM and not is_quiet
    if gdb:
        remark(f"waiting for gdb: target remote 127.0.0.1:{gdb}")
    with live(typed := keyboard()):
        booted = boot(
            firmware,
            platform,
            npu,
            options.overrides(assignments),
            data=data,
            dump=dump,
            timeout_s=timeout_s,
            semihosting_dir=semihosting_dir,
            command_line=command_line,
            gdb=gdb,
            uart=None if is_log_only else uart,
            json=json_path,
            trace=trace,
            html=html,
            show=None if is_quiet else to_terminal,
            keyboard=typed,
        )
    if failed := booted.failure():
        remark(f"{firmware}: {failed.detail}")
    options.finish(booted, print_booted, json_path, trace, html, uart)
