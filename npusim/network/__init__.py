"""Build a `.tflite` from a network that is described as layers."""

from pathlib import Path

from firmware_model.runtime.model import Model
from firmware_model.tflm.writer import write_tflite
from npusim import files
from npusim.config.layers import Network
from npusim.config.limits import Limits
from npusim.errors import BadInput
from npusim.formats.c_files import in_form_of
from npusim.network.lower import lower
from npusim.network.plan import plan_network


def build_tflite(network: Network, base_dir: Path, limits: Limits) -> bytes:
    """The same network always gives the same bytes. Its files are relative to `base_dir`."""
    return write_tflite(Model((lower(plan_network(network, limits), base_dir, limits),)))


def save_tflite(network: Network, path: str | Path) -> None:
    """Write `network` as an uncompiled model. Its files are relative to the current folder."""
    if not isinstance(network, Network):
        raise BadInput(f"save_tflite takes a Network and then a path, not {type(network).__name__}")
    files.write_bytes(Path(path), in_form_of(Path(path), build_tflite(network, Path(), Limits())))
