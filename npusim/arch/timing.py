"""Each NPU's timing rules, as data for the one timing engine.

Every figure is marked with its origin: [Vela] its cost model or tables, [driver] Arm's
configuration headers, [counters] derived from measured PMU counters, [fitted] fitted to the
measured cycles of docs/accuracy.md, [guessed] assumed, with no measurement that tests it.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import TypeAlias

from npusim.arch.spec import U55, U85, NpuSpec

# The input buffer is allotted in these areas, for pixels of up to 16 bytes, 32 bytes, and more.
Tiles: TypeAlias = tuple[tuple[int, int], tuple[int, int], tuple[int, int]]
_PIXELS = ((1, 1), (1, 1), (1, 1))


@dataclass(frozen=True, kw_only=True)
class TimingRules:
    # The command sequencer
    command_buffer_bytes: int
    parser_words_per_cycle: float = 1  # [guessed]
    kernels_in_flight: int = 2  # [Vela]
    dmas_in_flight: int
    # The AXI ports; pairs are for the SRAM port and the external one
    burst_bytes: int
    short_burst_bytes: int = 64  # of commands and scales [fitted], to the sweep of MAXR
    max_reads: tuple[int, int]
    max_writes: tuple[int, int]
    added_latency_cycles: int = 0  # the NPU's own share of a round trip
    least_latency_cycles: int = 4  # [guessed]
    dma_buffer_bytes: int
    # The input unit
    input_jobs_ahead: int = 4  # [counters] on U85, and [fitted] alike on the others
    input_buffer_bytes: float = inf
    input_tiles: tuple[Tiles, Tiles] = (_PIXELS, _PIXELS)  # the second for microblocks of 1x4
    input_kept_slices: int  # stay in the buffer from one block of channels to the next
    input_bursts_in_flight: float = inf
    input_window_bytes: float = inf  # on their way from memory
    input_bytes_per_cycle: float  # for each core; all of a block's operands share as much
    shares_subkernel_rows: bool  # rows that two sub-kernels need are read once
    operand_buffer_bytes: int = 0  # 0 if elementwise operands go through the input buffer
    # The weight decoder; rates are for each of them
    weight_buffer_bytes: int
    weights_per_cycle: float = 8  # [Vela]
    zero_run_speedup: float = 1  # at most, for weights that are nearly all zero
    delivered_weights_per_cycle: float = inf  # to the MAC array, by all together
    fast_weight_buffer_bytes: int = 0
    fast_weights_per_cycle: float = inf  # of the fast format with 8 bits a weight, in all
    # The MAC array
    job_cycles: int = 8  # lost between two jobs [fitted]
    accumulator_blocks: int = 2  # [Vela]
    streams_microblocks: bool  # buffers are handed on in parts, not by whole blocks
    streams_fast_channels: bool = False  # by channels too, if the weights have the fast format
    # The output unit
    scale_buffer_bytes: int
    output_cycles: tuple[tuple[str, float], ...]  # an element and core; the first trait that fits
    output_floors: tuple[tuple[str, float], ...]  # at least this, for each trait that fits
    output_area: tuple[int, int] | None  # of accumulators that it takes at once, or a microblock
    output_depth: int  # channels that it takes at once
    output_bursts_in_flight: float = inf
    completion_cycles: int  # from a block's last write until a later job may read it
    # The error to expect on a network that was left out of the fit: median and largest
    typical_error_percent: float
    worst_error_percent: float


def timing_rules(spec: NpuSpec) -> TimingRules:
    return _u85(spec) if spec.generation == U85 else _u55_u65(spec)


_U55_TRAITS = (
    "binary 32-bit",
    "unary 32-bit",
    "multiply to 32 bits",
    "multiply or wide accumulators",
    "add with wide scaling",
    "add",
    "max pool",
    "any",
)
_U55_OUTPUT_CYCLES = {  # [Vela], by MACs a core
    32: (3, 2, 3, 3, 6, 4, 1, 2),
    64: (1.5, 1, 1.5, 1.5, 3, 2, 0.5, 1),
    128: (1.25, 0.75, 0.75, 0.75, 1.5, 1, 0.25, 0.5),
    256: (1.125, 0.625, 0.5, 0.375, 0.75, 0.5, 0.125, 0.25),
}


def _u55_u65(spec: NpuSpec) -> TimingRules:
    rates = _U55_OUTPUT_CYCLES[spec.macs // spec.cores]
    u55 = TimingRules(
        command_buffer_bytes=256,  # [fitted]
        dmas_in_flight=1,  # [Vela]
        burst_bytes=64,  # [driver]
        max_reads=(32, 32),  # [driver]
        max_writes=(16, 16),  # [driver]
        dma_buffer_bytes=4096,  # [fitted]
        input_kept_slices=2,  # [counters]
        input_bursts_in_flight=4,  # [fitted]
        input_bytes_per_cycle=8,  # [fitted]
        shares_subkernel_rows=False,  # [counters]
        weight_buffer_bytes=2048 * spec.cores,  # [fitted]
        streams_microblocks=False,  # [Vela]
        scale_buffer_bytes=256 * spec.cores,  # [Vela]
        output_cycles=tuple(zip(_U55_TRAITS, rates, strict=True)),
        output_floors=(("table", 1),),  # [Vela]
        output_area=None,  # [Vela]
        output_depth=8,  # [Vela], which allots accumulators in eights
        completion_cycles=96,  # [fitted]
        typical_error_percent=1,
        worst_error_percent=6,
    )
    if spec.generation == U55:
        return u55
    return replace(
        u55,
        dmas_in_flight=2,  # [Vela]
        burst_bytes=128,  # [fitted]
        max_reads=(64, 64),  # [driver]
        max_writes=(32, 32),  # [driver]
        input_bursts_in_flight=inf,
        input_window_bytes=2048,  # [guessed]; anything larger fits as well
        typical_error_percent=2,
        worst_error_percent=5,
    )


_U85_TRAITS = (
    "16-bit resize",
    "resize",
    "32-bit chain link",
    "to 64 bits",
    "binary 32-bit to 32 bits",
    "binary 32-bit",
    "to 32 bits",
    "to 16 bits",
    "any",
)
_U85_OUTPUTS_PER_CYCLE = {  # [Vela]
    128: (1, 2, 1, 1, 1, 1, 2, 2, 2),
    256: (2, 4, 2, 2, 2, 2, 4, 4, 4),
    512: (4, 8, 4, 2, 4, 4, 4, 8, 8),
    1024: (8, 16, 8, 2, 4, 8, 4, 8, 16),
    2048: (16, 32, 16, 4, 8, 16, 8, 16, 32),
}
_U85_BUFFERS = {  # [Vela]: the input buffer in KiB; then each channel's read buffer in beats
    128: (8, 64, 64, 128, 128, 104),
    256: (16, 104, 104, 128, 128, 128),
    512: (16, 128, 128, 256, 256, 128),
    1024: (16, 256, 256, 416, 208, 256),
    2048: (32, 256, 256, 512, 256, 256),
}
_U85_INPUT_TILES = {  # [Vela]
    128: (((1, 2), (1, 1), (1, 1)), ((1, 2), (1, 1), (1, 1))),
    256: (((2, 2), (1, 2), (1, 1)), ((1, 4), (1, 2), (1, 1))),
    512: (((2, 2), (1, 2), (1, 1)), ((1, 4), (1, 2), (1, 1))),
    1024: (((2, 4), (2, 2), (1, 2)), ((2, 4), (1, 4), (1, 2))),
    2048: (((4, 4), (2, 4), (2, 2)), ((4, 4), (2, 4), (1, 4))),
}


def _u85(spec: NpuSpec) -> TimingRules:
    input_kib, dma, operands, weights, fast_weights, ifm = _U85_BUFFERS[spec.macs]
    outputs = _U85_OUTPUTS_PER_CYCLE[spec.macs]
    rates = [1 / count for count in outputs]
    beat, burst_bytes, sram_ports = spec.beat_bytes, 256, spec.ports[0]  # [driver]

    def whole_bursts(beats: int, streams: int = 1) -> int:
        return beats * beat - beats * beat % (streams * burst_bytes)

    return TimingRules(
        command_buffer_bytes=1024,  # [fitted]
        dmas_in_flight=4,  # [Vela]
        burst_bytes=burst_bytes,
        max_reads=(12, 64 if spec.macs > 256 else 32),  # [driver]
        max_writes=(16, 32),  # [driver]
        added_latency_cycles=4,  # [fitted]
        dma_buffer_bytes=whole_bursts(dma),
        input_buffer_bytes=input_kib * 1024,
        input_tiles=_U85_INPUT_TILES[spec.macs],
        input_kept_slices=4,  # [counters]
        input_window_bytes=ifm * beat,
        input_bytes_per_cycle=8 * sram_ports,  # [fitted]
        shares_subkernel_rows=True,  # [counters]
        operand_buffer_bytes=operands * beat,
        weight_buffer_bytes=whole_bursts(weights, spec.decoders),
        zero_run_speedup=4,  # [Vela]
        delivered_weights_per_cycle=64,  # [counters]
        fast_weight_buffer_bytes=whole_bursts(fast_weights),
        fast_weights_per_cycle=32,  # [Vela]
        streams_microblocks=True,  # [fitted]; Vela's depthwise blocks leave room for one more row
        streams_fast_channels=False,  # [fitted], to one network; the cause is not known
        scale_buffer_bytes=256,  # [Vela]
        output_cycles=(("divide", 33), *zip(_U85_TRAITS, rates, strict=True)),
        output_floors=(("swaps width", 2 * rates[-1]),),  # [Vela]
        output_area=(1, 2 if outputs[-1] >= 16 else 1),  # [counters]
        output_depth=min(outputs[-1], 16),  # [counters]
        output_bursts_in_flight=3 * sram_ports,  # [fitted]
        completion_cycles=112,  # [fitted]
        typical_error_percent=3,
        worst_error_percent=10,
    )
