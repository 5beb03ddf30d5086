"""`npusim run`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from npusim.cli import options, remark
from npusim.files import STANDARD_STREAM


def command(
    target: options.TargetArgument,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    vela_options: options.VelaOption = None,
    method: options.MethodOption = None,
    tensors: options.TensorsOption = None,
    inputs: options.InputOption = None,
    expected: Annotated[
        list[str] | None, Option(metavar="FILE", help="For each output: a file to compare it with.")
    ] = None,
    max_rmse: Annotated[
        float | None, Option(metavar="X", help="The RMSE that --expected allows, in steps.")
    ] = None,
    atol: Annotated[
        float | None,
        Option(metavar="X", help="The difference that --expected allows in each real value."),
    ] = None,
    threshold_ms: Annotated[float | None, Option(metavar="X", help="Fail if slower.")] = None,
    baseline: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fail if worse than this --json result.", readable=False),
    ] = None,
    latency_tolerance: Annotated[
        float | None,
        Option(metavar="PERCENT", help="The slowdown that --baseline allows; 1 by default."),
    ] = None,
    memory_tolerance: Annotated[
        float | None,
        Option(metavar="PERCENT", help="The growth that --baseline allows; 1 by default."),
    ] = None,
    thorough: Annotated[
        bool, Option("--advise", help="Simulate every change that might help.")
    ] = False,
    timing_only: Annotated[bool, Option("--timing-only", help="Compute no tensors.")] = False,
    json_path: options.JsonOption = None,
    trace: options.TraceOption = None,
    html: options.HtmlOption = None,
    output_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Write outputN.npy and outputN.bin.")
    ] = None,
    dump_tensors: Annotated[
        Path | None, Option(metavar="DIR", help="Write each tensor between layers as an .npy.")
    ] = None,
    uart: Annotated[
        Path | None, Option(metavar="FILE", help="Write the firmware's log; - is standard output.")
    ] = None,
    log_format: Annotated[
        str | None,
        Option(
            metavar="F", help="core-22.02 (default), core-22.05, core-22.11, mlek or executorch."
        ),
    ] = None,
    print_bytes: Annotated[
        int | None, Option(metavar="N", help="Bytes of each output in the log; 512 by default.")
    ] = None,
) -> None:
    """Simulate a model: its latency, memory, layers and outputs."""
    from npusim.commands.run import run

    settings = options.overrides(assignments, method, tensors, vela_options)
    common = platform, npu, memory_mode, settings
    found = run(
        target,
        *common,
        inputs=inputs,
        expected=expected,
        max_rmse=max_rmse,
        atol=atol,
        threshold_ms=threshold_ms,
        baseline=baseline,
        latency_tolerance=latency_tolerance,
        memory_tolerance=memory_tolerance,
        advise=thorough,
        timing_only=timing_only,
        json=json_path,
        trace=trace,
        html=html,
        output_dir=output_dir,
        dump_tensors=dump_tensors,
        uart=uart,
        log_format=log_format,
        print_bytes=print_bytes,
    )
    for text in found.remarks:
        remark(text)
    if STANDARD_STREAM not in (json_path, uart, trace, html):
        from npusim.report.console import terminal
        from npusim.report.run import print_result

        print_result(
            terminal(),
            found.result,
            with_uart=not uart,
            advice=found.advice,
            comparison=found.changes,
        )
    if failed := found.failure():
        remark(f"{target}: {failed.name} failed: {failed.detail}")
    raise typer.Exit(0 if found.passed else 1)
