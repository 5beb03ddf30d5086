"""Most of a short run goes on imports, so it must not load what it does not use."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Whatever these import is needed. Any other package is a new cost for every run.
LIBRARIES = """
import ai_edge_litert.schema_py_generated, numpy, platformdirs, pydantic, rich.console, rich.table
import simpy, typer
pydantic.TypeAdapter(int)
typer.Typer(), pydantic.BaseModel, pydantic.Field
"""
RUN = "from npusim.cli import main; assert main() == 0"
UNUSED = (
    *("multiprocessing", "concurrent", "asyncio", "configparser", "xml", "http", "ssl"),
    *("numpy.random", "numpy.ma", "numpy.fft", "ai_edge_litert.interpreter"),
    *("rich.progress", "rich.syntax", "rich.markdown", "rich.traceback", "rich.pretty"),
    *(
        "firmware_model.executorch",
        "firmware_model.tflm.support",
        "firmware_model.tflm.kernels.work",
    ),
    *("npusim.emulation", "npusim.logs", "npusim.network", "npusim.parallel"),
    *("npusim.config.layers", "npusim.functional.fast.machine_code", "npusim.models.source_layers"),
    *("npusim.simulator.schedule", "npusim.simulator.verification.trial"),
    *("npusim.report.page", "npusim.report.trace", "npusim.cli.sweep"),
)


def modules_after(script, *arguments):
    command = [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules, file=sys.stderr)"]
    finished = subprocess.run([*command, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return set(finished.stderr.split())


def packages(modules):
    return {name.split(".")[0] for name in modules} - sys.stdlib_module_names


def test_a_plain_run_imports_nothing_heavy_that_it_does_not_need():
    model = ROOT / "tests/timing/compiled/keyword_spotting_u55-128.tflite"
    loaded, needed = modules_after(RUN, "run", model), modules_after(LIBRARIES)
    assert packages(loaded) - packages(needed) == {"npusim", "firmware_model"}
    assert not (loaded - needed) & set(UNUSED)
    studies = {name.split(".")[2] for name in loaded if name.startswith("npusim.studies.")}
    assert studies == {"advice", "document", "run"}
