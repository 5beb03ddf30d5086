"""Refit the timing constants with one network left out, and print the error on that network.

python benchmarks/refit.py --corpus PATH

Each fitted constant is tried at other values, one at a time. Their effects on a row are taken to
multiply, and the combination that suits three networks best is then run on the fourth. Also prints
how much each constant matters, and what a fit to all four would change. The test in
tests/timing/test_accuracy.py lists the choices that are printed here.
"""

import argparse
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from random import Random
from typing import Any, TypeAlias

import numpy as np
from measurements import Measurement, by_group, median_and_worst, read_measurements

from firmware_model.tflm.flatbuffer import read_tflite
from npusim.arch.areas import Area
from npusim.arch.timing import TimingRules, timing_rules
from npusim.arrays import Array
from npusim.config.limits import Limits
from npusim.program.stream import Program, read_payload
from npusim.timing.schedule import COMMAND_REGION, Schedule
from npusim.timing.stream_timing import time_stream
from npusim.timing.system import port_timing, usual_link

Choice: TypeAlias = tuple[str, float]  # a rule, and a factor on it; or a switch, to turn over

_FINE, _POWERS_OF_TWO, _SWITCH = (0.5, 0.75, 1.33, 2), (0.5, 2), (-1,)
_SHARED = {
    "short_burst_bytes": (2,),
    "input_bytes_per_cycle": _POWERS_OF_TWO,
    "job_cycles": (0, 2),
    "completion_cycles": _FINE,
}
_FITS = {
    ("U55", "U65"): _SHARED
    | {
        "command_buffer_bytes": (2, 4),
        "burst_bytes": _POWERS_OF_TWO,
        "dma_buffer_bytes": _POWERS_OF_TWO,
        "input_jobs_ahead": (0.5, 0.75, 1.5),
        "input_bursts_in_flight": (0.75, 1.5),
        "weight_buffer_bytes": _POWERS_OF_TWO,
    },
    ("U85",): _SHARED
    | {
        "command_buffer_bytes": _POWERS_OF_TWO,
        "added_latency_cycles": (0, 2, 4),
        "streams_microblocks": _SWITCH,
        "streams_fast_channels": _SWITCH,
        "output_bursts_in_flight": _FINE,
    },
}
_DOCUMENTED = {("U55", "burst_bytes")}  # fitted on U65 only
_AREAS = {0: Area.CONSTANTS, 1: Area.ARENA, 2: Area.FAST_SCRATCH, COMMAND_REGION: Area.CONSTANTS}
_RANDOM_STARTS = 50
_LONGEST_FITTED_CYCLES = 3e6  # longer runs would take most of the time, so they are only tested
_NOT_IN_A_SCHEDULE = (  # only the pipeline and the ports read these
    "command_buffer_bytes",
    "job_cycles",
    "completion_cycles",
    "dma_buffer_bytes",
    "input_bursts_in_flight",
    "weight_buffer_bytes",
    "added_latency_cycles",
    "output_bursts_in_flight",
)


@cache
def _programs(model: Path) -> list[Program]:
    programs = []
    for graph, operator in read_tflite(model.read_bytes()).npu_operators:
        spec, stream = read_payload(graph.tensors[operator.inputs[0]].data or b"")
        assert spec
        programs.append(Program(stream, spec, Limits()))
    return programs


@lru_cache(maxsize=2)
def _built(program: Program, rules: TimingRules) -> Schedule:
    return Schedule([program.entry], program.spec, rules, Limits())


def _schedule(program: Program, rules: TimingRules) -> Schedule:
    """Return a schedule under these rules, which is built again only if they can change it."""
    usual = timing_rules(program.spec)
    same = {name: getattr(usual, name) for name in _NOT_IN_A_SCHEDULE}
    schedule = copy(_built(program, replace(rules, **same)))
    schedule.rules = rules
    return schedule


def _changed(rules: TimingRules, family: str, choices: Sequence[Choice]) -> TimingRules:
    changes: dict[str, Any] = {}
    for name, factor in choices:
        value = getattr(rules, name)
        if isinstance(value, bool):
            changes[name] = not value
        elif (family, name) not in _DOCUMENTED:
            changes[name] = round(value * factor) if isinstance(value, int) else value * factor
    return replace(rules, **changes)


