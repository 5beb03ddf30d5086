"""Masters that share a memory, against hand-derived times and against two whole pipelines."""

from functools import cache
from itertools import combinations_with_replacement

import pytest

from firmware_model.runtime.model import CONSTANTS
from npusim import Network, Simulator
from npusim.soc.arbiter import Arbiter, Load, Run
from npusim.soc.clock import Clock
from npusim.timing.pipeline import Pipeline
from npusim.timing.port import Ports
from tests.support.scenarios import LARGE
from tests.support.scripted_host import ScriptedHost, chip_of, run_together

READ, WRITE = ("ram", False), ("ram", True)
NPU, BOARD = "ethos-u55-256", "alif-ensemble-hp"
TOTAL_MB_S = {"sram": 6.096 * 400, "mram": 0.968 * 400}
NETWORKS = {
    "convolutions": LARGE,
    "dense": {"input": [256], "layers": [{"type": "fully_connected", "units": 128}] * 2},
    "sums": {"input": [32, 32, 32], "layers": [{"type": "add", "input": ["previous"] * 2}] * 2},
}


def ends_ps(*masters):
    """The memory moves one byte a picosecond."""
    clock, ends = Clock(), {}
    arbiter = Arbiter(clock, {"ram": 1e6})
    with clock.running() as env:
        for n, loads in enumerate(masters):
            alone_ps = sum(load.duration_ps for load in loads)
            arbiter.start(Run(alone_ps, loads.copy, lambda n=n: ends.update({n: env.now})))
        env.run()
    return [ends[n] for n in range(len(masters))]


def test_masters_slow_each_other_only_while_they_ask_for_more_than_there_is():
    full, quarter, idle = (Load(100, {READ: size}) for size in (100, 25, 0))
    assert ends_ps([full], [full]) == [200, 200]
    assert ends_ps([full], [quarter]) == [125, 100]
    assert ends_ps([full, idle], [idle, full]) == [200, 200]
    assert ends_ps([full], [Load(100, {WRITE: 100})]) == [100, 100]


@cache
def compiled(name):
    simulator = Simulator(Network(**NETWORKS[name]), BOARD, NPU)
    [(graph, call)] = simulator.workloads[0].model.npu_operators
    constants, scratch = (graph.tensors[index] for index in call.inputs[CONSTANTS:][:2])
    return simulator, constants.data or bytes(16), bytes(scratch.size_bytes)


def on_one_chip(*names):
    """The cycles until each stream's interrupt, and the chip."""
    chip, starts = chip_of([NPU] * len(names), TOTAL_MB_S, computes=False, preset=BOARD), []
    for number, name in enumerate(names):
        host, (simulator, constants, scratch) = ScriptedHost(chip, number), compiled(name)
        bases = host.place("mram", constants)[0], host.place("sram", scratch)[0]
        starts.append((host, simulator.workloads[0].programs[0].stream, bases, (1, 0), "mram"))
    return [end_ps / 2500 for end_ps in run_together(chip, *starts)], chip


def test_a_lone_master_keeps_its_exact_cycles():
    assert on_one_chip("dense")[0] == [compiled("dense")[0].estimate().npu.active_cycles]


@pytest.mark.parametrize("names", list(combinations_with_replacement(NETWORKS, 2)))
def test_two_streams_take_what_two_pipelines_on_the_same_ports_take(names):
    cycles, _ = on_one_chip(*names)
    ports, pipelines = Ports(), []
    for name in names:
        [(schedule, regions)] = on_one_chip(name)[1].npus[0]._prepared.timings
        pipelines.append(Pipeline(schedule, dict(regions), ports))
    ports.env.run(ports.env.all_of([pipeline.start() for pipeline in pipelines]))
    # The sums' few reads of MRAM queue behind the other's weights, and queues are left out.
    tolerance = 0.2 if names == ("convolutions", "sums") else 0.1
    assert cycles == pytest.approx([pipeline.end for pipeline in pipelines], rel=tolerance)
