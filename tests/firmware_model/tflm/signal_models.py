"""Seeded models of the signal library's operators, and inputs for them."""

from dataclasses import replace

import numpy as np

from firmware_model.runtime.model import Model, Operator, Subgraph
from tests.firmware_model.tflm.arena_models import TYPE_CODES, custom
from tests.firmware_model.tflm.graphs import constant, options, tensor

BITS, VALID = tensor((), "int32"), tensor((), "bool")


def noise(rng, shape, dtype):
    """Values of every magnitude, the two extremes among them. Some arrays are quiet throughout."""
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 100, shape).astype(dtype)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    extremes = rng.choice(np.array([limits.min, limits.max], dtype), shape)
    values = np.where(rng.random(shape) < rng.choice([0, 0.1, 0.9]), extremes, values)
    shifts = [0, rng.integers(limits.bits), rng.integers(limits.bits, size=shape)][rng.integers(3)]
    return np.asarray(values >> np.asarray(shifts, dtype))


def inputs_for(rng, model):
    return [
        noise(rng, each.shape, each.dtype) if each.shape else np.int32(rng.integers(16))
        for each in model.inputs
    ]


def transform(name, dtype, length, given=None):
    samples, bins = tensor((2, given or length), dtype), tensor((2, length + 2), dtype)
    source, output = (samples, bins) if name == "SignalRfft" else (bins, samples)
    return custom(name, [source], [output], T=TYPE_CODES[dtype], fft_length=length)


def window(rng, size, shift):
    frames, weights = tensor((2, size), "int16"), constant(noise(rng, size, "int16"), "int16")
    return custom("SignalWindow", [frames, weights], [frames], shift=shift)


def energy(bins, start, end):
    source, output = tensor((2 * bins,), "int16"), tensor((bins,), "uint32")
    return custom("SignalEnergy", [source], [output], start_index=start, end_index=end)


def filter_bank(rng, bins, bands):
    widths = rng.integers(0, 9, bands + 1)
    weights = [rng.integers(-50, 4096, widths.sum() + 1) for _ in range(2)]
    tables = *weights, rng.integers(0, bins - 8, bands + 1), widths.cumsum() - widths, widths
    inputs = [tensor((bins,), "uint32"), *(constant(each, "int16") for each in tables)]
    return custom("SignalFilterBank", inputs, [tensor((bands,), "uint64")], num_channels=bands)


def subtraction(rng, bands):
    row, (even, odd, least) = tensor((bands,), "uint32"), rng.integers(2**14, size=3).tolist()
    return custom(
        "SignalFilterBankSpectralSubtraction", [row], [row, row], num_channels=bands,
        smoothing=even, one_minus_smoothing=2**14 - even, alternate_smoothing=odd,
        alternate_one_minus_smoothing=2**14 - odd, min_signal_remaining=least,
        smoothing_bits=int(rng.integers(12)), spectral_subtraction_bits=14,
        clamping=bool(rng.integers(2)),
    )  # fmt: skip


def framer(size, step, count=1, *, prefill):
    source, frames = tensor((2, count * step), "int16"), tensor((2, count, size), "int16")
    settings = {"frame_size": size, "frame_step": step, "prefill": prefill}
    return custom("SignalFramer", [source], [frames, VALID], **settings)


def stacker(bands, before, after, step):
    source, stack = tensor((bands,), "int16"), tensor((bands * (before + after + 1),), "int16")
    return custom(
        "SignalStacker", [source], [stack, VALID], num_channels=bands, stacker_step=step,
        stacker_left_context=before, stacker_right_context=after,
    )  # fmt: skip


def delay(size, length):
    rows = tensor((2, size), "int16")
    return custom("SignalDelay", [rows], [rows], delay_length=length)


def overlap_add(dtype, size, step):
    frames, output = tensor((2, 3, size), dtype), tensor((2, 3 * step), dtype)
    return custom("SignalOverlapAdd", [frames], [output], T=TYPE_CODES[dtype], frame_step=step)


def one_of_each(rng):
    """Every operator but the two transforms, with random sizes and options."""

    def below(end, start=0):
        return int(rng.integers(start, end))

    size, before, after = below(200, 20), below(4), below(4)
    step, shorts, words = below(size, 1), tensor((size,), "int16"), tensor((size,), "uint32")
    gains = constant(noise(rng, 125, "int16"), "int16")
    logarithm = {"input_correction_bits": below(8), "output_scale": 3 ** below(11)}
    return [
        window(rng, size, below(17)),
        energy(size, 0, size),
        filter_bank(rng, size, below(40, 1)),
        subtraction(rng, size),
        framer(size, step, below(4, 1), prefill=bool(below(2))),
        framer(step, size, prefill=False),
        stacker(size, before, after, below(before + after + 2, 1)),
        delay(size, below(3 * size)),
        overlap_add("int16", size, step),
        overlap_add("float32", size, step),
        custom("SignalFftAutoScale", [tensor((5,), "int16")], [tensor((5,), "int16"), BITS]),
        custom("SignalFilterBankSquareRoot", [tensor((size,), "uint64"), BITS], [words]),
        custom("SignalFilterBankLog", [words], [shorts], **logarithm),
        custom("SignalPCAN", [words, words, gains], [words], snr_shift=below(24)),
    ]


def front_end(rng, first_bin=0):
    """A front end with state, between two layers that an NPU can take."""
    audio, bands = tensor((64,), "int16", 1 / 256), tensor((8,), "uint32")
    features, gains = tensor((8,), "int16", 1 / 256), constant(rng.integers(0, 99, 125), "int16")
    tensors, operators = [audio], []

    def then(model, *sources):
        (graph,) = model.subgraphs
        (operator,), first = graph.operators, len(tensors) - len(sources)
        tensors.extend(graph.tensors[len(sources) :])
        inputs = *sources, *(first + n for n in operator.inputs[len(sources) :])
        outputs = tuple(first + n for n in operator.outputs)
        operators.append(Operator(operator.name, inputs, outputs, None, operator.custom_options))
        return outputs

    def doubled(source):
        tensors.append(tensors[source])
        operators.append(Operator("ADD", (source, source), (len(tensors) - 1,), options("Add")))
        return len(tensors) - 1

    hann, spectrum = constant(np.hanning(64) * 4096, "int16"), tensor((66,), "int16")
    flow = then(custom("SignalDelay", [audio], [audio], delay_length=9), doubled(0))
    flow = then(custom("SignalWindow", [audio, hann], [audio], shift=12), *flow)
    scaled, bits = then(custom("SignalFftAutoScale", [audio], [audio, BITS]), *flow)
    flow = then(custom("SignalRfft", [audio], [spectrum], T=7, fft_length=64), scaled)
    flow = then(filter_bank(rng, 33, 8), *then(energy(33, first_bin, 33), *flow))
    flow = then(custom("SignalFilterBankSquareRoot", [bands, BITS], [bands]), *flow, bits)
    flow = then(subtraction(rng, 8), *flow)
    flow = then(custom("SignalPCAN", [bands, bands, gains], [bands], snr_shift=6), *flow)
    settings = {"input_correction_bits": 3, "output_scale": 64}
    flow = then(custom("SignalFilterBankLog", [bands], [features], **settings), *flow)
    output = doubled(*flow)
    named = (replace(each, name=f"tensor{n}") for n, each in enumerate(tensors))
    return Model((Subgraph(tuple(named), tuple(operators), (0,), (output,)),))
