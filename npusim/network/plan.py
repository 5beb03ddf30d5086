"""Unroll repeats, resolve names and check shapes and sizes, before any weight is made."""

from collections import ChainMap, Counter
from dataclasses import dataclass, field
from difflib import get_close_matches
from math import prod

from npusim.config import layers
from npusim.config.layers import BLOCK_INPUT, PREVIOUS, Network
from npusim.config.limits import Limits
from npusim.errors import BadInput, blaming
from npusim.network import probes
from npusim.network.shapes import Shape, result_shape, weight_shape

Scope = ChainMap[str, str]  # from the name that a user writes to the full one


@dataclass(frozen=True)
class Step:
    name: str
    layer: layers.Primitive
    inputs: tuple[str, ...]
    shape: Shape


@dataclass(frozen=True)
class Plan:
    network: Network
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]


def plan_network(network: Network, limits: Limits) -> Plan:
    if (count := _count(network.layers)) > limits.layers:
        raise limits.exceeded("layers", f"the network has {count:,} layers")
    planner = _Planner(network, limits)
    scope: Scope = ChainMap()
    for source in network.input:
        with blaming(f"input '{source.name}'"):
            planner.declare(source.name, source.name, source.shape[-3:], scope)
    scope[PREVIOUS] = network.input[0].name
    planner.unroll(network.layers, "", scope)
    with blaming("output"):
        outputs = tuple(dict.fromkeys(planner.resolve(name, scope) for name in network.output))
    _check_everything_is_used(network, planner.steps, outputs)
    return Plan(network, tuple(planner.steps), outputs)


@dataclass
class _Planner:
    network: Network
    limits: Limits
    steps: list[Step] = field(default_factory=list)
    shapes: dict[str, Shape] = field(default_factory=dict)
    weight_bytes: int = 0

    def unroll(self, block: list[layers.Layer], prefix: str, scope: Scope) -> None:
        for layer, name in zip(block, _names(block, scope), strict=True):
            with blaming(f"layer '{prefix}{name}'"):
                inputs = tuple(self.resolve(source, scope) for source in layer.input)
                if not isinstance(layer, layers.Repeat):
                    self._add(layer, name, prefix + name, inputs, scope)
                elif len(inputs) != 1:
                    raise BadInput(f"takes one input, not {len(inputs)}")
                else:
                    _check_free(name, scope)
            if isinstance(layer, layers.Repeat):
                last = inputs[0]
                for turn in range(1, layer.times + 1):
                    inner = scope.new_child({PREVIOUS: last, BLOCK_INPUT: last})
                    suffix = f".{turn}/" if layer.times > 1 else "/"
                    self.unroll(layer.layers, prefix + name + suffix, inner)
                    last = inner[PREVIOUS]
                scope[name] = last
            scope[PREVIOUS] = scope[name]

    def resolve(self, name: str, scope: Scope) -> str:
        if name in scope or name in self.shapes:
            return scope.get(name, name)
        nearest = get_close_matches(name, [*scope, *self.shapes], n=1)
        hint = f"; did you mean '{nearest[0]}'?" if nearest else ""
        raise BadInput(f"no input or earlier layer is named '{name}'{hint}")

    def declare(self, name: str, full_name: str, shape: Shape, scope: Scope) -> None:
        _check_free(name, scope)
        if full_name in self.shapes:
            raise BadInput("the name is taken; choose another")
        size_bytes = prod(shape) * (2 if self.network.dtype == "int16" else 1)
        if size_bytes > self.limits.memory_bytes or max(shape) >= 1 << 31:
            raise self.limits.exceeded("memory_mib", f"{list(shape)} is {size_bytes >> 20:,} MiB")
        scope[name] = full_name
        self.shapes[full_name] = shape

    def _add(
        self,
        layer: layers.Primitive,
        name: str,
        full_name: str,
        inputs: tuple[str, ...],
        scope: Scope,
    ) -> None:
        if isinstance(layer, layers.FixedPoint) and self.network.dtype != "int16":
            raise BadInput('fixed-point layers need dtype = "int16" in the network')
        shapes = [self.shapes[source] for source in inputs]
        shape = result_shape(layer, shapes)
        self.declare(name, full_name, shape, scope)
        if weights := weight_shape(layer, shapes[0]):
            self._count_weights(weights, getattr(layer, "weight_bits", 8), shape)
        self.steps.append(Step(full_name, layer, inputs, shape))

    def _count_weights(self, weights: Shape, bits: int, result: Shape) -> None:
        if (working_bytes := probes.working_bytes(result, weights)) > self.limits.memory_bytes:
            what = f"weights of {list(weights)} take {working_bytes >> 20:,} MiB to build"
            raise self.limits.exceeded("memory_mib", what)
        self.weight_bytes += prod(weights) * bits // 8
        if self.weight_bytes > self.limits.file_bytes:
            what = f"the weights up to here are {self.weight_bytes >> 20:,} MiB"
            raise self.limits.exceeded("file_mib", what)


def _count(block: list[layers.Layer]) -> int:
    return sum(
        layer.times * _count(layer.layers) if isinstance(layer, layers.Repeat) else 1
        for layer in block
    )


def _names(block: list[layers.Layer], scope: Scope) -> list[str]:
    """A layer with no name is numbered among those of its type, past any name that is in use."""
    taken = {layer.name for layer in block} | set(scope.maps[0])
    numbers: Counter[str] = Counter()
    names = []
    for layer in block:
        numbers[layer.type] += 1
        while not layer.name and f"{layer.type}{numbers[layer.type]}" in taken:
            numbers[layer.type] += 1
        names.append(layer.name or f"{layer.type}{numbers[layer.type]}")
    return names


def _check_free(name: str, scope: Scope) -> None:
    if name in scope.maps[0] or name in (PREVIOUS, BLOCK_INPUT):
        raise BadInput("the name is taken; choose another")


def _check_everything_is_used(
    network: Network, steps: list[Step], outputs: tuple[str, ...]
) -> None:
    """Vela drops what no output needs, so a forgotten branch would silently cost nothing."""
    used = {*outputs, *(name for step in steps for name in step.inputs)}
    for source in network.input:
        if source.name in outputs:
            raise BadInput(f"output: '{source.name}' is an input; name a layer")
        if source.name not in used:
            raise BadInput(f"input '{source.name}': no layer reads it; name it in a layer's input")
    for step in steps:
        if step.name not in used:
            raise BadInput(f"layer '{step.name}': nothing reads it; list it in output or remove it")
