"""The figures behind the page of a run: of one model, a schedule or a whole chip."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from npusim.findings import Kind
from npusim.models.workload import Workload
from npusim.report.advice import change_options
from npusim.report.page import page
from npusim.report.page.calls import calls_of
from npusim.report.page.graph import network_of
from npusim.report.page.layout import laid_out
from npusim.report.page.live_bytes import live_bytes
from npusim.report.page.log import log_text
from npusim.report.page.timeline import PAGE_SLICES, inference_timeline, schedule_timeline
from npusim.report.page.title import title_of
from npusim.report.run import values_text
from npusim.report.run_summary import platform_text, summary
from npusim.report.schedule import delay_text, telling_releases
from npusim.report.trace.streams import best_rates
from npusim.report.trace.timeline import timeline_tracks, tracks_of, without_report
from npusim.result.accounting import keyed_layers
from npusim.result.records import Inference, JobResult, Result
from npusim.simulator.simulator import Simulator
from npusim.studies.advice.records import Advice
from npusim.studies.run import Simulated

# The page takes these keys of the run's JSON as they are.
_OF_THE_RUN = "findings", "confidence", "memory", "load", "mean_power_mw"
_OF_AN_INFERENCE = "name", "outputs", "latency_ms", "latency_range_ms", "npu", "host", "layers"


def run_page(simulator: Simulator, found: Simulated) -> str:
    result, workloads, advice = found.result, simulator.workloads, found.advice
    document, most_slices = result.to_json(), PAGE_SLICES // len(workloads)
    alone = document.get("unscheduled") or [job["alone"] for job in document.get("jobs", ())]
    figures = {
        **{key: document.get(key) for key in _OF_THE_RUN},
        "title": " + ".join(title_of(Path(each.source), each.name) for each in workloads),
        "boards": list(dict.fromkeys(core.platform.name for core in result.cores)),
        "platforms": [
            f"Core {c.name} is " * bool(c.name) + platform_text(c.platform) for c in result.cores
        ],
        "summary": list(summary(result, advice)),
        "memories": [each._asdict() | {"fits": each.fits} for each in simulator.occupancy],
        "advice": advice and _advice(advice),
        "baseline": found.changes and found.changes.to_json(),
        "inferences": [
            {key: facts[key] for key in _OF_AN_INFERENCE}
            | _inference(inference, workload, result, most_slices)
            for inference, workload, facts in zip(
                result.inferences, workloads, alone or [document], strict=True
            )
        ],
        "jobs": [_job(job) for job in result.jobs],
        "schedule": result.jobs
        and schedule_timeline(tracks_of(result, workloads, PAGE_SLICES, inside=False)),
        "uart": log_text(result.uart),
    }
    return page(figures, "timeline", "layers", "schedule", "run")


def _advice(advice: Advice) -> dict[str, Any]:
    changes = [
        asdict(each) | {"options": change_options(each), "is_worthwhile": each.is_worthwhile}
        for each in advice.changes
    ]
    return {"measure": advice.measure, "changes": changes}


def _inference(
    inference: Inference, workload: Workload, result: Result, most_slices: int
) -> dict[str, Any]:
    platform, layers = inference.platform, inference.layers
    rows = {key: n for n, key in enumerate(keyed_layers(inference.timeline, workload, platform))}
    calls = calls_of(inference, workload, rows)
    nodes = network_of(workload, layers, calls) if layers else []
    places = laid_out([node.parents for node in nodes])
    tracks = timeline_tracks(
        without_report(inference.timeline), platform.npu_mhz, [workload], most_slices
    )
    own = (each for each in result.findings if each.job in ("", inference.name))
    failures = (each.detail for each in own if each.kind is Kind.FIRMWARE and not each.passed)
    return {
        "core": inference.core,
        "failure": next(failures, None),
        "memory_mode": platform.spec and platform.memory_mode,
        "energy_uj": inference.energy_uj,
        "driver_ms": inference.host.driver_cycles / platform.host_mhz / 1e3,
        "values": [values_text(inference, number) for number in range(len(inference.outputs))],
        "peak_macs": platform.spec and platform.spec.macs,
        "best_rates": best_rates(step for call in calls for step in call.steps),
        "timeline": inference_timeline(tracks, lambda owner: rows.get(owner.key)),
        "nodes": [vars(node) | place._asdict() for node, place in zip(nodes, places, strict=True)],
        "live": live_bytes(calls, workload.model, layers),
    }


def _job(job: JobResult) -> dict[str, Any]:
    figures = {
        key: value
        for key, value in vars(job).items()
        if key not in ("alone", "misses", "worst_release")
    }
    return figures | {"meets_deadline": job.meets_deadline, "releases": list(_releases(job))}


def _releases(job: JobResult) -> Iterator[dict[str, Any]]:
    for release in telling_releases(job):
        is_worst = release == job.worst_release
        yield vars(release) | {
            "is_worst": is_worst,
            "is_miss": bool(job.missed) or not is_worst,
            "delays": [
                vars(each) | {"text": delay_text(each, job.name)} for each in release.delays
            ],
        }
