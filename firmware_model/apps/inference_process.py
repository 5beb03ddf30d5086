"""The log of `InferenceProcess` in Arm's ethos-u-core-software, at the default log level."""

import base64
import zlib
from dataclasses import dataclass

from firmware_model.apps.job import Dialect, InferenceJob, Invocation
from firmware_model.log import location_last
from firmware_model.runtime.tensor import Slot


@dataclass(frozen=True)
class Release:
    prints_data_bytes: bool
    prints_base64: bool
    profiles_last: bool
    # These lines of inference_process.cpp report a failed allocation, a failed invoke, and a
    # mismatch in the count, the size and the data of the expected outputs.
    lines: tuple[int, int, int, int, int]

    def dialect(self) -> Dialect:
        return Dialect(location_last, {}, self.allocation_failed, self.invoke_failed, self.report)

    def allocation_failed(self, job: InferenceJob) -> str:
        return self._error(f"Failed to allocate tensors for inference: job={job.name}", 0)

    def invoke_failed(self, job: InferenceJob) -> str:
        return self._error(f"Invoke failed for inference: job={job.name}", 1)

    def report(self, invocation: Invocation) -> str:
        # TFLite Micro ends its own lines with CR LF, and the UART adds another CR.
        operators = "".join(
            f"{event.operator} : cycle_cnt : {event.cpu_cycles} cycles\r\n"
            for event in invocation.events
        )
        total = sum(event.cpu_cycles for event in invocation.events)
        outputs = f"arena_used_bytes : {invocation.arena_used_bytes}\n" + self.block(invocation)
        mismatch = self._compare(invocation)
        if not self.profiles_last:
            return f"{operators}Inference runtime: {total} cycles\n{outputs}{mismatch}"
        return outputs + (
            mismatch
            or f"Profiler report, CPU cycles per operator:\r\n{operators}\n"
            f"Operator(s) total: {total} CPU cycles\n\n"
            f"Inference runtime: {invocation.cpu_cycles} CPU cycles total\n\n"
        )

    def block(self, invocation: Invocation) -> str:
        tensors = (self._tensor(slot, invocation.job.print_bytes) for slot in invocation.outputs)
        head = f"num_of_outputs: {len(invocation.outputs)}\noutput_begin\n[\n"
        return head + ",\n".join(tensors) + "]\noutput_end\n"

    def _tensor(self, slot: Slot, print_bytes: int) -> str:
        data, shape = slot.array.tobytes(), slot.tensor.shape
        fields = [
            f'"dims": [{",".join(map(str, (len(shape), *shape)))}]',
            f'"data_address": "{slot.address & 0xFFFFFFFF:08x}"',
        ]
        if self.prints_data_bytes:
            fields.append(f'"data_bytes": {len(data)}')
        fields.append(f'"crc32": "{zlib.crc32(data):08x}"')
        if shown := data[:print_bytes]:
            text = base64.b64encode(shown).decode() if self.prints_base64 else _wrapped_hex(shown)
            fields.append(f'"data":"{text}"')
        return "{\n" + ",\n".join(fields) + "\n}"

    def _compare(self, invocation: Invocation) -> str:
        job, outputs = invocation.job, [slot.array.tobytes() for slot in invocation.outputs]
        if job.expected and len(job.expected) != len(outputs):
            counts = f"expected={len(job.expected)}, network={len(outputs)}"
            text = f"Expected number of output tensors mismatch: job={job.name}, {counts}"
            return self._error(text, 2)
        for index, (expected, output) in enumerate(zip(job.expected, outputs, strict=False)):
            where = f"job={job.name}, index={index}"
            if len(expected) != len(output):
                sizes = f"expected={len(expected)}, network={len(output)}"
                return self._error(f"Expected output tensor size mismatch: {where}, {sizes}", 3)
            if expected != output:
                at = next(at for at, byte in enumerate(output) if byte != expected[at])
                values = f"offset={at}, expected={expected[at]:02x}, network={output[at]:02x}"
                return self._error(f"Expected output tensor data mismatch: {where}, {values}\n", 4)
        return ""

    def _error(self, text: str, which: int) -> str:
        return location_last(text, "inference_process.cpp", self.lines[which])


def _wrapped_hex(data: bytes) -> str:
    """The firmware breaks after bytes 15, 30, ..., so the first line holds 16 and the rest 15."""
    values = [f"0x{byte:02x}" for byte in data]
    lines = [values[:16], *(values[start : start + 15] for start in range(16, len(values), 15))]
    return ",\n".join(",".join(line) for line in lines)


CORE_22_02 = Release(False, False, False, (144, 156, 250, 262, 273))
CORE_22_05 = Release(True, False, False, (144, 156, 250, 262, 273))
CORE_22_11 = Release(True, True, True, (167, 186, 286, 298, 309))
