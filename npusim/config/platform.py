"""A board or reference system: its NPU, host CPU and memories."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    StringConstraints,
    field_serializer,
    model_validator,
)

from npusim.arch.areas import Area
from npusim.arch.spec import NPUS, NpuSpec
from npusim.config.base import Settings, WrongKey
from npusim.config.parts import DriverCosts, Memory, NpuTiming
from npusim.config.values import Budget, Megahertz, Milliwatts, one_of
from npusim.config.vela_words import allowed

NO_NPU = "none"
SHARED_SRAM, SRAM_ONLY, DEDICATED_SRAM = MEMORY_MODES = "Shared_Sram", "Sram_Only", "Dedicated_Sram"
_USUAL_FAST_MEMORY_KIB = 384  # as in Arm's evaluation kit and ExecuTorch's runner
_SECURE_ALIAS, _LAST_ALIASED = 0x1000_0000, 0x5FFF_FFFF  # of Arm's reference systems
CPUS = ("cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55", "cortex-m85", "cortex-a55")
RUNTIMES = "tflm-cmsis-nn", "tflm-portable", "generated", "litert"
TFLM_CMSIS_NN, TFLM_PORTABLE, GENERATED, LITERT = RUNTIMES


NpuName = Annotated[str, one_of(*NPUS, NO_NPU)]
MemoryMode = Annotated[str, one_of(*MEMORY_MODES)]


class NamedMode(Settings):
    """A memory mode under a name of its own, as in a Vela ini."""

    like: MemoryMode
    """The mode that places things in the same way."""
    sram_budget_kib: Budget | None = None
    """The SRAM that Vela should plan for in this mode."""


class Platform(Settings):
    """The system that a model runs on."""

    name: str = "custom"
    """What reports call it."""
    description: str = ""
    """One line for the list of presets."""
    npu: NpuName
    """The NPU, by Vela's name, or "none" to run everything on the CPU."""
    npus: tuple[NpuName, ...] = ()
    """The NPUs that the system comes with, if more than one. A compiled model picks its own."""
    npu_mhz: Megahertz
    """The NPU's clock."""
    cpu: Annotated[str, one_of(*CPUS)] = "cortex-m55"
    """The host CPU."""
    cpu_mhz: Megahertz | None = None
    """The CPU's clock. Without one, the NPU's."""
    runtime: Annotated[str, one_of(*RUNTIMES)] = TFLM_CMSIS_NN
    """What runs a `.tflite` and its host operators. A `.pte` always runs under ExecuTorch."""
    portable_operators: tuple[Annotated[str, StringConstraints(to_upper=True)], ...] = ()
    """Operators for which the firmware's TFLite Micro is too old to have a CMSIS-NN kernel."""
    host_operator_scale: Annotated[float, Field(ge=0.001, le=1000)] = 1
    """What the cycles of the host's operators are multiplied by, for your compiler and caches."""
    memory_mode: MemoryMode = SHARED_SRAM
    """Vela's memory mode, which decides where weights, arena and fast scratch go."""
    memory_modes: dict[str, NamedMode] = Field(default_factory=dict)
    """More names that `memory_mode` can take."""
    weights_in: str | None = None
    """The memory that holds the model, if not the memory mode's usual one."""
    arena_in: str | None = None
    """The memory that holds the arena, if not the memory mode's usual one."""
    io_in: str | None = None
    """The memory that holds the model's inputs and outputs, if not the arena."""
    sram_only_port: Literal[0, 1] = 0
    """The port through which the NPU reads a model that is in RAM."""
    sram_budget_kib: Budget | None = None
    """The SRAM that Vela should plan for. In Dedicated_Sram it is the firmware's fast memory."""
    optimise: Annotated[str, one_of("Performance", "Size")] = "Performance"
    """Vela's strategy."""
    vela_options: tuple[Annotated[str, AfterValidator(allowed)], ...] = ()
    """More words for Vela's command line, such as `["--tensor-allocator", "Greedy"]`."""
    reference_system: bool = False
    """Whether it is one of Arm's models, which the timing is held against, and not a board."""
    enforce_sizes: bool = True
    """Whether a run that overflows a memory fails. It is off while no platform is named."""
    uart_baud: Annotated[int, Field(ge=1)] = 115_200
    """The UART's speed, at ten bits a character."""
    memories: dict[str, Memory]
    """The memories, by name. The first of a kind is the usual one."""
    driver: DriverCosts = Field(default_factory=DriverCosts)
    """The host's time for each call of the NPU."""
    npu_timing: NpuTiming = Field(default_factory=NpuTiming)
    """Hypothetical changes to the NPU."""
    measured_error_percent: tuple[float, float] | None = None
    """The typical and the worst error of the latency, if it has been held against this board."""
    fitted_only: bool = False
    """Whether that error is only of the measurements that the platform's values were fitted to."""
    npu_active_mw: Milliwatts | None = None
    """Your own figure for the power while the NPU runs."""
    cpu_active_mw: Milliwatts | None = None
    """Your own figure for the power while the CPU runs."""
    idle_mw: Milliwatts | None = None
    """Your own figure for the power while neither runs."""
    origins: dict[str, str] = Field(default_factory=dict)
    """Where values came from, by key: "measured: ...", "vendor: ..." or "assumed: ..."."""
    remarks: tuple[str, ...] = ()
    """Warnings about this platform, which results show as notes. A Vela ini's reader adds some."""

    _mode_name: str = PrivateAttr("")  # in `memory_modes`

    @model_validator(mode="wrap")
    @classmethod
    def _accept_its_own_modes(cls, values: Any, build: ModelWrapValidatorHandler[Self]) -> Self:
        """`memory_mode` always holds one of Vela's three, and is written out as it was given."""
        modes = values.get("memory_modes") if isinstance(values, Mapping) else None
        if not modes or not isinstance(modes, Mapping):
            return build(values)
        given = str(values.get("memory_mode", SHARED_SRAM)).lower().removeprefix("memory_mode.")
        names = list(dict.fromkeys([*modes, *MEMORY_MODES]))
        name = next((each for each in names if each.lower() == given), None)
        if name is None:
            wrong = values["memory_mode"]
            raise WrongKey("memory_mode", f"there is no '{wrong}'; choose from {', '.join(names)}")
        like = modes[name].get("like") if isinstance(modes.get(name), Mapping) else name
        platform = build({**values, "memory_mode": like})
        platform._mode_name = name
        return platform

    @field_serializer("memory_mode")
    def _mode_as_given(self, mode: str) -> str:
        return self._mode_name if self.named_mode else mode

    @model_validator(mode="after")
    def _can_place_everything(self) -> Self:
        for key in "weights_in", "arena_in", "io_in":
            if (name := getattr(self, key)) is not None and not self._named(name):
                known = ", ".join(self.memories)
                raise WrongKey(key, f"{self.name} has no memory '{name}'; choose from {known}")
        if not self._first("sram"):
            raise ValueError("memories: one must be of kind 'sram'")
        if self.memory_mode == DEDICATED_SRAM and not (self.arena_in or self._first("dram")):
            raise ValueError(
                f"{DEDICATED_SRAM} keeps the arena in external RAM, and {self.name} with "
                f"{self.npu} has none; use {SHARED_SRAM} or {SRAM_ONLY}, or set arena_in"
            )
        for area in (Area.ARENA, Area.FAST_SCRATCH):
            if obstacle := self.why_unwritable(self.memory_of(area)):
                raise ValueError(
                    f"the {area.value} cannot be in '{self.memory_of(area)}': {obstacle}; "
                    "choose another memory_mode or arena_in"
                )
        if self.memories[self.memory_of(Area.IO)].kind == "flash":
            raise WrongKey("io_in", "flash cannot be written")
        return self

    @model_validator(mode="after")
    def _has_whole_powers(self) -> Self:
        for key in "npu_active_mw", "cpu_active_mw":
            if (power := getattr(self, key)) is not None and power < (self.idle_mw or 0):
                reason = "it is below idle_mw; give the whole power while active, not the increase"
                raise WrongKey(key, reason)
        return self

    @property
    def has_io_apart(self) -> bool:
        return self.memory_of(Area.IO) != self.memory_of(Area.ARENA)

    @property
    def named_mode(self) -> NamedMode | None:
        mode = self.memory_modes.get(self._mode_name)
        return mode if mode and mode.like == self.memory_mode else None

    @property
    def spec(self) -> NpuSpec | None:
        return NPUS.get(self.npu)

    @property
    def host_mhz(self) -> float:
        return self.cpu_mhz or self.npu_mhz

    @property
    def has_external_ram(self) -> bool:
        return bool(self._first("dram")) and not self.why_unwritable(self._first("dram"))

    @property
    def has_helium(self) -> bool:
        return self.cpu in ("cortex-m55", "cortex-m85")

    @property
    def stated_budget_kib(self) -> int | None:
        return self.sram_budget_kib or (
            self.named_mode.sram_budget_kib if self.named_mode else None
        )

    @property
    def fast_memory_bytes(self) -> int | None:
        """What the firmware gives the driver for the fast scratch, if it gives any."""
        if self.memory_mode != DEDICATED_SRAM:
            return None
        sram_kib = self.memories[self.memory_of(Area.FAST_SCRATCH)].size_kib
        return 1024 * min(sram_kib, self.stated_budget_kib or _USUAL_FAST_MEMORY_KIB)

    def memory_at(self, address: int) -> str | None:
        has_alias = self.reference_system and address <= _LAST_ALIASED
        for each in (address, address ^ _SECURE_ALIAS) if has_alias else (address,):
            for name, memory in self.memories.items():
                start = memory.base_address
                if start is not None and start <= each < start + memory.size_bytes:
                    return name
        return None

    def why_unwritable(self, name: str) -> str:
        if self.memories[name].kind == "flash":
            return "flash cannot be written"
        if self.spec and self.memories[name].port and not self.spec.generation.writes_external:
            return f"it is on port 1, through which {self.npu} can only read"
        return ""

    def memory_of(self, area: Area) -> str:
        sram, dedicated = self._first("sram"), self.memory_mode == DEDICATED_SRAM
        if area is Area.CONSTANTS:
            external = self._first("flash") or self._first("dram") or sram
            usual = sram if self.memory_mode == SRAM_ONLY else external
            return self._named(self.weights_in) or usual
        if area is Area.FAST_SCRATCH and dedicated:
            return sram
        if area is Area.IO and self.io_in:
            return self._named(self.io_in)
        return self._named(self.arena_in) or (dedicated and self._first("dram")) or sram

    def port_of(self, area: Area) -> int:
        memory = self.memories[self.memory_of(area)]
        in_ram = area is Area.CONSTANTS and memory.kind != "flash"
        return max(memory.port, self.sram_only_port) if in_ram else memory.port

    def _named(self, name: str | None) -> str:
        """Find a memory by its name in any letter case, or else by its kind."""
        if name is None or name in self.memories:
            return name or ""
        alike = (each for each in self.memories if each.lower() == name.lower())
        return next(alike, self._first(name.lower()))

    def _first(self, kind: str) -> str:
        usable = (name for name, m in self.memories.items() if m.kind == kind and m.reachable)
        return next(usable, "")
