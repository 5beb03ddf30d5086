"""Lower planned layers to TFLite operators."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import log
from pathlib import Path

import numpy as np

from firmware_model.runtime.model import Operator, Subgraph
from firmware_model.runtime.tensor import Quantization, Tensor
from firmware_model.tflm.schema import SAME, VALID
from npusim.config import layers
from npusim.config.limits import Limits
from npusim.errors import BadInput, blaming
from npusim.network import fixed, operators, probes, shapes
from npusim.network.graph import Call, Graph, Value, options, per_tensor
from npusim.network.plan import Plan, Step
from npusim.network.weights import Source, train

_UINT8_OFFSET = 128
# Seeded weights take the largest probe to this share of a range that the user gave.
_GIVEN_RANGE_SHARE = 0.8
# Seeded logits spread with the log of the classes, or no class would get one step of probability.
_LOGIT_GAIN = 0.6


def lower(plan: Plan, base_dir: Path, limits: Limits) -> Subgraph:
    source = Source(plan.network, base_dir, limits)
    dtype = np.dtype("int16" if plan.network.dtype == "int16" else "int8")
    first = _Lowering(plan, source, Graph(dtype, {}))
    subgraph = first.run()
    # A concatenation's inputs share its scale, which is known only once all of them are built.
    if first.to_share:
        return _Lowering(plan, source, Graph(dtype, first.to_share)).run()
    return subgraph


@dataclass
class _Lowering:
    plan: Plan
    source: Source
    graph: Graph
    to_share: dict[str, Quantization] = field(default_factory=dict)
    _converted: set[Quantization] = field(default_factory=set)  # of the uint8 inputs

    def run(self) -> Subgraph:
        values, inputs = {}, []
        for given in self.plan.network.input:
            with blaming(f"input '{given.name}'"):
                values[given.name] = self._input(given)
            inputs.append(self._edge(given.name, values[given.name], is_input=True))
        readers = Counter([*self.plan.outputs, *(n for s in self.plan.steps for n in s.inputs)])
        for step in self.plan.steps:
            with blaming(f"layer '{step.name}'"):
                values[step.name] = self._layer(step, [values[name] for name in step.inputs])
            for name in step.inputs:
                readers[name] -= 1
                if not readers[name]:  # the probes of a long network would fill the memory
                    del values[name]
        outputs = [self._edge(name, values[name], is_input=False) for name in self.plan.outputs]
        graph = self.graph
        return Subgraph(tuple(graph.tensors), tuple(graph.operators), (*inputs,), (*outputs,))

    @cached_property
    def _logits(self) -> set[str]:
        """The layers that reach a softmax, directly or through reshapes."""
        names: set[str] = set()
        for step in reversed(self.plan.steps):
            if step.layer.type == "softmax" or (
                step.layer.type == "reshape" and step.name in names
            ):
                names.update(step.inputs)
        return names

    def _input(self, given: layers.Input) -> Value:
        low, high = self.graph.limits
        formats = (
            fixed.q_format(step.layer.input_fraction)
            for step in self.plan.steps
            if isinstance(step.layer, layers.FixedPoint) and given.name in step.inputs
        )
        quantization = self._given(given) or next(formats, per_tensor(-1 / low))
        shape = given.shape[-3:]
        index = self.graph.tensor(Tensor(given.name, (1, *shape), self.graph.dtype, quantization))
        noise = probes.inputs(self.source.random(given.name), shape, low, high)
        return Value(index, shape, quantization, noise - quantization.zero_point)

    def _edge(self, name: str, value: Value, is_input: bool) -> int:
        """The tensor that the caller sees. TFLite Micro computes in int8, so uint8 is converted."""
        if self.plan.network.dtype != "uint8":
            return value.index
        # Where the conversions at both ends undo each other, Vela 5.2 clamps the output at 127.
        if is_input:
            self._converted.add(value.quantization)
        elif value.quantization in self._converted:
            value = operators.barrier(self.graph, f"{name}/barrier", value)
        inner = self.graph.tensors[value.index]
        shifted = per_tensor(
            value.quantization.scale, value.quantization.zero_point + _UINT8_OFFSET
        )
        outer = replace(inner, dtype=np.dtype("uint8"), quantization=shifted)
        if is_input:
            self.graph.tensors[value.index] = replace(inner, name=f"{name}/int8")
        index = self.graph.tensor(outer if is_input else replace(outer, name=f"{name}/uint8"))
        ends = (index, value.index) if is_input else (value.index, index)
        self.graph.operators.append(Operator("QUANTIZE", ends[:1], ends[1:]))
        return index

    def _given(self, owner: layers.Input | layers.Primitive) -> Quantization | None:
        scale, zero_point = getattr(owner, "scale", None), getattr(owner, "zero_point", None)
        if scale is None or zero_point is None:
            return None if scale is None else per_tensor(scale)
        dtype = self.plan.network.dtype
        low, high = {"int8": (-128, 127), "uint8": (0, 255), "int16": (0, 0)}[dtype]
        if not low <= zero_point <= high:
            allowed = f"{low} to {high}" if high else "0"
            raise BadInput(f"zero_point is {zero_point}, and for {dtype} must be {allowed}")
        return per_tensor(scale, zero_point - _UINT8_OFFSET * (dtype == "uint8"))

    def _layer(self, step: Step, inputs: list[Value]) -> Value:
        graph, name, layer, value = self.graph, step.name, step.layer, inputs[0]
        match layer:
            case layers.Weighted():
                return self._weighted(step, layer, value)
            case layers.MaxPool() | layers.AveragePool():
                window = shapes.slides(layer, value.shape)
                if isinstance(layer, layers.AveragePool) and layer.count_padding:
                    value = operators.pad_window(graph, name, value, window)
                    window = [
                        shapes.Slide(size, axis.kernel, axis.stride)
                        for size, axis in zip(value.shape[:2], window, strict=True)
                    ]
                return operators.pool(graph, name, value, window, layer.type == "max_pool")
            case layers.Elementwise():
                return self._elementwise(step, layer, inputs)
            case layers.Concat():
                return self._concat(step, shapes.axis_number(layer.axis, value.shape), inputs)
            case layers.Pad():
                margins = [layer.height, layer.width, layer.channels]
                return operators.pad(graph, name, value, margins)
            case layers.Mean():
                return self._mean(step, layer, value)
            case layers.Resize():
                return self._resize(step, layer, value)
            case layers.Reshape():
                return operators.reshape(graph, name, value, step.shape)
            case layers.LeakyRelu():
                given = self._given(layer)
                return operators.activation(graph, name, value, layer.type, given, layer.alpha)
            case layers.Activation() | layers.Softmax():
                return operators.activation(graph, name, value, layer.type, self._given(layer))
            case layers.FixedConv():
                return fixed.convolution(graph, self.source, step, layer, value)
            case layers.FixedLrn():
                return fixed.normalisation(graph, step, layer, value)

    def _weighted(
        self,
        step: Step,
        layer: layers.Conv | layers.Depthwise | layers.TransposedConv | layers.FullyConnected,
        value: Value,
    ) -> Value:
        graph, name, steps = self.graph, step.name, value.steps
        match layer:
            case layers.FullyConnected():
                accumulate = partial(probes.fully_connect, steps, shape=value.shape)
                call = Call("FULLY_CONNECTED", [value.index], options("FullyConnectedOptions"))
            case layers.TransposedConv():
                window = shapes.transposed_slides(layer, value.shape)
                accumulate = partial(probes.convolve_transposed, steps, window=window)
                settings = options(
                    "TransposeConvOptions",
                    padding=SAME if layer.padding == "same" else VALID,
                    strideH=layer.stride[0],
                    strideW=layer.stride[1],
                )
                size = graph.integers(f"{name}/shape", (1, *step.shape))
                call = Call("TRANSPOSE_CONV", [size, value.index], settings)
            case layers.Conv() | layers.Depthwise():
                window = shapes.slides(layer, value.shape)
                padded, padding = operators.padded_for(graph, name, value, window)
                depthwise = isinstance(layer, layers.Depthwise)
                operator = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
                call = operators.convolution(operator, [padded.index], window, padding)
                if isinstance(layer, layers.Depthwise):
                    call.options.depthMultiplier = layer.multiplier
                    steps = probes.depthwise_input(steps, value.shape[-1], layer.multiplier)
                accumulate = partial(probes.convolve, steps, window=window, depthwise=depthwise)
        given, peak = self._given(layer), None
        if given and layer.activation in operators.FUSED:
            least, most = graph.span(given)
            peak = _GIVEN_RANGE_SHARE * (min(-least, most) if layer.activation == "none" else most)
        shape = shapes.weight_shape(layer, value.shape) or ()
        input_scale = value.quantization.scale
        rms = max(1, _LOGIT_GAIN * log(step.shape[-1])) if name in self._logits else 1
        trained = train(self.source, name, layer, shape, input_scale, accumulate, peak, rms)
        scales = trained.weight_scales
        zeros = (0,) * len(scales)
        axis = 3 if isinstance(layer, layers.Depthwise) else 0
        weights = graph.constant(
            f"{name}/weights",
            trained.weights.astype(np.int8),
            Quantization(tuple(scales), zeros, axis),
        )
        bias = graph.constant(
            f"{name}/bias",
            trained.bias.astype(np.int64 if graph.dtype == np.int16 else np.int32),
            Quantization(tuple(scales * input_scale), zeros),
        )
        call = replace(call, inputs=[call.inputs[0], weights, *call.inputs[1:], bias])
        return operators.activated(
            graph, name, call, step.shape, trained.real, layer.activation, given
        )

    def _elementwise(self, step: Step, layer: layers.Elementwise, inputs: list[Value]) -> Value:
        if layer.constant is not None:
            inputs = [inputs[0], self._constant(step, self.source.read(layer.constant, "constant"))]
        first, second = (probes.with_rank(value.real, len(step.shape)) for value in inputs)
        real = {"add": np.add, "sub": np.subtract, "mul": np.multiply}[layer.type](first, second)
        settings = options(f"{layer.type.title()}Options")
        if layer.type != "mul":
            settings.potScaleInt16 = False
        call = Call(layer.type.upper(), [value.index for value in inputs], settings)
        return operators.activated(
            self.graph, step.name, call, step.shape, real, layer.activation, self._given(layer)
        )

    def _constant(self, step: Step, given: probes.Probe) -> Value:
        shape = (1,) * (len(step.shape) - given.ndim) + given.shape
        if shapes.broadcast(step.shape, shape) not in (step.shape, (1, *step.shape)):
            raise BadInput(f"constant {list(given.shape)} is larger than input {list(step.shape)}")
        shape = shape[-len(step.shape) :]
        real = given.astype(np.float64).reshape(1, *shape)
        quantization = self.graph.spanning(real.min(), real.max())
        steps = self.graph.to_steps(real, quantization)
        stored = (steps + quantization.zero_point).astype(self.graph.dtype)
        index = self.graph.constant(f"{step.name}/constant", stored, quantization)
        return Value(index, shape, quantization, probes.cropped(steps))

    def _concat(self, step: Step, axis: int, inputs: list[Value]) -> Value:
        graph = self.graph
        scales = {value.quantization for value in inputs}
        if len(scales) == 1:
            (common,) = scales
        else:
            least, most = zip(*(graph.span(scale) for scale in scales), strict=True)
            common = graph.shared.get(step.name) or graph.spanning(min(least), max(most))
        owners = frozenset([step.name]).union(*(value.scale_owners for value in inputs))
        if len(scales) > 1:
            self.to_share.update(dict.fromkeys(owners, common))
        parts = [
            graph.rescale(f"{step.name}/rescale{number}", value, common)
            for number, value in enumerate(inputs, 1)
        ]
        settings = options("ConcatenationOptions", axis=axis + 1)
        call = Call("CONCATENATION", [part.index for part in parts], settings)
        real = probes.concatenate([part.real for part in parts], axis, step.shape)
        return replace(graph.emit(step.name, call, step.shape, real, common), scale_owners=owners)

    def _mean(self, step: Step, layer: layers.Mean, value: Value) -> Value:
        axes = tuple(axis + 1 for axis in shapes.mean_axes(layer, value.shape))
        inputs = [value.index, self.graph.integers(f"{step.name}/axes", axes)]
        call = Call("MEAN", inputs, options("ReducerOptions", keepDims=layer.keep_dims))
        real = value.real.mean(axes, keepdims=layer.keep_dims)
        # Dropping the last axis makes channels of one that the probe holds only a corner of.
        real = real.take(np.arange(probes.corner(step.shape)[-1]), -1, mode="wrap")
        return self.graph.emit(step.name, call, step.shape, real, self._given(layer))

    def _resize(self, step: Step, layer: layers.Resize, value: Value) -> Value:
        nearest = layer.method == "nearest"
        settings = options(
            "ResizeNearestNeighborOptions" if nearest else "ResizeBilinearOptions",
            alignCorners=layer.align_corners,
            halfPixelCenters=layer.half_pixel_centers,
        )
        inputs = [value.index, self.graph.integers(f"{step.name}/size", step.shape[:2])]
        call = Call("RESIZE_NEAREST_NEIGHBOR" if nearest else "RESIZE_BILINEAR", inputs, settings)
        real = probes.resize(value.real, value.shape, step.shape)
        return self.graph.emit(step.name, call, step.shape, real, value)
