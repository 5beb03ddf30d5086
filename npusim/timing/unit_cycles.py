"""The cycles that the MAC array, the weight decoder and the output unit spend on their own.

The MAC array works in steps: it holds the weights of a group of taps, for some input channels and
one microblock's depth, and takes them past every microblock of the block's area.
"""

from math import inf

from npusim.arch.spec import NpuSpec
from npusim.arch.timing import TimingRules
from npusim.program.operands import ChainBuffer, Shape
from npusim.program.operations import (
    Convolution,
    Elementwise,
    ElementwiseMode,
    Kernel,
    Pooling,
    PoolingMode,
    Resize,
    Traversal,
    Weights,
)

# Both are from Vela's cost model, and agree with the measured MAC_ACTIVE.
_DOT_PRODUCT_BYTES = 8  # the input that each element of a microblock takes in a cycle
_LEAST_STEP_CYCLES = 4  # a step stays this long on a microblock, however little it has to do
# In Vela's cost model, a decoder gains speed evenly between these shares of zeros.
_ZERO_SHARES = 0.5, 0.9


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def uses_macs(kernel: Kernel) -> bool:
    return isinstance(kernel.compute, Convolution | Pooling)


def sums_depth(kernel: Kernel) -> bool:
    """Return whether each output needs every input channel. If so, they come in slices."""
    match kernel.compute:
        case Convolution(traversal=traversal):
            return traversal is not Traversal.DEPTHWISE
        case compute:
            return isinstance(compute, Pooling) and compute.mode is PoolingMode.REDUCE_SUM


def microblock_area(kernel: Kernel) -> tuple[int, int]:
    height, width, _ = kernel.blocking.microblock
    one_row = kernel.shape[0] == 1 and kernel.shape[1] % 2 == 0
    if (height, width) == (2, 2) and one_row and kernel.blocking.folds_one_row:
        return 1, 4
    return height, width


def mac_cycles(kernel: Kernel, block: Shape, channels: int, taps: int, spec: NpuSpec) -> int:
    """Return the MAC cycles of one job: a block, `channels` inputs and a sub-kernel of `taps`."""
    height, width = microblock_area(kernel)
    across = ceil_div(block[0], height) * ceil_div(block[1], width)
    deep = ceil_div(block[2], kernel.blocking.microblock[2] * spec.cores)
    return across * deep * _microblock_cycles(kernel, channels, taps)


def weight_slots(kernel: Kernel, depth: int, channels: int, taps: int, spec: NpuSpec) -> int:
    """Count the weights that one job consumes, padding included."""
    if not isinstance(kernel.compute, Convolution) or not kernel.compute.weights:
        return 0
    order = kernel.compute.weights.order
    padded_taps = ceil_div(taps, order.tap_multiple) * (order.tap_multiple + order.idle_taps)
    inputs = round_up(channels, order.tap_depth) if sums_depth(kernel) else 1
    return padded_taps * inputs * round_up(depth, kernel.blocking.microblock[2] * spec.cores)


def _microblock_cycles(kernel: Kernel, channels: int, taps: int) -> int:
    element_bytes = kernel.ifm.dtype.itemsize if kernel.ifm else 1
    weights = kernel.compute.weights if isinstance(kernel.compute, Convolution) else None
    if not sums_depth(kernel):  # each tap takes a cycle
        groups = _parts(taps, weights.order.tap_multiple if weights else taps)
        return sum(max(_LEAST_STEP_CYCLES, group) for group in groups) * element_bytes
    width_bytes = _DOT_PRODUCT_BYTES * (2 if weights and weights.sparse else 1)
    groups = _parts(taps, weights.order.tap_multiple if weights else 1)
    cycles = 0
    for depth in _parts(channels, weights.order.tap_depth if weights else channels):
        words = ceil_div(depth * element_bytes, width_bytes)
        a_tap = round_up(words, 2) if words > 1 else 1  # more than one word goes in pairs
        cycles += sum(max(_LEAST_STEP_CYCLES, group * a_tap) for group in groups)
    return cycles


