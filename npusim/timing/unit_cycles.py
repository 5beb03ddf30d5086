"""The cycles that the MAC array, the weight decoder and the output unit spend on their own."""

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

_DOT_PRODUCT_WIDTH = 8  # each element of a microblock takes this many 8-bit products a cycle
_STEP_CYCLES = 4  # one set of weights serves each microblock for this long


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def sums_depth(kernel: Kernel) -> bool:
    """Whether each output needs every input channel, which then come in slices."""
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


def mac_job(
    kernel: Kernel, block: Shape, slice_depth: int, taps: int, spec: NpuSpec, rules: TimingRules
) -> tuple[float, int]:
    """The MAC cycles of one job, and the weights that it consumes, padding included."""
    height, width = microblock_area(kernel)
    depth = kernel.blocking.microblock[2]
    across = ceil_div(block[0], height) * ceil_div(block[1], width)
    deep = ceil_div(ceil_div(block[2], spec.cores), depth)
    element_bytes = kernel.ifm.dtype.itemsize if kernel.ifm else 1
    weights = kernel.compute.weights if isinstance(kernel.compute, Convolution) else None
    if weights is None and not sums_depth(kernel):
        return max(rules.least_pooling_cycles, taps) * across * deep * element_bytes, 0
    if weights is None:
        cycles, slots = taps * kernel.blocking.slice_depth * element_bytes / _DOT_PRODUCT_WIDTH, 0
        steps = cycles / _STEP_CYCLES
    else:
        order = weights.order
        slots = ceil_div(taps, order.tap_multiple) * (order.tap_multiple + order.idle_taps)
        if sums_depth(kernel):
            channels = round_up(slice_depth, order.tap_depth)
            groups, left_over = divmod(taps, order.tap_multiple)
            least = rules.least_taps_share * order.tap_multiple
            timed_taps = groups * order.tap_multiple + (left_over and max(left_over, least))
            cycles = timed_taps * channels * element_bytes / _DOT_PRODUCT_WIDTH
            cycles /= 2 if weights.sparse else 1
            slots, steps = slots * channels, cycles / _STEP_CYCLES
        else:
            cycles = slots * element_bytes / rules.depthwise_taps_per_cycle
            steps = slots / _STEP_CYCLES
    return (cycles * across + steps * rules.step_cycles) * deep, slots * deep * depth * spec.cores


def decode_cycles(weights: Weights, slots: int, encoded_bytes: float, rules: TimingRules) -> float:
    if weights.fast_format:  # a byte a weight, or twice as fast with indices into a table
        return max(slots / 2, min(slots, encoded_bytes)) / rules.fast_weights_per_cycle
    each = max(slots / rules.weights_per_cycle, encoded_bytes / rules.decoder_bytes_per_cycle)
    return each / weights.decoders


def output_cycles(chain: list[Kernel], block: Shape, spec: NpuSpec, rules: TimingRules) -> float:
    """The links of a chain pass through the output unit one after another."""
    uses_macs = isinstance(chain[0].compute, Convolution | Pooling)
    height, width = microblock_area(chain[0]) if uses_macs else (1, 1)
    granule_width, granule_depth = rules.output_granule
    pixels = round_up(block[0], height) * round_up(round_up(block[1], width), granule_width)
    elements = pixels * round_up(ceil_div(block[2], spec.cores), granule_depth)
    rate = sum(_output_rate(link, rules) for link in chain if link.ofm)
    return elements * rate + rules.output_block_cycles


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
