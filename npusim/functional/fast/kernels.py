"""The kernels, which numba compiles as one function with one signature for every model.

An operation copies its inputs out of memory. It then works on one brick of a band of pixels at a
time: the accumulators are computed, scaled and stored while they are in the first cache.
"""

from typing import Any, TypeAlias

from numba import njit
from numpy import int8, int16, int32, int64, uint8

from npusim.functional.fast.lanes import (
    convert,
    dot_pair,
    leading_zeros,
    load,
    maximum,
    minimum,
    pointer,
    shift_unsigned,
    splat,
    store,
    take,
)
from npusim.functional.fast.plan import (
    BAND,
    GROUP,
    LANES,
    PADDING,
    TERMS,
    Element,
    Input,
    Plan,
    Work,
)

Vector: TypeAlias = Any  # of the numba type `Lanes`

# No kernel is called from Python, and wrappers for that would only take time to compile.
_kernel = njit(
    no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, error_model="numpy"
)


@_kernel
def run(plans: Any) -> None:
    plan = plans[0]
    work, ofm = plan.work, plan.output.stored
    is_convolution = work <= Work.DEPTHWISE
    # The usual case gets its own copy of the loop, from which LLVM drops the other branches.
    if is_convolution and plan.ifm.stored.element == Element.INT8:
        _gather(plan.ifm, int64(Element.INT8), is_convolution, plan.spare)
    else:
        for ifm in (plan.ifm, plan.ifm2):
            _gather(ifm, ifm.stored.element, is_convolution, plan.spare)
    for first in range(0, ofm.pixels, BAND):
        count = min(BAND, ofm.pixels - first)
        for channel in range(0, ofm.depth, LANES):
            if work == Work.CONVOLVE:
                _convolve(plan, first, count, channel)
            elif work == Work.DEPTHWISE:
                _depthwise(plan, first, count, channel)
            elif work <= Work.POOL_MIN:
                _pool(plan, first, count, channel)
            else:
                _combine(plan, first, count, channel)
            if is_convolution:
                _requantise(plan, count, channel)
            _scatter(plan, first, count, channel)


@_kernel
def _gather(ifm: Input[int], element: int, is_narrow: bool, spare: int) -> None:
    """Lanes past a pixel's depth spill into the next pixel, which then overwrites them."""
    stored = ifm.stored
    for pixel in range(stored.pixels):
        offset = pointer(stored.offsets, int32)[pixel]
        index, end = pixel * stored.depth, (pixel + 1) * stored.depth
        is_padding = offset == PADDING
        while index < end:
            address = stored.memory + offset
            if is_padding:
                values = splat(ifm.padding, int32)
            else:
                if offset + LANES * abs(element) > stored.size_bytes:
                    _copy(spare, address, stored.size_bytes - offset)
                    address = spare
                if element == Element.INT8:
                    values = convert(load(pointer(address, int8), 0), int32)
                elif element == Element.UINT8:
                    values = convert(load(pointer(address, uint8), 0), int32)
                elif element == Element.INT16:
                    values = convert(load(pointer(address, int16), 0), int32)
                else:
                    values = load(pointer(address, int32), 0)
            if is_narrow:
                store(pointer(ifm.values, int16), index, values)
            else:
                store(pointer(ifm.values, int32), index, values)
            index, offset = index + LANES, offset + stored.stride_brick


@_kernel
def _convolve(plan: Plan[int], first: int, count: int, channel: int) -> None:
    values, origins = pointer(plan.ifm.values, int16), pointer(plan.ifm.origins, int32)
    weights, taps = pointer(plan.weights, int16), pointer(plan.taps, int32)
    for pixel in range(first, first + count, GROUP):
        at_a, at_b, at_c, at_d = _origins(origins, pixel)
        a = b = c = d = splat(0, int32)
        for tap in range(plan.tap_count):
            step, row = taps[tap], 2 * (channel * plan.tap_count + tap * LANES)
            a = a + dot_pair(values, at_a + step, weights, row)
            b = b + dot_pair(values, at_b + step, weights, row)
            c = c + dot_pair(values, at_c + step, weights, row)
            d = d + dot_pair(values, at_d + step, weights, row)
        _keep(plan.band, pixel - first, a, b, c, d)


@_kernel
def _depthwise(plan: Plan[int], first: int, count: int, channel: int) -> None:
    values, origins = pointer(plan.ifm.values, int16), pointer(plan.ifm.origins, int32)
    weights, taps = pointer(plan.weights, int16), pointer(plan.taps, int32)
    for pixel in range(first, first + count, GROUP):
        at_a, at_b, at_c, at_d = _origins(origins, pixel)
        a = b = c = d = splat(0, int32)
        for tap in range(plan.tap_count):
            step = taps[tap] + channel
            weight = convert(load(weights, channel * plan.tap_count + tap * LANES), int32)
            a = a + convert(load(values, at_a + step), int32) * weight
            b = b + convert(load(values, at_b + step), int32) * weight
            c = c + convert(load(values, at_c + step), int32) * weight
            d = d + convert(load(values, at_d + step), int32) * weight
        _keep(plan.band, pixel - first, a, b, c, d)


@_kernel
def _origins(origins: Any, pixel: int) -> tuple[int, int, int, int]:
    return origins[pixel], origins[pixel + 1], origins[pixel + 2], origins[pixel + 3]


