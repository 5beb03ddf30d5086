"""What the simulator knows of a runtime: how to start it, and what it asks of a build."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from firmware_model.driver.ethosu import Driver
from firmware_model.hal import Hal
from firmware_model.runtime.evaluator import Evaluator
from firmware_model.runtime.model import COPY, ETHOS_U, Model, Operator
from firmware_model.runtime.runner import Runner
from npusim.findings import Finding


@dataclass(frozen=True)
class ArenaUse:
    # "tensors", "fast scratch", "kernel scratch", "variables" and "records" add up to used_bytes.
    # The two kinds of scratch share memory with the tensors, and count for what they add.
    parts: Mapping[str, int]
    used_bytes: int  # what arena_used_bytes() returns
    needed_bytes: int  # the smallest arena that works, if it is aligned to 16 bytes
    pools: Mapping[str, int] = field(default_factory=dict)  # if the runtime has separate ones


@dataclass(frozen=True)
class RuntimeSpec:
    start: Callable[[Model, Hal, Driver | None, Evaluator], Runner]
    # `arena_use` is told whether the core has Helium. If it is None, only the tensors are counted.
    arena_use: Callable[[Model, bool], ArenaUse] | None = None
    reads_file_in_place: bool = False  # If so, an offset in the file becomes an address.
    # `host_findings` finds the host operators that the real runtime refuses or gets wrong.
    host_findings: Callable[[Model], list[Finding]] = lambda model: []
    # `core_findings` is told whether the core has Helium, and finds the kernels that fail there.
    core_findings: Callable[[Model, bool], list[Finding]] = lambda model, has_helium: []
    # `trial_findings` tries the host's kernels for `check`, which otherwise runs none of them.
    trial_findings: Callable[[Model], list[Finding]] = lambda model: []
    built_in: frozenset[str] = frozenset({COPY, ETHOS_U})  # These need no kernel of their own.
    lacks: Callable[[str], bool] = lambda kernel: False  # If so, the user must write that kernel.
    kernel_name: Callable[[Operator], str] = lambda operator: operator.name
    how_to_register: str = ""
    registration: Callable[[list[str]], list[str]] = list  # It gives the lines for these kernels.
    # `declarations` turns the sizes of the arena and the fast scratch into lines for the firmware.
    declarations: Callable[[Model, int, int], list[str]] = lambda model, arena, fast_scratch: []

    def kernel_names(self, model: Model) -> list[str]:
        """Return the operators whose kernels the firmware must register or link."""
        operators = (operator for graph in model.subgraphs for operator in graph.operators)
        return sorted({self.kernel_name(op) for op in operators if op.name not in self.built_in})


DRIVER_ALONE = RuntimeSpec(Runner, registration=lambda kernels: [])
