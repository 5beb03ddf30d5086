"""Compile the corpus's source models with other Vela releases, and run what comes out.

python benchmarks/older_velas.py --corpus PATH VELA [VELA ...]

Each VELA is a `vela` program, installed in an environment of its own; 3.x needs numpy below 2.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from npusim import NpusimError, Simulator

NPUS = ("ethos-u55-32", "ethos-u55-128", "ethos-u65-512", "ethos-u85-256")
MODELS = (
    "mlperf_*",
    "mlzoo_[cdkr]*",
    "emza_*",
    "tflm_mnist_lstm",
    "tflm_person_detect",
    "tflm_seanet_*",
    "nxp_*",
    "coral_mobilenet_*",
)


def outcome(vela: str, case: Path, npu: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--accelerator-config", npu, "--output-dir", folder]
        subprocess.run([vela, case / "model.tflite", *options], capture_output=True)
        compiled = Path(folder, "model_vela.tflite")
        if not compiled.exists():
            return "not compiled"
        inputs, expected = (sorted(case.glob(f"{role}*.bin")) for role in ("input", "expected"))
        try:
            result = Simulator(compiled).run(inputs, expected)
        except NpusimError as error:
            return f"REFUSED: {error}"
    return next((f"DIFFERS: {c.detail}" for c in result.checks if not c.passed), "equal")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("velas", nargs="+")
    arguments = parser.parse_args()
    cases = sorted(case for name in MODELS for case in (arguments.corpus / "source").glob(name))
    outcomes = []
    for vela in arguments.velas:
        release = subprocess.run([vela, "--version"], capture_output=True, text=True).stdout.strip()
        for case in cases:
            for npu in NPUS:
                outcomes.append(outcome(vela, case, npu))
                print(f"{release:8}{case.name:32}{npu:16}{outcomes[-1]}", flush=True)
    compiled = [each for each in outcomes if each != "not compiled"]
    print(f"{compiled.count('equal')} of {len(compiled)} builds give the expected bytes")
    return compiled.count("equal") < len(compiled)


if __name__ == "__main__":
    sys.exit(main())
