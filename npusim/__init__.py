"""Simulate a Cortex-M host and an Arm Ethos-U NPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from npusim.errors import BadInput, FailedCheck, FirmwareFailure, NpusimError, Unsupported

if TYPE_CHECKING:
    from npusim.commands.boards import boards
    from npusim.commands.boot import boot
    from npusim.commands.calibrate import calibrate
    from npusim.commands.check import check
    from npusim.commands.crosscheck import crosscheck
    from npusim.commands.evaluate import evaluate
    from npusim.commands.export import export
    from npusim.commands.inspect import inspect
    from npusim.commands.sweep import sweep
    from npusim.commands.verify import verify
    from npusim.config.layers import Network
    from npusim.network import save_tflite
    from npusim.result.records import Result
    from npusim.simulator.simulator import Simulator

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "FailedCheck",
    "FirmwareFailure",
    "Network",
    "NpusimError",
    "Result",
    "Simulator",
    "Unsupported",
    "boards",
    "boot",
    "calibrate",
    "check",
    "crosscheck",
    "evaluate",
    "export",
    "inspect",
    "save_tflite",
    "sweep",
    "verify",
]

# Imported on first use, so that `npusim --help` does not wait for numpy.
_HOMES = {
    "Network": "npusim.config.layers",
    "Result": "npusim.result.records",
    "Simulator": "npusim.simulator.simulator",
    "boards": "npusim.commands.boards",
    "boot": "npusim.commands.boot",
    "calibrate": "npusim.commands.calibrate",
    "check": "npusim.commands.check",
    "crosscheck": "npusim.commands.crosscheck",
    "evaluate": "npusim.commands.evaluate",
    "export": "npusim.commands.export",
    "inspect": "npusim.commands.inspect",
    "sweep": "npusim.commands.sweep",
    "verify": "npusim.commands.verify",
    "save_tflite": "npusim.network",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'npusim' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
