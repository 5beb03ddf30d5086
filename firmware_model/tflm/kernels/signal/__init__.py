"""TFLite Micro's signal library: the custom operators of an audio front end.

The arithmetic is that of `signal/` in TFLite Micro, as of August 2026. A resolver refuses the
options and sizes with which the C kernel would stop, or go outside its tensors. An element that
the C kernel does not write is not written here either.
"""

from math import log2

from firmware_model.runtime.node import Kernel, Node, Resolver
from firmware_model.tflm.kernels.signal import filter_bank, gain, spectrum, streams

_STATEFUL: dict[str, Resolver] = {
    "SignalDelay": streams.delay,
    "SignalFilterBankSpectralSubtraction": gain.spectral_subtraction,
    "SignalFramer": streams.framer,
    "SignalOverlapAdd": streams.overlap_add,
    "SignalStacker": streams.stacker,
}
KERNELS: dict[str, Resolver] = _STATEFUL | {
    "SignalEnergy": spectrum.energy,
    "SignalFftAutoScale": spectrum.auto_scale,
    "SignalFilterBank": filter_bank.filter_bank,
    "SignalFilterBankLog": filter_bank.logarithm,
    "SignalFilterBankSquareRoot": filter_bank.square_root,
    "SignalIrfft": spectrum.irfft,
    "SignalPCAN": gain.pcan,
    "SignalRfft": spectrum.rfft,
    "SignalWindow": spectrum.window,
}


class States:
    """The kernels that remember earlier inferences. Each holds its state, so a reset remakes it."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._kernels: list[Kernel] = []

    @property
    def kernels(self) -> dict[str, Resolver]:
        return dict.fromkeys(_STATEFUL, self._resolve)

    def reset(self) -> None:
        self._kernels[:] = [_STATEFUL[node.operator.name](node) for node in self._nodes]

    def _resolve(self, node: Node) -> Kernel:
        kernels, number = self._kernels, len(self._kernels)
        kernels.append(_STATEFUL[node.operator.name](node))
        self._nodes.append(node)
        return lambda: kernels[number]()


def macs(node: Node) -> int:
    """Count the multiplications that do not follow from the size of the outputs."""
    name = node.operator.name
    if name == "SignalFilterBank":
        return 2 * node.inputs[1].size
    if name in ("SignalRfft", "SignalIrfft"):
        # A pass of radix 4 makes five for each complex point, and the real transform four more.
        output = node.outputs[0]
        return round(output.size / 2 * (5 * log2(max(output.shape[-1] / 2, 1)) / 2 + 4))
    return 0