def _parts(size: int, largest: int) -> list[int]:
    return [min(largest, size - start) for start in range(0, size, largest)]


def delivery_cycles(weights: Weights, slots: int, rules: TimingRules) -> float:
    """Return the cycles that the decoders need to hand over weights, at their highest rate."""
    decoded = rules.zero_run_speedup * rules.weights_per_cycle * weights.decoders
    return slots / min(rules.delivered_weights_per_cycle, inf if weights.fast_format else decoded)


def decode_cycles(weights: Weights, slots: int, encoded_bytes: float, rules: TimingRules) -> float:
    """Estimate the cycles of decoding from the size of the stream.

    The size is a guide to the share of zeros: they take next to nothing, and others about a byte.
    """
    if weights.fast_format:
        parsing = min(slots, encoded_bytes) / rules.fast_weights_per_cycle
    else:
        few, many = _ZERO_SHARES
        gain = max(0, (1 - encoded_bytes / slots - few) / (many - few))
        speedup = 1 + gain * (rules.zero_run_speedup - 1)
        parsing = slots / (speedup * rules.weights_per_cycle * weights.decoders)
    return max(parsing, delivery_cycles(weights, slots, rules))


def output_cycles_per_element(chain: list[Kernel], rules: TimingRules) -> float:
    """Add up the rates of a chain's links, which pass through the output unit in turn."""
    return sum(_output_rate(link, rules) for link in chain if link.ofm)


def output_elements(leader: Kernel, block: Shape, spec: NpuSpec, rules: TimingRules) -> int:
    """Count the elements that the output unit works through for a block, on each core."""
    rows, columns, depth = block
    if uses_macs(leader):
        height, width = rules.output_area or microblock_area(leader)
        rows, columns = round_up(rows, height), round_up(columns, width)
    return rows * columns * round_up(ceil_div(depth, spec.cores), rules.output_depth)


def _output_rate(kernel: Kernel, rules: TimingRules) -> float:
    traits = _traits(kernel)
    rate = next(cycles for trait, cycles in rules.output_cycles if traits[trait])
    return max([rate, *(cycles for trait, cycles in rules.output_floors if traits[trait])])


def _traits(kernel: Kernel) -> dict[str, bool]:
    compute, output = kernel.compute, kernel.output
    mode = compute.mode if isinstance(compute, Elementwise | Pooling) else None
    ifm_bytes = kernel.ifm.dtype.itemsize if kernel.ifm else 4
    ofm_bytes = kernel.ofm.dtype.itemsize if kernel.ofm else 4
    elementwise_32 = isinstance(compute, Elementwise) and ifm_bytes == 4
    binary_32 = elementwise_32 and kernel.ifm2 is not None
    multiplies = mode is ElementwiseMode.MUL
    adds = mode in (ElementwiseMode.ADD, ElementwiseMode.SUB)
    wide_scaling = isinstance(compute, Elementwise) and any(s.pre_shift for s in compute.scales)
    wide_accumulators = kernel.blocking.wide_accumulators and not isinstance(compute, Elementwise)
    return {
        "any": True,
        "table": output.table is not None,
        "swaps width": output.reversed_axis == 1 or output.axes.index(1) < output.axes.index(0),
        "divide": mode is ElementwiseMode.DIV,
        "resize": isinstance(compute, Resize),
        "16-bit resize": isinstance(compute, Resize) and ifm_bytes == 2,
        "32-bit chain link": isinstance(kernel.ofm, ChainBuffer) and 4 in (ifm_bytes, ofm_bytes),
        "binary 32-bit": binary_32,
        "binary 32-bit to 32 bits": binary_32 and ofm_bytes == 4,
        "unary 32-bit": elementwise_32,
        "multiply to 32 bits": multiplies and ofm_bytes == 4,
        "multiply or wide accumulators": multiplies or wide_accumulators,
        "add with wide scaling": adds and wide_scaling,
        "add": adds,
        "max pool": mode is PoolingMode.MAX,
        "to 64 bits": ofm_bytes == 8,
        "to 32 bits": ofm_bytes == 4,
        "to 16 bits": ofm_bytes == 2,
    }
