"""`npusim run`"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from npusim.cli import options, remark
from npusim.errors import BadInput
from npusim.files import Outputs, is_same

if TYPE_CHECKING:
    from npusim.models.workload import Workload
    from npusim.result.records import Result

_LATENCY_TOLERANCE_PERCENT = _MEMORY_TOLERANCE_PERCENT = 1.0


def command(
    target: options.TargetArgument,
    platform: options.PlatformOption = None,
    npu: options.NpuOption = None,
    memory_mode: options.MemoryModeOption = None,
    assignments: options.SetOption = None,
    inputs: options.InputOption = None,
    expected: Annotated[
        list[str] | None, Option(metavar="FILE", help="For each output: a file to compare it with.")
    ] = None,
    max_rmse: Annotated[
        float | None, Option(metavar="X", help="The RMSE that --expected allows, in steps.")
    ] = None,
    threshold_ms: Annotated[float | None, Option(metavar="X", help="Fail if slower.")] = None,
    baseline: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fail if worse than this --json result.", readable=False),
    ] = None,
    latency_tolerance: Annotated[
        float | None,
        Option(
            metavar="PERCENT",
            help=f"The slowdown that --baseline allows; {_LATENCY_TOLERANCE_PERCENT:g} by default.",
        ),
    ] = None,
    memory_tolerance: Annotated[
        float | None,
        Option(
            metavar="PERCENT",
            help=f"The growth that --baseline allows; {_MEMORY_TOLERANCE_PERCENT:g} by default.",
        ),
    ] = None,
    thorough: Annotated[
        bool, Option("--advise", help="Simulate every change that might help.")
    ] = False,
    timing_only: Annotated[bool, Option("--timing-only", help="Compute no tensors.")] = False,
    json_path: options.JsonOption = None,
    trace: Annotated[Path | None, Option(metavar="FILE", help="Write a Perfetto trace.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a report as one page.")] = None,
    output_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Write outputN.npy and outputN.bin.")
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
    """Simulate: outputs, CRCs, time per layer, memory and the UART log."""
    from npusim.simulator.simulator import Simulator
    from npusim.simulator.target import Target
    from npusim.studies.advice import advise

    if timing_only and (expected or output_dir or uart):
        raise BadInput("--timing-only computes nothing for --expected, --output-dir or --uart")
    paths = {"--json": json_path, "--uart": uart, "--trace": trace, "--html": html}
    tolerances = (
        _tolerance("--latency-tolerance", latency_tolerance, _LATENCY_TOLERANCE_PERCENT, baseline),
        _tolerance("--memory-tolerance", memory_tolerance, _MEMORY_TOLERANCE_PERCENT, baseline),
    )
    settings = options.settings_of(platform, npu, memory_mode, assignments) | {
        key: value
        for key, value in (
            ("jobs.0.input", inputs),
            ("jobs.0.expected", expected),
            ("max_rmse", max_rmse),
            ("threshold_ms", threshold_ms),
            ("log_format", log_format),
            ("print_bytes", print_bytes),
        )
        if value is not None
    }
    with Outputs(paths) as outputs:
        source = Target.of(target).with_settings(settings)
        if max_rmse is not None and not any(job.expected for job in source.scenario().jobs):
            raise BadInput("--max-rmse needs --expected")
        if baseline:
            from npusim.studies.baseline import compare, read_baseline

            source.check_paths(source.scenario(), None if baseline.exists() else baseline)
            earlier = read_baseline(baseline)
        simulator = Simulator(source)
        if output_dir:
            for index in range(sum(len(each.model.outputs) for each in simulator.workloads)):
                for suffix in ("bin", "npy"):
                    outputs.claim("--output-dir", output_dir / f"output{index}.{suffix}")
        result = simulator.estimate() if timing_only else simulator.run()
        comparison = compare(earlier, result.to_json(), *tolerances) if baseline else None
        if comparison:
            result = replace(result, findings=[*result.findings, *comparison.checks])
        advice = advise(simulator, result, thorough=thorough)
        document = result.to_json() if json_path or html else {}
        document |= {"advice": advice and advice.to_json()}
        document |= {"baseline": comparison.to_json()} if comparison else {}

        if uart:
            outputs.write(uart, result.uart.encode(errors="replace"))
        if output_dir:
            _write_tensors(outputs, output_dir, result)
        if is_same(json_path, baseline) and not result.passed:
            remark("the run failed, so the baseline was not overwritten")
        else:
            options.write_json(outputs, json_path, document)
        if trace:
            _write_trace(outputs, trace, result, simulator.workloads)
        if html:
            from npusim.report.page.run import run_page
            from npusim.report.run import summary

            page = run_page(result, simulator.workloads, document, summary(result, advice))
            outputs.write(html, page.encode())
    if not outputs.takes_standard_output:
        from npusim.report.console import terminal
        from npusim.report.run import print_result

        print_result(terminal(), result, with_uart=not uart, advice=advice, comparison=comparison)
    if failed := result.failure():
        remark(f"{target}: {failed.name} failed: {failed.detail}")
    raise typer.Exit(0 if result.passed else 1)


def _tolerance(option: str, percent: float | None, default: float, baseline: Path | None) -> float:
    if percent is None:
        return default
    if not baseline:
        raise BadInput(f"{option} needs --baseline")
    if not 0 <= percent < inf:
        raise BadInput(f"{option} {percent:g}: give a percentage of 0 or more")
    return percent


def _write_trace(
    outputs: Outputs, path: Path, result: "Result", workloads: "Sequence[Workload]"
) -> None:
    from npusim.report.trace import TRACE_SLICES, perfetto_trace, tracks_of

    tracks = tracks_of(result, workloads, TRACE_SLICES)
    outputs.write(path, perfetto_trace(tracks))
    for note in tracks.notes:
        remark(f"to keep the trace small, {note}")


def _write_tensors(outputs: Outputs, folder: Path, result: "Result") -> None:
    """With several jobs, the numbers run on from one job to the next."""
    import numpy as np

    tensors = (output for inference in result.inferences for output in inference.outputs)
    for index, tensor in enumerate(tensors):
        outputs.write(folder / f"output{index}.bin", tensor.tobytes())
        with outputs.open(folder / f"output{index}.npy") as file:
            np.save(file, tensor)
