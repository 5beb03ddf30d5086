"""The function behind `npusim run`. Python users have `Simulator`, so it is not exported."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from npusim.counts import counted
from npusim.errors import BadInput
from npusim.files import Outputs, is_same
from npusim.findings import Kind
from npusim.progress import phase
from npusim.result.records import Result
from npusim.simulator.simulator import Simulator
from npusim.simulator.target import Target
from npusim.studies.document import write_json
from npusim.studies.run import Simulated, open_baseline, simulate


def run(
    target: Path,
    platform: str | None,
    npu: str | None,
    memory_mode: str | None,
    settings: dict[str, Any],
    *,
    inputs: list[str] | None,
    expected: list[str] | None,
    max_rmse: float | None,
    atol: float | None,
    threshold_ms: float | None,
    baseline: Path | None,
    latency_tolerance: float | None,
    memory_tolerance: float | None,
    advise: bool,
    timing_only: bool,
    json: Path | None,
    trace: Path | None,
    html: Path | None,
    output_dir: Path | None,
    dump_tensors: Path | None,
    uart: Path | None,
    log_format: str | None,
    print_bytes: int | None,
) -> Simulated:
    if timing_only and (expected or output_dir or uart):
        raise BadInput("--timing-only computes nothing for --expected, --output-dir or --uart")
    if timing_only and dump_tensors:
        raise BadInput("--timing-only computes nothing for --dump-tensors")
    own: dict[str, Any] = {
        "jobs.0.input": inputs,
        "jobs.0.expected": expected,
        "max_rmse": max_rmse,
        "atol": atol,
        "threshold_ms": threshold_ms,
        "log_format": log_format,
        "print_bytes": print_bytes,
    }
    with Outputs({"--json": json, "--uart": uart, "--trace": trace, "--html": html}) as outputs:
        chosen = Target.of(target).on(platform, npu, memory_mode, settings).with_settings(own)
        earlier = open_baseline(chosen, baseline, latency_tolerance, memory_tolerance)
        simulator = Simulator(chosen)
        if (max_rmse, atol) != (None, None) and not simulator.has_expected:
            raise BadInput(f"{'--atol' if max_rmse is None else '--max-rmse'} needs --expected")
        if output_dir:
            for index in range(sum(len(each.model.outputs) for each in simulator.workloads)):
                for suffix in ("bin", "npy"):
                    outputs.claim("--output-dir", output_dir / f"output{index}.{suffix}")
        found = simulate(simulator, earlier, timing_only=timing_only, thorough=advise)
        result, workloads = found.result, simulator.workloads
        if uart:
            outputs.write(uart, result.uart.encode(errors="replace"))
        if output_dir:
            _write_tensors(outputs, output_dir, result)
        if dump_tensors:
            found = _with_dump(outputs, dump_tensors, simulator, found)
        if is_same(json, baseline) and not found.passed:
            found.remarks.append("the run failed, so the baseline was not overwritten")
        else:
            write_json(outputs, json, found)
        if trace:
            from npusim.report.trace.perfetto import TRACE_SLICES, perfetto_trace
            from npusim.report.trace.timeline import tracks_of

            with phase("writing the trace"):
                tracks = tracks_of(result, workloads, TRACE_SLICES)
                encoded = perfetto_trace(tracks)
            outputs.write(trace, encoded)
            found.remarks.extend(f"to keep the trace small, {note}" for note in tracks.notes)
        if html:
            from npusim.report.page.run import run_page

            with phase("writing the page"):
                page = run_page(simulator, found)
            outputs.write(html, page.encode())
    return found


def _with_dump(outputs: Outputs, folder: Path, simulator: Simulator, found: Simulated) -> Simulated:
    from npusim.studies.dump import dump_tensors

    if found.failure(Kind.FIRMWARE):
        found.remarks.append("the firmware failed, so no tensors were dumped")
        return found
    rows = []
    for name, (layer, values) in dump_tensors(simulator).items():
        outputs.claim("--dump-tensors", folder / name)
        with outputs.open(folder / name) as file:
            np.save(file, values)
        rows.append({"file": name, "layer": layer, "shape": list(values.shape)})
    found.remarks.append(f"wrote {counted(len(rows), 'tensor')} to {folder}")
    return replace(found, dumped=rows)


def _write_tensors(outputs: Outputs, folder: Path, result: Result) -> None:
    """With several jobs, the numbers run on from one job to the next."""
    tensors = (output for inference in result.inferences for output in inference.outputs)
    for index, tensor in enumerate(tensors):
        outputs.write(folder / f"output{index}.bin", tensor.tobytes())
        with outputs.open(folder / f"output{index}.npy") as file:
            np.save(file, tensor)
