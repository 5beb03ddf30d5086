"""Run a model that was made by hand, with firmware, on a chip."""

import numpy as np

from firmware_model.apps.dialects import dialect_of
from firmware_model.apps.job import InferenceJob
from npusim.config.limits import Limits
from npusim.config.platform_files import resolve_platform
from npusim.models.containers import Container
from npusim.models.workload import Workload
from npusim.simulator.board import Board
from npusim.soc.prepared import Prepared, no_engine


def run_model(model, npu, memory=None, computes=True, limits=None, **platform):
    """The `Outcome` of one inference, with `memory` as the input."""
    workload = Workload("job", "by hand", Container("tflite", b"", model), model, b"", ())
    settled = resolve_platform({"npu": npu, "memory_mode": "Shared_Sram", **platform})
    prepared = Prepared()
    engine_for = prepared.engines() if computes else no_engine
    board = Board(settled, [workload], prepared, limits or Limits(), engine_for)
    inputs = (
        []
        if memory is None
        else [np.resize(np.asarray(memory).view(np.uint8), model.inputs[0].shape)]
    )
    return board.run_alone(0, InferenceJob("job", inputs), dialect_of("core-22.02"))


def run_stream(stream, memory=None, constants=bytes(16), **options):
    return run_model(stream.model(constants=constants), stream.spec.name, memory, **options)
