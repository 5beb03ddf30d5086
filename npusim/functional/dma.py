"""Copies between memories: plain, strided, gathering or scattering."""

import numpy as np

from npusim.arch.registers import Channel, Status
from npusim.arrays import Array
from npusim.functional.feature_maps import load
from npusim.functional.recipe import Recipe
from npusim.program.operations import Dma, Fault


class Faulted(Exception):
    """Raised when the data, and not the command, would make the hardware stop."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def copy(recipe: Recipe, dma: Dma) -> None:
    source, destination = load(recipe, dma.source, ""), load(recipe, dma.destination, "")
    if dma.index is None:
        recipe.copy(destination, source)
    else:
        numbers = load(recipe, dma.index.numbers, "")[..., 0]
        recipe.call(_copy_indexed, dma, dma.index.scatters, source, destination, numbers)


def _copy_indexed(dma: Dma, scatters: bool, source: Array, destination: Array, rows: Array) -> None:
    indexed = dma.destination if scatters else dma.source
    if ((rows < 0) | (rows >= indexed.shape[1])).any():
        reason = f"an index is outside 0 to {indexed.shape[1] - 1}"
        channel = Channel.DMA_WRITE if scatters else Channel.DMA_READ
        raise Faulted(Fault(dma.offset, Status.BUS_ERROR, reason, indexed.region, channel))
    planes = np.arange(len(rows))[:, None]
    if scatters:
        destination[planes, rows] = source
    else:
        destination[...] = source[planes, rows]
