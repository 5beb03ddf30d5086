"""The description of a model that the runtimes run and that the checks read.

Every kind of file is read into these records. Control flow and state go by TFLite's names.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from firmware_model.runtime.tensor import Tensor

COPY = "COPY"  # a runtime's own memcpy between two tensors, which no file names
ETHOS_U = "ethos-u"
# These inputs of an ethos-u operator come before the network's own.
PAYLOAD, CONSTANTS, SCRATCH, FAST_SCRATCH, FIRST_INPUT = range(5)

_KEEP_STATE = frozenset({
    "VAR_HANDLE", "CALL_ONCE", "SignalDelay", "SignalFilterBankSpectralSubtraction", "SignalFramer",
    "SignalOverlapAdd", "SignalStacker",
})  # fmt: skip


@dataclass(frozen=True)
class Operator:
    name: str  # a builtin's name, such as CONV_2D, or a custom operator's code
    inputs: tuple[int, ...]  # tensor numbers; -1 is an optional input that is left out
    outputs: tuple[int, ...]
    options: Any = None  # a table of the TFLite schema, such as Conv2DOptionsT, or a kernel's own
    custom_options: bytes = b""
    intermediates: tuple[int, ...] = ()
    appended: bool = False  # its custom options lie after the flatbuffer


@dataclass(frozen=True)
class Subgraph:
    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def output_name(self, number: int) -> str:
        """Return the name of an operator's first output, which is empty if it has none."""
        outputs = self.operators[number].outputs
        return self.tensors[outputs[0]].name if outputs else ""

    def layer_name(self, number: int) -> str:
        return self.output_name(number) or f"{self.operators[number].name.lower()} {number}"


class BundledCase(NamedTuple):
    """The bytes of each input and of each expected output, which came in the model's file."""

    inputs: tuple[bytes, ...]
    expected: tuple[bytes, ...]


@dataclass(frozen=True)
class Model:
    subgraphs: tuple[Subgraph, ...]  # an inference runs the first
    # Only an ExecuTorch program has these.
    method: str = ""
    planned_bytes: tuple[int, ...] = ()  # the size of each planned buffer
    bundled: BundledCase | None = None

    @property
    def inputs(self) -> list[Tensor]:
        main = self.subgraphs[0]
        # Old Vela releases list their scratch tensors, emptied, among the inputs.
        return [main.tensors[index] for index in main.inputs if main.tensors[index].size_bytes]

    @property
    def outputs(self) -> list[Tensor]:
        main = self.subgraphs[0]
        return [main.tensors[index] for index in main.outputs]

    @property
    def has_state(self) -> bool:
        """Return whether the model keeps anything from one inference to the next.

        On a U85, Vela moves resource variables into the streams and leaves only CALL_ONCE, so that
        operator counts too.
        """
        return any(
            any(tensor.is_variable for tensor in graph.tensors)
            or any(operator.name in _KEEP_STATE for operator in graph.operators)
            for graph in self.subgraphs
        )

    @property
    def npu_operators(self) -> list[tuple[Subgraph, Operator]]:
        return [
            (subgraph, operator)
            for subgraph in self.subgraphs
            for operator in subgraph.operators
            if operator.name == ETHOS_U
        ]
