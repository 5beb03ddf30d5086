"""The boards on which a scenario's jobs each run alone."""

from collections.abc import Sequence
from typing import NamedTuple

from npusim.models.workload import Workload
from npusim.simulator.board import Board
from npusim.simulator.loader import Setup
from npusim.soc.prepared import EngineFor, Prepared


class Boarded(NamedTuple):
    board: Board
    number: int  # of the job among that board's


def boards_of(
    setup: Setup, workloads: Sequence[Workload], prepared: Prepared, engine_for: EngineFor
) -> list[Boarded]:
    """Return each job's board. Jobs of one core that are placed alike have the same one."""
    scenario, boarded = setup.scenario, dict[int, Boarded]()
    for jobs in setup.alike:
        parts = setup.seats[jobs[0]].platform, [workloads[job] for job in jobs], prepared
        board = Board(*parts, scenario.limits, engine_for, shares_arena=scenario.shares_arena)
        boarded |= {job: Boarded(board, number) for number, job in enumerate(jobs)}
    return [boarded[job] for job in sorted(boarded)]
