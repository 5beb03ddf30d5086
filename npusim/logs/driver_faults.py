"""The errors of the Ethos-U core driver, from 2020 to its rework of 2026."""

from npusim.logs.fault_records import FaultKind
from npusim.logs.faults import AVAILABLE, REQUESTED, decimal, fault, hexadecimal
from npusim.logs.rules import END

_VERSION = r"\d{1,3}\.\d{1,3}\.\d{1,3}+"
_PRODUCT = r"(?:[Ee]thos-[Uu]\d\d)"  # which the driver of 2026 names in place of "NPU"
_ALIGNED = rf" ?not aligned to {decimal('alignment_bytes')} bytes"

RULES = (
    fault(
        FaultKind.CONFIG_MISMATCH,
        "NPU ",
        rf"NPU config mismatch[.:] npu\.(?P<field>\w{{1,32}}+)={decimal('npu')},? "
        rf"optimizer\.\w{{1,32}}+={decimal('optimizer')}(?:{END}|(?<!=1)\0)",
    ),
    fault(
        FaultKind.ARCH_MISMATCH,
        "NPU ",
        rf"NPU arch mismatch[.:] npu\.arch=(?P<npu>{_VERSION}),? "
        rf"optimizer\.arch=(?P<optimizer>{_VERSION}){END}",
    ),
    fault(
        FaultKind.NPU_ERROR,
        "during inference",
        rf"(?:NPU error\(s\)|Error\(s\) for {_PRODUCT}) occurr?ed during inference",
    ),
    fault(
        FaultKind.NPU_STATUS,
        "NPU ",
        rf"NPU (?:fault\. )?status={hexadecimal('status')}, qread={decimal('qread')}{END}"
        r"(?:, cmd_end_reached=(?P<cmd_end_reached>\d))?",
    ),
    fault(
        FaultKind.STOPPED_EARLY,
        "IRQ received",
        rf"IRQ received but qread \({decimal('qread')}\) not at end of stream "
        rf"\({decimal('size_bytes')}\)",
    ),
    fault(FaultKind.TIMEOUT, "timed out", f"(?:NPU|{_PRODUCT}) inference timed out"),
    fault(
        FaultKind.TIMEOUT,
        "NPU ",
        rf"NPU timeout(?:\. qread={decimal('qread')}{END}|\s{{0,200}}+$|(?= \())",
    ),
    fault(FaultKind.BUSY, "nference", "Inference already running, or waiting to be cleared"),
    fault(FaultKind.BUSY, "No NPU", "No NPU driver handle available"),
    fault(
        FaultKind.BAD_PAYLOAD,
        "Payload",
        rf"Custom Operator Payload: (?:{decimal('found')}|{hexadecimal('found')}) is not correct",
    ),
    fault(FaultKind.BAD_PAYLOAD, "Payload", r"Custom Operator Payload truncated [\w ]{1,80}+"),
    fault(FaultKind.BAD_PAYLOAD, "custom_d", r"custom_data_size=-?\d{1,10}+ < 4"),
    fault(FaultKind.BAD_PAYLOAD, "CO_TYPE", "CO_TYPE != ETHOSU"),
    fault(FaultKind.NO_DRIVER, "COP2", "No COP2 command stream entry is compatible with this NPU"),
    fault(FaultKind.BAD_PAYLOAD, "COP2", r"Unsupported COP2 version \d{1,10}+\.\d{1,10}+"),
    fault(
        FaultKind.BAD_PAYLOAD,
        "COP2",
        r"(?:(?<=\bE: )|(?<=<err> ))[^\0]{0,200}?\bCOP2\b[^\0]{0,200}+",
    ),
    fault(
        FaultKind.NO_DRIVER,
        "No driver for",
        f"No driver for product: {decimal('product')}, log2_macs: {decimal('log2_macs')} found",
    ),
    fault(
        FaultKind.BAD_PAYLOAD,
        "custom_d",
        f"custom_data_size={hexadecimal('size_bytes')} not a multiple of 4",
    ),
    fault(
        FaultKind.BAD_PAYLOAD,
        "UNSUPPORTED",
        f"UNSUPPORTED driver_action_command:? {decimal('action')}{END}",
    ),
    fault(
        FaultKind.MISALIGNED,
        "not aligned",
        f"Command stream addr {hexadecimal('address')}{_ALIGNED}",
    ),
    fault(
        FaultKind.MISALIGNED,
        "not aligned",
        f"Base addr {decimal('region')}: {hexadecimal('address')}{_ALIGNED}",
    ),
    fault(
        FaultKind.FAST_MEMORY,
        "Fast memory",
        rf"Fast memory area too small\. fast_memory_size={AVAILABLE}, "
        f"(?:base_addr|cache)_size={REQUESTED}{END}",
    ),
    fault(
        FaultKind.WRONG_DRIVER,
        "ailed",
        rf"Failed to initiali[sz]e {_PRODUCT} device\. Wrong device type "
        rf"\(got {decimal('got')}, expected {decimal('expected')}\)",
    ),
    fault(
        FaultKind.WRONG_DRIVER,
        "ailed",
        r"Failed to initiali[sz]e device\. Driver has not been compiled for this product",
    ),
    fault(
        FaultKind.DRIVER_INIT,
        "ailed",
        rf"Failed to (?:initiali[sz]e (?:(?:Ethos-U|{_PRODUCT}) device|device\. [\w ]{{1,80}}+)"
        f"|(?:soft-)?reset (?:NPU|{_PRODUCT})|request power|switch security state)"
        "|Failed (?:in ethosu_dev_init|reset of Ethos-U)|failed to initalise Ethos-U(?:55)? device",
    ),
    fault(FaultKind.NO_LOCK, "ailed", "Failed to create (?:global )?driver (?:mutex|semaphore)"),
    fault(FaultKind.DRIVER_INIT, "timed out", "Soft reset timed out"),
    fault(FaultKind.INVOKE_FAILED, "ailed", "Failed to invoke inference"),
)
