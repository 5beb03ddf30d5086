"""Run one compiled build on the numpy recipes and on the compiled kernels."""

from importlib.util import find_spec

from npusim import Simulator
from npusim.functional.fast.machine_code import machine_code
from npusim.simulator.cache import Cache
from npusim.simulator.loader import build, settle
from npusim.simulator.target import Target

ENDLESS = 10**12  # inferences, which repay anything


def design_of(model, npu=None, settings=None):
    cache = Cache()
    return build(settle(Target.of(model).on(None, npu, None, settings), cache), cache)


def infer_on_both(design, inputs):
    """The outputs, on which both agree. Each has its own board, so no result is left over."""
    outputs = Simulator(design).infer(inputs)
    if find_spec("numba"):
        machine_code().compile()
        assert machine_code().runner
        design.cache.prepared.payback.announce(ENDLESS)
        again = Simulator(design).infer(inputs)
        assert [each.tobytes() for each in again] == [each.tobytes() for each in outputs]
    return outputs
