"""The model under construction: its tensors and operators, and the choice of their scales."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_model.runtime.model import Operator
from firmware_model.runtime.tensor import Quantization, Tensor
from npusim.errors import BadInput
from npusim.network import probes
from npusim.network.probes import Probe
from npusim.network.shapes import Shape

# Room for inputs that reach further than the probes did.
_HEADROOM = 1.25


@dataclass(frozen=True)
class Value:
    """A tensor that layers can read."""

    index: int
    shape: Shape
    quantization: Quantization
    steps: Probe  # the probe, in whole steps from the zero point
    # The tensors whose scale this one has inherited, if they are free to take another.
    scale_owners: frozenset[str] = frozenset()

    @property
    def real(self) -> Probe:
        return self.steps * self.quantization.scale


@dataclass(frozen=True)
class Call:
    """An operator that has no output yet."""

    operator: str
    inputs: Sequence[int]
    options: Any = None
    custom_options: bytes = b""


@dataclass
class Graph:
    dtype: np.dtype[Any]
    # Scales that an earlier pass found should be shared, by tensor name.
    shared: dict[str, Quantization]
    tensors: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)

    @property
    def limits(self) -> tuple[int, int]:
        return int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max)

    def tensor(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def constant(
        self, name: str, values: NDArray[Any], quantization: Quantization | None = None
    ) -> int:
        return self.tensor(Tensor(name, values.shape, values.dtype, quantization, values.tobytes()))

    def integers(self, name: str, values: Sequence[Any]) -> int:
        return self.constant(name, np.array(values, np.int32))

    def emit(
        self,
        name: str,
        call: Call,
        shape: Shape,
        real: Probe,
        scale: Quantization | Value | None = None,
    ) -> Value:
        """Add an operator. Its result has the given scale, or a value's, or one that fits."""
        if isinstance(scale, Value):
            quantization, owners = scale.quantization, scale.scale_owners
        elif scale:
            quantization, owners = scale, frozenset()
        else:
            quantization, owners = self.shared.get(name) or self.fit(real), frozenset([name])
        index = self.tensor(Tensor(name, (1, *shape), self.dtype, quantization))
        self.operators.append(
            Operator(call.operator, tuple(call.inputs), (index,), call.options, call.custom_options)
        )
        steps = self.to_steps(probes.cropped(real), quantization)
        return Value(index, shape, quantization, steps, owners)

    def rescale(self, name: str, value: Value, quantization: Quantization) -> Value:
        if value.quantization == quantization:
            return value
        return self.emit(
            name, Call("QUANTIZE", [value.index]), value.shape, value.real, quantization
        )

    def to_steps(self, real: Probe, quantization: Quantization) -> Probe:
        low, high = (limit - quantization.zero_point for limit in self.limits)
        steps = real / quantization.scale
        return np.clip(np.rint(steps, out=steps), low, high, out=steps)

    def fit(self, real: Probe) -> Quantization:
        return self.spanning(_HEADROOM * real.min(), _HEADROOM * real.max())

    def spanning(self, least: float, most: float) -> Quantization:
        """The finest quantisation that holds this range and zero."""
        least, most = min(least, 0.0), max(most, 0.0)
        if most - least < 1e-12:
            least, most = -1.0, 1.0
        if most - least > 1e30:
            raise BadInput("its values grow past the range of a float; check weights and scales")
        low, high = self.limits
        if self.dtype == np.int16:
            return per_tensor(max(-least, most) / high)
        scale = (most - least) / (high - low)
        return per_tensor(scale, low + round(-least / scale))

    def span(self, quantization: Quantization) -> tuple[float, float]:
        low, high = ((n - quantization.zero_point) * quantization.scale for n in self.limits)
        return low, high


def per_tensor(scale: float, zero_point: int = 0) -> Quantization:
    return Quantization((float(np.float32(scale)),), (zero_point,))


def options(table: str, **fields: Any) -> Any:
    """A builtin operator's options, such as `Conv2DOptions`, by the TFLite schema's names."""
    from ai_edge_litert import schema_py_generated as schema

    return getattr(schema, f"{table}T")(**fields)
