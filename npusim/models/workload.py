"""A job's model, as the user gave it and as the firmware runs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from firmware_model.runtime.graph import FAST_SCRATCH_REGION
from firmware_model.runtime.model import Model, Operator, Subgraph
from firmware_model.runtime.spec import DRIVER_ALONE, RuntimeSpec
from firmware_model.tflm.methods import RESOLVER_METHODS
from firmware_model.tflm.spec import TFLITE_MICRO, tflite_micro, without_interpreter
from npusim.arch.spec import U85
from npusim.config.platform import GENERATED, LITERT, TFLM_PORTABLE, Platform
from npusim.errors import BadInput, Unsupported
from npusim.models.containers import Container
from npusim.models.containers.records import Declaration
from npusim.program.stream import Program

T = TypeVar("T")


class SourceLayer(NamedTuple):
    number: int  # the operator's number in the uncompiled model
    name: str
    operator: str
    subgraph: int = 0  # the one that `number` counts in
    fused: tuple["SourceLayer", ...] = ()  # layers that have no command of their own
    again: tuple["SourceLayer", ...] = ()  # those of later NPU operators with the very same stream

    @classmethod
    def of(cls, number: int, vela_name: str, module: str = "") -> "SourceLayer":
        """A layer as Vela's database gives it, with its `nn.Module`'s path if that is known."""
        name = f"{vela_name.lower()} {number}" if number >= 0 else "added by Vela"
        return cls(number, module or name, vela_name)


class Hosted(NamedTuple):
    """An operator that Vela left on the host."""

    layer: SourceLayer | None  # None if it has no output to be known by
    reason: str  # in Vela's words


def tflite_runtime(platform: Platform) -> RuntimeSpec:
    if platform.runtime in (GENERATED, LITERT):
        from firmware_model.tflm import relatives

        return relatives.LITERT if platform.runtime == LITERT else relatives.GENERATED
    if platform.runtime == TFLM_PORTABLE:
        return tflite_micro(frozenset(RESOLVER_METHODS))
    return tflite_micro(frozenset(platform.portable_operators))


@dataclass(frozen=True)
class Workload:
    name: str
    source: str  # the file to blame for an error
    file: Container  # as the user gave it
    model: Model  # as the firmware runs it
    binary: bytes  # the file that holds `model`
    programs: tuple[Program | None, ...]  # for each NPU operator; None if its NPU is unknown
    # Each kernel's layer, by its stream and offset, if Vela's debug database is at hand.
    layers: Mapping[tuple[bytes, int], SourceLayer] = field(default_factory=dict)
    note: str = ""  # what the user should know about how it was compiled
    array: Declaration | None = None  # if the user gave a C array
    # By the name and type that they have in `model`, and in the order in which they run.
    hosted: Mapping[tuple[str, str], list[Hosted]] = field(default_factory=dict)
    tflite_runtime: RuntimeSpec = TFLITE_MICRO  # the platform's
    _known: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)

    def once(self, work: Callable[..., T], *arguments: object) -> T:
        """Return `work(self, *arguments)`, and keep it so that a sweep does not repeat it."""
        key = work, id(self.model), self.tflite_runtime, arguments
        if key not in self._known:  # the model is kept, so that no other takes its id
            self._known[key] = self.model, work(self, *arguments)
        result: T = self._known[key][1]
        return result

    def require_whole(self, *, computes: bool) -> None:
        """Refuse to run a bare command stream whose files lack what such a run needs."""
        if (bare := self.file.bare) and bare.cannot_run:
            raise Unsupported(f"{self.source}: {bare.cannot_run}")
        if bare and bare.lacks_weights and computes:
            timed = "Without its weights it can only be timed, with --timing-only"
            raise BadInput(f"{self.source}: {bare.lacks_weights}. {timed}")

    @property
    def runtime(self) -> RuntimeSpec:
        match self.file.kind:
            case "tflite" | "tosa":
                return self.tflite_runtime
            case "npz" | "ruhmi" | "tvm" | "ambiq":
                return DRIVER_ALONE
            case "eon":
                return without_interpreter(self.file.bare.arena_bytes if self.file.bare else None)
            case "pte":
                from firmware_model.executorch.spec import EXECUTORCH

                return EXECUTORCH

    @property
    def npu_calls(self) -> list[tuple[Subgraph, Operator, Program]]:
        """Each NPU operator whose NPU is known, with its subgraph and its stream."""
        calls = zip(self.model.npu_operators, self.programs, strict=True)
        return [(graph, operator, program) for (graph, operator), program in calls if program]

    @property
    def is_for_u85(self) -> bool:
        return any(program.spec.generation == U85 for program in self.programs if program)

    @property
    def has_streams(self) -> bool:
        return bool(self.programs) and all(each and each.stream for each in self.programs)

    @property
    def compiled_for(self) -> str | None:
        return next((program.spec.name for program in self.programs if program), None)

    @property
    def went_through_vela(self) -> bool:
        """Whether npusim ran Vela on the model, even if Vela left every operator to the host."""
        return self.binary != self.file.data

    @property
    def is_compiled_here(self) -> bool:
        return self.went_through_vela and bool(self.programs)

    @property
    def came_compiled(self) -> bool:
        return bool(self.compiled_for) and not self.is_compiled_here

    @property
    def uses_fast_scratch(self) -> bool:
        return any(
            FAST_SCRATCH_REGION in program.region_sizes for program in self.programs if program
        )