class Rows:
    """Of the generations that share their constants."""

    def __init__(self, measurements: list[Measurement]) -> None:
        self.measurements = measurements
        self.fitted = [row for row in measurements if row.value <= _LONGEST_FITTED_CYCLES]
        self._platforms = {each.name: each.simulator().platform for each in measurements}
        self._cycles: dict[tuple[object, ...], int] = {}

    def cycles(self, row: Measurement, choices: Sequence[Choice]) -> int:
        programs, platform = _programs(row.model), self._platforms[row.name]
        spec = programs[0].spec
        rules = _changed(timing_rules(spec), row.family, choices)
        ports = {
            n: port_timing(usual_link(platform, area), spec, rules, platform.npu_mhz)
            for n, area in _AREAS.items()
        }
        key = row.model, rules, *ports.values()
        if key not in self._cycles:
            timings = (time_stream(_schedule(each, rules), ports) for each in programs)
            self._cycles[key] = sum(timing.active_cycles for timing in timings)
        return self._cycles[key]

    def log_errors(self, trials: Sequence[Sequence[Choice]]) -> Array:
        """Return each trial's errors. A row's trials follow each other, to share its schedule."""
        ratios = [
            [self.cycles(row, choices) / row.value for choices in trials] for row in self.fitted
        ]
        return np.log(ratios).T  # type: ignore[no-any-return]

    def weights(self, left_out: str | None) -> Array:
        """Every network counts alike, and its sweeps, however many, half as much again."""
        kinds = [(row.network, row.kind == "sweeps") for row in self.fitted]
        weights = np.array(
            [
                (network != left_out) / (1 + swept) / kinds.count((network, swept))
                for network, swept in kinds
            ]
        )
        return weights / weights.sum()  # type: ignore[no-any-return]


def best_choices(errors: Array, effects: Mapping[Choice, Array], weights: Array) -> list[Choice]:
    """Coordinate descent from random starts, which does not favour the values in use."""
    names = list(dict.fromkeys(name for name, _ in effects))
    options = [[(name, 1.0), *(each for each in effects if each[0] == name)] for name in names]

    def cost(choices: list[Choice]) -> float:
        return float(weights @ sum((effects.get(each, 0) for each in choices), errors) ** 2)

    def descend(choices: list[Choice]) -> list[Choice]:
        while True:
            steps = [
                [*choices[:number], option, *choices[number + 1 :]]
                for number, its_options in enumerate(options)
                for option in its_options
            ]
            if cost(step := min(steps, key=cost)) >= cost(choices):
                return choices
            choices = step

    random = Random(0)
    ends = [descend([random.choice(each) for each in options]) for _ in range(_RANDOM_STARTS)]
    return [choice for choice in min(ends, key=cost) if choice in effects]


def refit(rows: Rows, factors: Mapping[str, Sequence[float]]) -> list[tuple[Measurement, float]]:
    offered = [(name, factor) for name in factors for factor in factors[name]]
    offered.sort(key=lambda choice: choice[0] not in _NOT_IN_A_SCHEDULE)
    errors, *trials = rows.log_errors([[], *([choice] for choice in offered)])
    weights = rows.weights(None)
    print(f"{'as it is':36}{100 * np.sqrt(weights @ errors**2):5.2f}% root mean square")
    effects = {}
    for choice, changed in zip(offered, trials, strict=True):
        effects[choice] = changed - errors
        print(f"{_named([choice]):36}{100 * np.sqrt(weights @ changed**2):5.2f}%", flush=True)
    print(f"all four: {_named(best_choices(errors, effects, weights))}")
    left_out: list[tuple[Measurement, float]] = []
    for network in dict.fromkeys(row.network for row in rows.measurements):
        choices = best_choices(errors, effects, rows.weights(network))
        its_rows = [row for row in rows.measurements if row.network == network]
        its_errors = [row.error_percent(rows.cycles(row, choices)) for row in its_rows]
        typical, worst = median_and_worst(its_errors)
        print(f"without {network}: {typical:.1f}% / {worst:.1f}% on it, with {_named(choices)}")
        left_out += zip(its_rows, its_errors, strict=True)
    return left_out


def _named(choices: Sequence[Choice]) -> str:
    names = (f"{name} turned" if factor < 0 else f"{name} x {factor}" for name, factor in choices)
    return ", ".join(names) or "no change"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", type=Path, required=True)
    measurements = read_measurements(parser.parse_args().corpus)
    left_out = []
    for families, factors in _FITS.items():
        print(f"\n{' and '.join(families)}")
        own = [m for m in measurements if m.family in families and m.measured_on != "silicon"]
        left_out += refit(Rows(own), factors)
    print(f"\n{'left out':28}rows  median  worst")
    for group, errors in by_group(left_out).items():
        typical, worst = median_and_worst(errors)
        print(f"{group:28}{len(errors):4}{typical:7.1f}%{worst:6.1f}%")


if __name__ == "__main__":
    main()
