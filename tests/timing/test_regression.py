"""Whole networks keep their cycles. These are npusim's own figures, so they are no evidence.

The models are those of scenarios/, as Vela 5.2 compiled them. After a change to the timing that is
meant, write cycles.json anew with `python -m tests.timing.test_regression`.
"""

import json
from pathlib import Path

import pytest

from npusim import Simulator

RECORD = Path(__file__).parent / "compiled" / "cycles.json"
MODELS = sorted(RECORD.parent.glob("*.tflite"))


def figures(model):
    result = Simulator(model).run()
    return {"crc32": result.crc32, "latency_ms": result.latency_ms, "pmu": dict(result.npu.pmu)}


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.stem)
def test_a_compiled_network_keeps_its_cycles_and_counters(model):
    assert figures(model) == json.loads(RECORD.read_text())[model.name]


if __name__ == "__main__":
    RECORD.write_text(json.dumps({each.name: figures(each) for each in MODELS}, indent=1) + "\n")
