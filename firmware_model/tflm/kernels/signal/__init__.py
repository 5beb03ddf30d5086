"""TFLite Micro's signal library: the custom operators of an audio front end.

The arithmetic is that of `signal/` in TFLite Micro, as of August 2026. A resolver refuses the
options and sizes with which the C kernel would stop, or go outside its tensors. Where the C
kernel leaves an element unwritten, it holds its last value here, and at first 0.
"""

from dataclasses import replace
from math import log2

import numpy as np

from firmware_model.runtime.node import Kernel, Node, Resolver
from firmware_model.tflm.kernels.signal import filter_bank, gain, spectrum, streams

_STATEFUL: dict[str, Resolver] = {
    "SignalDelay": streams.delay,
    "SignalFilterBankSpectralSubtraction": gain.spectral_subtraction,
    "SignalFramer": streams.framer,
    "SignalOverlapAdd": streams.overlap_add,
    "SignalStacker": streams.stacker,
}
_RESOLVERS: dict[str, Resolver] = _STATEFUL | {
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


def _with_own_outputs(node: Node) -> Kernel:
    """Keep the result from depending on which other tensors the arena's plan laid there."""
    own = tuple(np.zeros(output.shape, output.dtype) for output in node.outputs)
    write = _RESOLVERS[node.operator.name](replace(node, outputs=own))

    def kernel() -> None:
        write()
        for output, values in zip(node.outputs, own, strict=True):
            output[...] = values

    return kernel


KERNELS: dict[str, Resolver] = dict.fromkeys(_RESOLVERS, _with_own_outputs)


class States:
    """The kernels that remember earlier inferences. Each holds its state, so a reset remakes it."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._kernels: list[Kernel] = []

    @property
    def kernels(self) -> dict[str, Resolver]:
        return dict.fromkeys(_STATEFUL, self._resolve)

    def reset(self) -> None:
        self._kernels[:] = map(_with_own_outputs, self._nodes)

    def _resolve(self, node: Node) -> Kernel:
        kernels, number = self._kernels, len(self._kernels)
        kernels.append(_with_own_outputs(node))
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
