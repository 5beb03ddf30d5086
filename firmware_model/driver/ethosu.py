"""One invocation of the NPU: check the payload, program the registers, wait for the interrupt.

The order and the error lines follow Arm's core driver 25.11, whose line numbers the errors carry.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from firmware_model.driver.pmu import PmuMonitor
from firmware_model.hal import Hal, Lock, Print, Routine, Task, Unlock, WaitForInterrupt, Work
from firmware_model.log import ErrorStyle, location_last, plain_line
from npusim.arch import registers as reg
from npusim.arch.areas import ALIGNMENT_BYTES
from npusim.arch.payload import CommandStream, OptimizerConfig, PayloadError, actions
from npusim.arch.spec import GENERATIONS, U55, U65, U85, Generation

_DRIVER = "ethosu_driver.c"
_SCRATCH_REGION, _FAST_SCRATCH_REGION = 1, 2
_PORT_COUNTS = ("num_axi_ext", "num_axi_sram")  # CONFIG holds their logarithms
_INVOKE_FAILED = "Failed to invoke inference.", _DRIVER, 725

# These source lines report each fault. The fields of CONFIG are compared in this order.
_DEVICE_U55_U65 = (
    "ethosu_device_u55_u65.c",
    {"product": 352, "macs_per_cc": 358, "cmd_stream_version": 366, "custom_dma": 374}
    | {"arch": 383, "status": 202},
)
_DEVICE_U85 = (
    "ethosu_device_u85.c",
    {"product": 334, "macs_per_cc": 340, "num_axi_ext": 348, "num_axi_sram": 356}
    | {"cmd_stream_version": 364, "custom_dma": 372, "arch": 381, "status": 177},
)
_DEVICES = {U55: _DEVICE_U55_U65, U65: _DEVICE_U55_U65, U85: _DEVICE_U85}

_Error: TypeAlias = tuple[str, str, int]  # its text, and the file and line that print it
_Kind: TypeAlias = Literal["payload", "mismatch", "npu"]


@dataclass(frozen=True)
class NpuJob:
    payload: bytes
    payload_address: int
    base_addresses: Sequence[int]
    region_sizes: Sequence[int]  # of the tensor at each base address, whether or not it is used
    input_bytes: int = 0
    output_bytes: int = 0


class CachePolicy(NamedTuple):
    """How the firmware keeps the CPU's data cache true to what the NPU reads and writes."""

    covers_all_regions: bool = False  # as Arm's driver did before 24.11; else only the scratch
    cleans: bool = True  # a write-through cache needs nothing before a call

    def work(self, job: NpuJob) -> Work:
        sizes = job.region_sizes
        size_bytes = sum(sizes) if self.covers_all_regions else sizes[_SCRATCH_REGION]
        return Work(Routine.CACHE_MAINTENANCE, size_bytes=size_bytes)


@dataclass(frozen=True)
class Mismatch:
    field: str
    npu: str
    model: str

    def __str__(self) -> str:
        return f"npu.{self.field}={self.npu}, optimizer.{self.field}={self.model}"


class Hooks(NamedTuple):
    """The application's error styles and PMU monitor, which it passes with each call."""

    error_style: ErrorStyle = location_last
    monitor: PmuMonitor | None = None
    runtime_error: Callable[[str], str] = plain_line


class Failure(NamedTuple):
    """Why a call of the driver failed."""

    kind: _Kind
    line: str  # the first error that was printed


