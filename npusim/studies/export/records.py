"""What an export holds, and the names of its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from npusim.arrays import Array
from npusim.config.platform import Platform
from npusim.findings import Finding, Judged
from npusim.models.workload import Workload
from npusim.result.outputs import crc32_of
from npusim.studies.check import Checked
from npusim.studies.document import document_of

MODEL, TEST_VECTOR, CONFIG, README = "model.h", "test_vector.h", "npusim_config.h", "README.md"
VELA_INI = "npusim_vela.ini"


class VelaRun(NamedTuple):
    """How to compile the model again, in the exported folder."""

    version: str
    command: list[str]
    files: Mapping[str, bytes]  # that it reads
    output: str


@dataclass(frozen=True)
class Kit:
    """All that firmware needs of one model."""

    workload: Workload
    platform: Platform
    inputs: Sequence[Array]
    input_notes: Sequence[str]
    outputs: Sequence[Array]
    arena_bytes: int
    fast_scratch_bytes: int
    pools: Mapping[str, int]  # the bytes of each of ExecuTorch's allocators
    operators: list[str]
    vela: VelaRun | None  # None if nothing was compiled here
    options: list[str]  # that give another command the same board


@dataclass(frozen=True)
class Exported(Judged):
    checked: Checked
    findings: Sequence[Finding]
    folder: Path
    kit: Kit | None = field(default=None, repr=False)  # None if a check failed
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    def to_json(self) -> dict[str, Any]:
        kit = self.kit
        facts = {
            **self.checked.facts(),
            "files": list(self.files),
            "arena_bytes": kit and kit.arena_bytes,
            "operators": kit and kit.operators,
            "inputs": kit and kit.input_notes,
            "output_crc32": kit and list(map(crc32_of, kit.outputs)),
            "vela_command": kit and kit.vela and kit.vela.command,
        }
        return document_of(facts, self.findings)