@_kernel
def _keep(address: int, pixel: int, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    sums = pointer(address, int32)
    store(sums, pixel * LANES, a)
    store(sums, (pixel + 1) * LANES, b)
    store(sums, (pixel + 2) * LANES, c)
    store(sums, (pixel + 3) * LANES, d)


@_kernel
def _requantise(plan: Plan[int], count: int, channel: int) -> None:
    """Scale and clamp as `_finish` does, at a third of the cost, as the numbers fit 32 bits."""
    output, band = plan.output, pointer(plan.band, int32)
    factors, row = pointer(output.factors, int64), TERMS * channel
    bias, shift = load(factors, row), load(factors, row + 2 * LANES)
    offset = load(factors, row + 3 * LANES) + bias * load(factors, row + LANES)
    # AVX2 has no signed 64-bit shift. An unsigned one of up to 32 bits gives the same low half.
    wide_shift = minimum(shift, splat(32, int64))
    narrow_shift = convert(shift - wide_shift, int32)
    low, high = (
        splat(max(output.low, -(1 << 31)), int32),
        splat(min(output.high, (1 << 31) - 1), int32),
    )
    for index in range(0, count * LANES, LANES):
        sums = convert(load(band, index), int64)
        multiplier = convert(convert(load(factors, row + LANES), int32), int64)
        product = sums * multiplier + offset
        if output.rounds_by_sign:
            product = product + (sums + bias >> splat(63, int64) & load(factors, row + 4 * LANES))
        scaled = convert(shift_unsigned(product, wide_shift), int32) >> narrow_shift
        store(band, index, minimum(maximum(scaled, low), high))


@_kernel
def _pool(plan: Plan[int], first: int, count: int, channel: int) -> None:
    taps = pointer(plan.taps, int32)
    for pixel in range(first, first + count):
        result = _operand(plan.ifm, pixel, int64(taps[0]), channel)
        for tap in range(1, plan.tap_count):
            value = _operand(plan.ifm, pixel, int64(taps[tap]), channel)
            if plan.work == Work.POOL_MAX:
                result = maximum(result, value)
            elif plan.work == Work.POOL_MIN:
                result = minimum(result, value)
            else:
                result = result + value
        if plan.work == Work.POOL_AVERAGE:  # ties go away from zero
            terms = pointer(plan.counts, int32)[pixel]
            sign = maximum(minimum(result, splat(1, int64)), splat(-1, int64))
            result = (result + sign * splat(terms // 2, int64)) / splat(terms, int64)
        _finish(plan, pixel - first, channel, result)


@_kernel
def _combine(plan: Plan[int], first: int, count: int, channel: int) -> None:
    work, zero, one = plan.work, splat(0, int64), splat(1, int64)
    none = int64(0)  # a bare 0 would have a type of its own, and compile each helper again
    for pixel in range(first, first + count):
        a, b = _operand(plan.ifm, pixel, none, channel), _operand(plan.ifm2, pixel, none, channel)
        if work == Work.LRELU:
            a, b = maximum(a, zero), minimum(b, zero)
        a, b = _scaled(a, plan.ifm.factors, none), _scaled(b, plan.ifm2.factors, none)
        if work == Work.MUL:
            result = a * b
        elif work == Work.SUB:
            result = a - b
        elif work == Work.MIN:
            result = minimum(a, b)
        elif work == Work.MAX:
            result = maximum(a, b)
        elif work == Work.ABS:
            result = maximum(a, zero - a)
        elif work == Work.CLZ:
            result = convert(leading_zeros(convert(a, int32)), int64)
        elif work == Work.SHR:  # halves go up
            result = (((a + a) >> (b & splat(63, int64))) + one) >> one
        elif work == Work.SHL:
            result = a << (b & splat(31, int64))
        else:
            result = a + b
        _finish(plan, pixel - first, channel, result)


@_kernel
def _operand(ifm: Input[int], pixel: int, tap: int, channel: int) -> Vector:
    values, index = pointer(ifm.values, int32), pointer(ifm.origins, int32)[pixel] + tap
    raw = splat(values[index], int32) if ifm.is_shared else load(values, index + channel)
    return convert(raw, int64) - splat(ifm.zero_point, int64)


@_kernel
def _scaled(values: Vector, address: int, channel: int) -> Vector:
    """The formula of `scaling.py`."""
    factors, row = pointer(address, int64), TERMS * channel
    biased = values + load(factors, row)
    multiplier, shift = load(factors, row + LANES), load(factors, row + 2 * LANES)
    offset, negative_change = load(factors, row + 3 * LANES), load(factors, row + 4 * LANES)
    return (biased * multiplier + offset + (biased >> splat(63, int64) & negative_change)) >> shift


@_kernel
def _finish(plan: Plan[int], pixel: int, channel: int, sums: Vector) -> None:
    output = plan.output
    scaled = _scaled(sums, output.factors, channel)
    clamped = minimum(maximum(scaled, splat(output.low, int64)), splat(output.high, int64))
    store(pointer(plan.band, int32), pixel * LANES, clamped)


@_kernel
def _scatter(plan: Plan[int], first: int, count: int, channel: int) -> None:
    output, ofm = plan.output, plan.output.stored
    band, offsets = pointer(plan.band, int32), pointer(ofm.offsets, int32)
    brick = ofm.memory + channel // LANES * ofm.stride_brick
    lanes, element_bytes = min(LANES, ofm.depth - channel), abs(ofm.element)
    for pixel in range(count):
        values = load(band, pixel * LANES) + splat(output.zero_point, int32)
        if output.has_table:
            values = take(pointer(output.table, int32), values)
        address = brick + offsets[first + pixel]
        target = address if lanes == LANES else plan.spare
        if element_bytes == 1:
            store(pointer(target, int8), 0, values)
        elif element_bytes == 2:
            store(pointer(target, int16), 0, values)
        else:
            store(pointer(target, int32), 0, values)
        if lanes < LANES:
            _copy(address, plan.spare, lanes * element_bytes)


@_kernel
def _copy(destination: int, source: int, size_bytes: int) -> None:
    for index in range(size_bytes):
        pointer(destination, int8)[index] = pointer(source, int8)[index]
