"""One invocation of the NPU: check the payload, program the registers, wait for the interrupt.

The order and the error lines follow Arm's core driver 25.11, whose line numbers the errors carry.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from firmware_model.driver.pmu import PmuMonitor
from firmware_model.hal import Hal, Lock, Print, Routine, Task, Unlock, WaitForInterrupt, Work
from firmware_model.log import ErrorStyle, location_last
from npusim.arch import registers as reg
from npusim.arch.payload import OptimizerConfig, PayloadError, actions

_DRIVER = "ethosu_driver.c"
_ALIGNMENT_BYTES = 16
_NPU = "npu"
_PORT_COUNTS = ("num_axi_ext", "num_axi_sram")  # CONFIG holds their logarithms
_INVOKE_FAILED = "Failed to invoke inference.", _DRIVER, 725

# The line that reports each fault. Fields of CONFIG are in the order that they are compared.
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


@dataclass(frozen=True)
class NpuJob:
    payload: bytes
    payload_address: int
    base_addresses: Sequence[int]
    cached_bytes: int  # what the CPU's data cache may hold of the memory that the NPU uses
    fast_scratch_bytes: int = 0  # the size of region 2's tensor, whether or not it is used


@dataclass(frozen=True)
class Mismatch:
    field: str
    npu: str
    model: str

    def __str__(self) -> str:
        return f"npu.{self.field}={self.npu}, optimizer.{self.field}={self.model}"


class Driver:
    def __init__(self, hal: Hal, fast_memory_bytes: int | None = None) -> None:
        self._hal, self._fast_memory_bytes = hal, fast_memory_bytes
        self.product = reg.config_field(hal.read_register(reg.CONFIG), "product")
        self._device_file, self._lines = _DEVICE_U85 if self.product == reg.U85 else _DEVICE_U55_U65
        self.error_style: ErrorStyle = location_last
        self.monitor: PmuMonitor | None = None

    def invoke(self, job: NpuJob) -> Task[bool]:
        yield Lock(_NPU)
        succeeded = yield from self._invoke_reserved(job)
        yield Unlock(_NPU)
        return succeeded

    def _invoke_reserved(self, job: NpuJob) -> Task[bool]:
        yield Work(Routine.DRIVER_SETUP)
        try:
            _check_fast_memory(job.fast_scratch_bytes, self._fast_memory_bytes)
            for action in actions(job.payload):
                if isinstance(action, OptimizerConfig):
                    if errors := "".join(self._mismatches(action)):
                        break
                else:
                    address = job.payload_address + action.offset
                    _check_alignment(address, job.base_addresses)
                    return (yield from self._run(job, address, action.size_bytes))
            else:
                yield Print(self.error_style("Inference job not running...", _DRIVER, 546))
                return False
        except PayloadError as error:
            errors = self.error_style(str(error), _DRIVER, error.line)
        yield Print(errors + self.error_style(*_INVOKE_FAILED))
        return False

    def _mismatches(self, optimizer: OptimizerConfig) -> Iterator[str]:
        npu = OptimizerConfig(*map(self._hal.read_register, (reg.CONFIG, reg.ID)))
        for each in mismatches(npu, optimizer):
            what = "arch" if each.field == "arch" else "config"
            yield self._device_error(f"NPU {what} mismatch. {each}", each.field)

    def _run(self, job: NpuJob, address: int, size_bytes: int) -> Task[bool]:
        hal = self._hal
        yield Work(Routine.CACHE_MAINTENANCE, size_bytes=job.cached_bytes)
        self._soft_reset()
        if self.monitor:
            self.monitor.inference_begin()
        yield Work(Routine.DRIVER_START)
        self._start(address, size_bytes, job.base_addresses)
        yield WaitForInterrupt()
        yield Work(Routine.INTERRUPT)
        hal.write_register(reg.CMD, reg.CMD_CLEAR_IRQ)
        status = hal.read_register(reg.STATUS)
        if self.monitor:
            self.monitor.inference_end()
        yield Work(Routine.CACHE_MAINTENANCE, size_bytes=job.cached_bytes)
        hal.write_register(reg.CMD, reg.CMD_CLOCK_GATING | reg.CMD_POWER_GATING)
        ended = bool(status & reg.Status.END_REACHED.value)
        if ended and not status & reg.STATUS_FAULTS:
            return True
        qread = hal.read_register(reg.QREAD)
        text = f"NPU status=0x{status:08x}, qread={qread}, cmd_end_reached={ended:d}"
        yield Print(self.error_style("NPU error(s) occured during inference.", _DRIVER, 591))
        yield Print(self._device_error(text, "status"))
        self._soft_reset()
        return False

    def _soft_reset(self) -> None:
        self._hal.write_register(reg.RESET, 0)
        if self.product == reg.U85:  # as on the others, settings 2 and 3 mean the second port
            for setting in range(4):
                self._hal.write_register(reg.MEM_ATTR + 4 * setting, setting >> 1 << 2)
        self._hal.write_register(reg.CMD, 0)

    def _start(self, address: int, size_bytes: int, base_addresses: Sequence[int]) -> None:
        write, axi_port = self._hal.write_register, self._hal.axi_port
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

    def _device_error(self, text: str, fault: str) -> str:
        return self.error_style(text, self._device_file, self._lines[fault])


def mismatches(npu: OptimizerConfig, model: OptimizerConfig) -> Iterator[Mismatch]:
    """Why the driver would refuse to run `model` on `npu`."""
    _, compared = (
        _DEVICE_U85 if reg.config_field(npu.config, "product") == reg.U85 else _DEVICE_U55_U65
    )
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
    if stream_address % _ALIGNMENT_BYTES:
        raise PayloadError(f"Command stream addr 0x{stream_address:x} not aligned to 16 bytes", 353)
    for region, base in enumerate(base_addresses):
        if base % _ALIGNMENT_BYTES:
            raise PayloadError(f"Base addr {region}: 0x{base:x}not aligned to 16 bytes", 362)