class Driver:
    def __init__(
        self,
        hal: Hal,
        base_address: int,
        irq: int,
        fast_memory_bytes: int | None = None,
        cache: CachePolicy | None = None,
    ) -> None:
        self._hal, self._base, self._irq = hal, base_address, irq
        self._cache = cache or CachePolicy()
        self._fast_memory_bytes, self._mutex = fast_memory_bytes, f"npu at 0x{base_address:x}"
        self.generation = _generation(self._read(reg.CONFIG))
        self._device_file, self._lines = _DEVICES[self.generation]

    def monitor(self, events: Sequence[str]) -> PmuMonitor:
        return PmuMonitor(self._hal, self._base, self.generation, events)

    def invoke(self, job: NpuJob, hooks: Hooks) -> Task[Failure | None]:
        yield Lock(self._mutex)
        failure = yield from self._invoke_reserved(job, hooks)
        yield Unlock(self._mutex)
        return failure

    def _invoke_reserved(self, job: NpuJob, hooks: Hooks) -> Task[Failure | None]:
        yield Work(Routine.DRIVER_SETUP, size_bytes=job.input_bytes)
        try:
            _check_fast_memory(job.region_sizes[_FAST_SCRATCH_REGION], self._fast_memory_bytes)
            for action in actions(job.payload):
                if isinstance(action, CommandStream):
                    address = job.payload_address + action.offset
                    _check_alignment(address, job.base_addresses)
                    return (yield from self._run(job, hooks, address, action.size_bytes))
                if errors := list(self._mismatches(action)):
                    return (yield from _fail("mismatch", hooks, *errors, _INVOKE_FAILED))
        except PayloadError as error:
            refusal = str(error), _DRIVER, error.line
            return (yield from _fail("payload", hooks, refusal, _INVOKE_FAILED))
        return (yield from _fail("payload", hooks, ("Inference job not running...", _DRIVER, 546)))

    def _mismatches(self, optimizer: OptimizerConfig) -> Iterator[_Error]:
        npu = OptimizerConfig(self._read(reg.CONFIG), self._read(reg.ID))
        for each in mismatches(npu, optimizer):
            what = "arch" if each.field == "arch" else "config"
            yield f"NPU {what} mismatch. {each}", self._device_file, self._lines[each.field]

    def _run(
        self, job: NpuJob, hooks: Hooks, address: int, size_bytes: int
    ) -> Task[Failure | None]:
        maintenance = self._cache.work(job)
        if self._cache.cleans:
            yield maintenance
        self._soft_reset()
        if hooks.monitor:
            hooks.monitor.inference_begin()
        yield Work(Routine.DRIVER_START)
        self._start(address, size_bytes, job.base_addresses)
        yield WaitForInterrupt(self._irq)
        yield Work(Routine.INTERRUPT)
        self._write(reg.CMD, reg.CMD_CLEAR_IRQ)
        status = self._read(reg.STATUS)
        if hooks.monitor:
            hooks.monitor.inference_end()
        yield maintenance
        yield Work(Routine.DRIVER_FINISH, size_bytes=job.output_bytes)
        self._write(reg.CMD, reg.CMD_CLOCK_GATING | reg.CMD_POWER_GATING)
        ended = bool(status & reg.Status.END_REACHED.value)
        if ended and not status & reg.STATUS_FAULTS:
            return None
        text = (
            f"NPU status=0x{status:08x}, qread={self._read(reg.QREAD)}, cmd_end_reached={ended:d}"
        )
        error = "NPU error(s) occured during inference.", _DRIVER, 591
        failure = yield from _fail(
            "npu", hooks, error, (text, self._device_file, self._lines["status"])
        )
        self._soft_reset()
        return failure

    def _soft_reset(self) -> None:
        self._write(reg.RESET, 0)
        # As on the NPUs without MEM_ATTR, settings 2 and 3 then mean the second port.
        for setting in range(4 if self.generation.has_mem_attr else 0):
            self._write(reg.MEM_ATTR + 4 * setting, setting >> 1 << 2)
        self._write(reg.CMD, 0)

    def _start(self, address: int, size_bytes: int, base_addresses: Sequence[int]) -> None:
        write, axi_port = self._write, self._hal.axi_port
        write(reg.QBASE, address & 0xFFFFFFFF)
        write(reg.QBASE + 4, address >> 32)
        write(reg.QSIZE, size_bytes)
        write(reg.QCONFIG, 2 * axi_port(address))
        region_config = 0
        for region, base in enumerate(base_addresses):
            write(reg.BASEP + 8 * region, base & 0xFFFFFFFF)
            write(reg.BASEP + 8 * region + 4, base >> 32)
            region_config |= 2 * axi_port(base) << 2 * region
        write(reg.REGIONCFG, region_config)
        write(reg.CMD, reg.CMD_RUN)

    def _read(self, offset: int) -> int:
        return self._hal.read32(self._base + offset)

    def _write(self, offset: int, value: int) -> None:
        self._hal.write32(self._base + offset, value)


def _fail(kind: _Kind, hooks: Hooks, *errors: _Error) -> Task[Failure]:
    lines = [hooks.error_style(*error) for error in errors]
    yield Print("".join(lines))
    return Failure(kind, lines[0].rstrip())


def _generation(config: int) -> Generation:
    return GENERATIONS[reg.config_field(config, "product")]


def mismatches(npu: OptimizerConfig, model: OptimizerConfig) -> Iterator[Mismatch]:
    """Yield each reason for which the driver would refuse to run `model` on `npu`."""
    _, compared = _DEVICES[_generation(npu.config)]
    for name in reg.CONFIG_FIELDS if npu.config != model.config else ():
        has, needs = (reg.config_field(each.config, name) for each in (npu, model))
        if name in compared and (has < needs if name == "custom_dma" else has != needs):
            values = (1 << has, 1 << needs) if name in _PORT_COUNTS else (has, needs)
            yield Mismatch(name, *map(str, values))
    ours, its = (reg.architecture_version(each.id) for each in (npu, model))
    if ours[0] != its[0] or ours[1] < its[1]:
        yield Mismatch("arch", *("{}.{}.{}".format(*version) for version in (ours, its)))


def _check_fast_memory(needs_bytes: int, has_bytes: int | None) -> None:
    if has_bytes is not None and needs_bytes > has_bytes:
        sizes = f"fast_memory_size={has_bytes}, base_addr_size={needs_bytes}"
        raise PayloadError(f"Fast memory area too small. {sizes}", 676)


def _check_alignment(stream_address: int, base_addresses: Sequence[int]) -> None:
    if stream_address % ALIGNMENT_BYTES:
        raise PayloadError(f"Command stream addr 0x{stream_address:x} not aligned to 16 bytes", 353)
    for region, base in enumerate(base_addresses):
        if base % ALIGNMENT_BYTES:
            raise PayloadError(f"Base addr {region}: 0x{base:x}not aligned to 16 bytes", 362)
